"""A sighting as an MP4 that any player opens: H.264 in 4:2:0, with a caption under the picture."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np

from abos.export.appearance import Appearance
from abos.export.captions import Captions
from abos.export.interpolation import FrameKey, TrackedFrame, key_of
from abos.export.mp4 import GROUP, mp4_writer, packets_of, read_mp4, write_packets
from abos.export.prefetch import prefetched, read_ahead
from abos.export.redaction import outlined
from abos.export.redactor import LOST, STILL_FOUND, Redactor
from abos.export.sequence import FrameSequence
from abos.model import StoredModel
from abos.store import Detection, Reader
from abos_models.boxes import area
from abos_models.pictures import Pixels

LEAD = 2.0  # seconds of video before and after the sighting


@dataclass
class Doubt:
    """A run of a clip's frames that a person should check."""

    first_frame: int | None  # of the source; None if that is a still
    last_frame: int | None
    from_seconds: float  # of the clip
    to_seconds: float
    doubt: str
    source: str  # the name of that file


@dataclass(frozen=True)
class Clip:
    frames: dict[FrameKey, float]  # the second at which each frame of the sources shows
    times: dict[int, float]  # the same by frame number, for the chosen detection's own file
    size: tuple[int, int]  # the height and width of the picture above the caption
    doubts: list[Doubt]


