"""The display transform: from stored pixels to what a player shows, in aspect ratio, rotation and colour."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from abos_models.corruptions import greyed
from abos_models.pictures import Floats, Pixels, resize

# Colour is named by the code points of ITU-T H.273, which video, HEIF, AVIF and PNG share.
PQ, HLG = 16, 18
_P3 = (1.2249, -0.2249, 0), (-0.0421, 1.0421, 0), (-0.0196, -0.0786, 1.0983)
TO_BT709 = {9: ((1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187)), 11: _P3, 12: _P3}
GAMMA = 2.4
WHITE = 203  # cd/m2, as BT.2408 has it
KNEE = 0.6  # of white; highlights above it are compressed
BRIGHTEST = 16  # times white
FAINT, UNEVEN = 2.5, 0.2  # colour that counts as none: levels of 255, and this share of a cast
BANNER = 1 / 8  # of a frame along each edge, where a recorder may draw in colour


@dataclass(frozen=True)
class DisplayTransform:
    """Stored pixels are scaled to this size, then mirrored, then rotated."""

    width: int
    height: int
    mirrored: bool = False
    rotation: int = 0  # clockwise quarter turns

    def rotated(self, rotation: int) -> "DisplayTransform":
        return replace(self, rotation=(self.rotation + rotation) % 4)

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height as shown."""
        return (self.height, self.width) if self.rotation % 2 else (self.width, self.height)

    def show(self, stored: Pixels) -> Pixels:
        pixels = stored if stored.shape[:2] == (self.height, self.width) else resize(stored, self.height, self.width)
        return rotated(pixels[:, ::-1] if self.mirrored else pixels, self.rotation)

    def _matrix(self) -> NDArray[np.float64]:
        """The affine map from normalised stored coordinates to displayed pixels."""
        mirror = np.array([[-1, 0, 1], [0, 1, 0], [0, 0, 1]]) if self.mirrored else np.eye(3)
        rotation = np.linalg.matrix_power([[0, -1, 1], [1, 0, 0], [0, 0, 1]], self.rotation % 4)
        return np.diag([*self.size, 1]) @ rotation @ mirror

    def boxes_from(self, other: "DisplayTransform", boxes: Floats) -> Floats:
        """Map boxes from the same frame under another transform to this one."""
        move = self._matrix() @ np.linalg.inv(other._matrix())
        return np.sort(boxes.reshape(-1, 2, 2) @ move[:2, :2].T + move[:2, 2], 1).reshape(-1, 4).astype(np.float32)


def rotated(pixels: Pixels, rotation: int) -> Pixels:
    return np.ascontiguousarray(np.rot90(pixels, -rotation))


def is_standard(primaries: int, transfer: int) -> bool:
    return primaries not in TO_BT709 and transfer not in (PQ, HLG)


@cache
def _tables(transfer: int) -> tuple[Floats, Pixels]:
    """Lookup tables: from 16-bit codes to linear light, where white is 1; and from its square root to 8-bit codes."""
    code = np.linspace(0, 1, 65536)
    if transfer == PQ:
        power = code ** (1 / 78.84375)
        light = ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125) * 10000 / WHITE
    elif transfer == HLG:
        scene = np.where(code <= 0.5, code**2 / 3, (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        light = scene**1.2 * 1000 / WHITE
    else:
        light = code**GAMMA
    shown = code**2 * BRIGHTEST
    if transfer in (PQ, HLG):
        over = (shown - KNEE).clip(0)
        shown = shown - over + (1 - KNEE) * over / (over + 1 - KNEE)
    return light.astype(np.float32), (255 * shown.clip(0, 1) ** (1 / GAMMA)).round().astype(np.uint8)


def in_standard_colours(codes: NDArray[np.uint16], primaries: int, transfer: int) -> Pixels:
    """Tone-map RGB of a wide gamut or a high dynamic range to 8-bit BT.709."""
    to_light, to_codes = _tables(transfer)
    matrix = np.array(TO_BT709.get(primaries, np.eye(3)), np.float32).T / BRIGHTEST
    rows = (np.sqrt((to_light[part] @ matrix).clip(0, 1)) for part in np.array_split(codes, len(codes) // 64 + 1))
    return np.concatenate([to_codes[(part * 65535).astype(np.uint16)] for part in rows])


def _quantile(values: Floats, share: float) -> float:
    """As `np.quantile` gives it, without the overhead that would be most of the time here."""
    return float(np.interp(share * (len(values) - 1), np.arange(len(values)), np.sort(values)))


def _is_monochrome(sample: Floats, scene: bool) -> bool:
    """Whether pixels [3, N] have no colour, or only a cast that follows from their brightness."""
    level = sample.mean(0)
    colour = sample - level
    if _quantile(np.abs(colour).max(0), 0.97) < FAINT:
        return True
    # The cast at each brightness is a line through a few knots. A strong one is also uneven, so it has more slack.
    spacing = (level.max() + 1 - level.min()) / 4
    basis = np.maximum(0, 1 - np.abs((level - level.min()) / spacing - np.arange(5)[:, None]))  # [5, N]
    cast = np.linalg.lstsq(basis @ basis.T, basis @ colour.T)[0].T @ basis
    strength, left = np.abs(cast).max(0).mean() * scene, np.abs(colour - cast).max(0)
    share = 0.995 if strength < 3 * FAINT else 0.97  # compression smears a strong cast over every edge
    return bool(_quantile(left, share) < FAINT + UNEVEN * strength and len(np.unique(level // 4)) > 24)


def _sample_of(pixels: Pixels) -> Floats:
    return pixels[:: len(pixels) // 48 + 1, :: pixels.shape[1] // 48 + 1].astype(np.float32)


def without_cast(pixels: Pixels) -> Pixels:
    """A frame that `is_grey`, in plain grey if it has a cast, which an embedder would take for clothing."""
    return greyed(pixels) if np.median(np.ptp(_sample_of(pixels), axis=2)) > 2 * FAINT else pixels


def is_grey(pixels: Pixels) -> bool:
    """Whether a frame has no colour, as in night mode. A cast, a caption or a banner in colour does not count."""
    sample = _sample_of(pixels)
    # A person's crop may be nearly all of one colour, or have its colour at the edges. So it gets no benefit of doubt.
    scene, (rows, columns) = pixels.shape[1] >= len(pixels), (round(side * BANNER) for side in sample.shape[:2])
    inner = sample[rows : len(sample) - rows, columns : sample.shape[1] - columns]
    parts = (np.ascontiguousarray(part.reshape(-1, 3).T) for part in [sample, inner][: 1 + scene])
    return any(_is_monochrome(part, scene) for part in parts)
