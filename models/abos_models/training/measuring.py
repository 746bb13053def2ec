"""What is measured, and not learned, around a run: a first lookup table, the blend, strangers, and 8-bit levels."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from abos_models.datasets.records import Crop, Scene, read_rgb
from abos_models.encoder import BATCH, Encoder
from abos_models.looks import looks
from abos_models.network.abos import Abos
from abos_models.pictures import Pixels, pad, resize
from abos_models.runtimes.calibration import calibrate
from abos_models.runtimes.eight_bit import Levels
from abos_models.settings import ModelInfo
from abos_models.strangers import FEWEST_PAIRS, apart, quantiles

EMPHASIS = 0.1  # a direction of the blend weighs its variance to this power: the strong ones carry over best
MOST_SCENES = 300
SHORTEST = 40  # pixels
SAMPLES, SAMPLE_SIDE, SAMPLE_PEOPLE = 24, 448, 6  # for the levels: so many parts of scenes, and batches of close-ups


@torch.no_grad()
def embed_people(
    embed: Callable[[Tensor], Tensor], people: Sequence[Sequence[Crop]], views: int, size: tuple[int, int]
) -> Tensor:
    """[people, views, D], from views spread evenly over each person's."""
    crops = [known[i * len(known) // views] for known in people for i in range(views)]
    batches = (
        np.stack([resize(crop.read(), *size) for crop in crops[i : i + BATCH]]) for i in range(0, len(crops), BATCH)
    )
    return torch.cat([embed(torch.from_numpy(batch)) for batch in batches]).view(len(people), views, -1)


@torch.no_grad()
def fit_blend(network: Abos, people: Sequence[Sequence[Crop]], branch_share: float) -> None:
    """Weigh P1's embedding and the branch's, and keep the directions in which the two together vary most."""
    blend, size = network.eval().blend.weight, network.settings.embedding_size
    weights = blend.new_tensor([1 - branch_share, branch_share]).sqrt().repeat_interleave(size)

    def parts(close_ups: Tensor) -> Tensor:
        return network.close_up_parts(network.stages(close_ups.to(blend.device))) * weights

    seen = embed_people(parts, people, 2, network.settings.close_up).flatten(0, 1).cpu()
    variances, directions = torch.linalg.eigh(seen.T @ seen)
    emphasis = (variances[-size:, None] / variances[-1]).clamp(min=1e-3) ** EMPHASIS
    blend.copy_((emphasis * directions[:, -size:].T).to(blend.device) * weights)


def measure_strangers(encoder: Encoder, scenes: Sequence[Scene]) -> tuple[float, ...]:
    """`strangers.quantiles` of the upright people who share a scene; nothing if they are too few."""
    crowds = []
    for scene in scenes:
        boxes = np.array([person.box for person in scene.people if not person.ignored], np.float32).reshape(-1, 4)
        widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
        if len(boxes := boxes[heights >= np.maximum(SHORTEST, 1.5 * widths)][:8]) > 1:
            crowds.append((scene, boxes))
    similarities = []
    for scene, boxes in crowds[:: len(crowds) // MOST_SCENES + 1]:
        embeddings = encoder.embed_boxes(read_rgb(scene.path), boxes)
        similarities += (embeddings @ embeddings.T)[np.triu(apart(boxes))].tolist()
    return quantiles(similarities) if len(similarities) >= FEWEST_PAIRS else ()


def _sample_of(scene: Scene, info: ModelInfo) -> Pixels:
    """The middle of the detector's first look."""
    pixels = next(looks(read_rgb(scene.path), info.inference)).pixels
    top, left = (max(0, side - SAMPLE_SIDE) // 2 for side in pixels.shape[:2])
    return pad(pixels[top : top + SAMPLE_SIDE, left : left + SAMPLE_SIDE], info.network.mean)


def measure_levels(network: Abos, info: ModelInfo, scenes: Sequence[Scene], crops: Sequence[Crop]) -> Levels:
    """Where a run has no scenes, rows of close-ups stand in for them."""
    rng = np.random.default_rng(0)
    close_ups = [
        np.stack([resize(crops[row].read(), *info.network.close_up) for row in rows])
        for rows in (rng.integers(len(crops), size=(SAMPLES, SAMPLE_PEOPLE)) if crops else [])
    ]
    peopled = [scene for scene in scenes if scene.people]
    samples = [_sample_of(peopled[row], info) for row in rng.permutation(len(peopled))[:SAMPLES]]
    frozen = copy.deepcopy(network).cpu().requires_grad_(False)
    return calibrate(frozen, info, samples or [np.hstack(list(batch)) for batch in close_ups], close_ups)