def _groups_with(keys: Container[FrameKey], clip: Clip) -> set[int]:
    return {index // GROUP for index, key in enumerate(clip.frames) if key in keys}


@dataclass(frozen=True)
class _ClipWriter:
    reader: Reader
    found: Detection
    sequence: FrameSequence
    path: Path
    on_frame: Callable[[float], object]  # it is given the share of the work that is done, and cancels it if it raises

    def _frames(self, shares: tuple[float, float]) -> Iterator[TrackedFrame]:
        for share, shown in read_ahead(self.sequence.frames()):
            self.on_frame(float(np.interp(share, (0, 1), shares)))
            yield shown

    @property
    def _origin(self) -> str:
        hashes = [str(part[0].file.sha256) for part in self.sequence.parts]
        return f"the file with the SHA-256 {', and that with '.join(hashes)}"

    def _encode(
        self, draw: Callable[[TrackedFrame], Pixels], shares: tuple[float, float], path: Path, groups: set[int] | None
    ) -> Clip:
        """Every frame, or those of some groups of frames."""
        first = next(frames := self._frames(shares))
        captions, written = Captions(self.reader, self.found, first.frame.pixels.shape), dict[FrameKey, float]()
        chosen: Iterator[TrackedFrame] = chain([first], frames)
        if groups is not None:
            chosen = (x for n, x in enumerate(islice(chosen, (max(groups) + 1) * GROUP)) if n // GROUP in groups)
        with mp4_writer(path, self._origin) as write:
            for shown, drawn in prefetched(draw, chosen):
                written[shown.key] = write(captions.under(shown, drawn), shown.time)
        own = {number: time for (content, number), time in written.items() if content == key_of(self.found)[0]}
        return Clip(written, own, captions.size, [])

    def _rewrite(self, draw: Callable[[TrackedFrame], Pixels], shares: tuple[float, float], groups: set[int]) -> None:
        """Encode some groups of frames again, and put them in the place of the file's own."""
        old, new = (self.path.with_name(f"{name}-{self.path.name}") for name in ("old", "new"))
        try:
            self._encode(draw, shares, new, groups)
            patch, kept = packets_of(new), enumerate(packets_of(self.path.rename(old)))
            packets = ((seconds, next(patch)[1] if n // GROUP in groups else packet) for n, (seconds, packet) in kept)
            with closing(patch):
                write_packets(self.path, self._origin, packets)
        finally:
            old.unlink(missing_ok=True)
            new.unlink(missing_ok=True)

    def whole_scenes(self) -> Clip:
        """Where views borrow their embeddings, as in a store of 0.3.0, each box is checked before it is drawn."""
        rowids = {view.rowid for part in self.sequence.parts for view in part}
        borrowed = rowids - self.reader.with_own_thumbnail(rowids)
        encoder = StoredModel().encoder(self.reader.store) if borrowed else None
        appearance = Appearance.of(self.reader, self.found, rivals=False)

        def draw(shown: TrackedFrame) -> Pixels:
            if shown.box is None:
                return shown.frame.pixels
            pixels, box = shown.frame.pixels, shown.box.clip(0, shown.frame.pixels.shape[1::-1] * 2)
            if encoder and not (area(box) and appearance.fits(encoder.embed_boxes(pixels, box[None], quick=True)[0])):
                return pixels
            return outlined(pixels, shown.box)

        return self._encode(draw, (0, 1), self.path, None)

    def _failing(
        self, redactor: Redactor, clip: Clip, keys: Container[FrameKey], shares: tuple[float, float]
    ) -> set[FrameKey]:
        """Check those frames of the file, as a player decodes them. Returns the ones in which someone else shows."""

        def results() -> Iterator[tuple[FrameKey, Pixels]]:
            groups = _groups_with(keys, clip)
            decoded = ((index, key) for index, key in enumerate(clip.frames) if index // GROUP in groups)
            for (index, key), (_, pixels) in zip(decoded, read_mp4(self.path, groups), strict=True):
                self.on_frame(float(np.interp(index, (0, len(clip.frames)), shares)))
                if key in keys:
                    yield key, pixels[: clip.size[0], : clip.size[1]]

        return redactor.failing(results())

    def _runs(self, clip: Clip, doubt_of: Callable[[FrameKey], str | None]) -> Iterator[Doubt]:
        files = {part[0].file.content: part[0].file for part in self.sequence.parts}
        for (content, doubt), group in groupby(clip.frames, lambda key: (key[0], doubt_of(key))):
            keys, file = list(group), files[content]
            if doubt:
                first, last = (keys[0][1], keys[-1][1]) if file.fps else (None, None)
                yield Doubt(first, last, clip.frames[keys[0]], clip.frames[keys[-1]], doubt, file.path.name)

    def redacted(self, redactor: Redactor) -> Clip:
        """Write and check it. If it finds someone, hide them, and write and check those frames again; twice at most."""
        within = set[FrameKey]()

        def draw(shown: TrackedFrame) -> Pixels:
            within.update([shown.key] * shown.within)
            return redactor.redacted(shown.key, shown.frame.pixels)

        def doubt_of(key: FrameKey) -> str | None:
            doubt = STILL_FOUND if key in failing else redactor.doubt(key)
            return None if doubt == LOST and key not in within else doubt

        spans = [(track.file, min(track.refs), max(track.refs)) for track in self.sequence.videos]
        redactor.learn_background(spans, lambda: self.on_frame(0))
        redactor.watch(self._frames((0.35, 0.5)), redactor.detect(self._frames((0, 0.35))))
        clip, occupied = self._encode(draw, (0.5, 0.6), self.path, None), redactor.occupied
        failing = self._failing(redactor, clip, clip.frames, (0.6, 0.9))
        for shares in (0.9, 0.95), (0.95, 1):
            if failing:
                changed, occupied = clip.frames if redactor.occupied > occupied else failing, redactor.occupied
                self._rewrite(draw, shares, _groups_with(changed, clip))
                failing = self._failing(redactor, clip, failing, (shares[1], shares[1]))
        return replace(clip, doubts=list(self._runs(clip, doubt_of)))


def write_clip(
    reader: Reader,
    found: Detection,
    path: Path,
    redactor: Redactor | None,
    on_frame: Callable[[float], object],
    parts: Sequence[list[Detection]] | None = None,
) -> Clip:
    """Write the clip of some `parts` of a detection's sighting, or of the part in its own file.

    Without a `redactor`, it shows whole scenes. A file that cannot be used raises `PartError`.
    """
    parts = parts or [part for part in reader.parts_of(found) if part[0].file.content == found.file.content]
    writer = _ClipWriter(reader, found, FrameSequence(reader, found, parts, LEAD), path, on_frame)
    return writer.redacted(redactor) if redactor else writer.whole_scenes()
