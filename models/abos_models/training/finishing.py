"""Writing a trained network as a model file, with its ONNX graphs and its false-match statistics."""

import copy
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch

from abos_models.checkpoint import halved, read_weights, save_model
from abos_models.datasets.records import Scene, read_rgb
from abos_models.encoder import Encoder
from abos_models.false_matches import FEWEST_PAIRS, apart, quantiles
from abos_models.model_file import read_info, read_parts
from abos_models.network.abos import Abos
from abos_models.runtimes.export import exporters
from abos_models.runtimes.on_torch import TorchRuntime
from abos_models.runtimes.quantisation import quantise_int8
from abos_models.settings import PARTS, ModelInfo
from abos_models.training.calibration import calibration_samples
from abos_models.training.corpus import Corpus

MOST_SCENES = 300
SHORTEST = 40  # pixels


def measure_strangers(encoder: Encoder, scenes: Sequence[Scene]) -> tuple[float, ...]:
    """`false_matches.quantiles` of the upright people who share a scene; nothing if they are too few."""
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


def _unchanged(part: str, network: Abos, earlier: Path) -> bool:
    """Whether this part has the same settings and weights as in an earlier model."""
    before, now = read_info(earlier).network, network.settings
    own: tuple[str, ...]
    if part == "embedder" and now.embedding == "embedder":
        own, same = ("embedder.",), (before.close_up, before.mean, before.std) == (now.close_up, now.mean, now.std)
    elif part in ("quick", "sampler"):
        own, same = (f"{part}.",), (before.close_up, before.sampling_offsets) == (now.close_up, now.sampling_offsets)
    else:
        own = ("backbone.", "pyramid.", "head.", "sampler.colours.")
        own += ("pooling.", "branch.", "blend.") if part == "embedder" else ()
        same = msgspec.structs.replace(before, reranker=now.reranker) == now
    weights, state = read_weights(earlier), network.state_dict()
    # The detector's graph reads none of the batch norms that the pyramid keeps for crops.
    used = (name for name in state if name.startswith(own) and (part == "embedder" or ".norms.1." not in name))
    return same and all(name in weights and torch.equal(weights[name].float(), state[name].float()) for name in used)


def finish(path: Path, network: Abos, info: ModelInfo, corpus: Corpus, earlier: Sequence[Path], recipe: str) -> None:
    """Export and save the model. A part that is unchanged from an `earlier` model keeps its graph, and so its hash."""
    device = next(network.parameters()).device
    network = copy.deepcopy(network).cpu().eval().requires_grad_(False)
    network.load_state_dict({name: halved(tensor) for name, tensor in network.state_dict().items()})
    wanted = exporters(network)
    kept = {
        (part, model): graph
        for model in earlier
        for part, graph in read_parts(model).items()
        if part in PARTS and part in wanted and _unchanged(part, network, model)
    }
    graphs = {part: onnx.load_from_string(graph) for (part, _), graph in kept.items()}
    embedding = "detector" if info.network.embedding == "single-pass" else "embedder"
    graphs |= (new := {part: export(network) for part, export in wanted.items() if part not in graphs})
    encoder = Encoder(TorchRuntime(network, info, device))  # which moves the network, so it follows the exports
    for part, graph in new.items():
        if samples := calibration_samples(part, corpus, encoder):
            graphs[part] = quantise_int8(graph, samples, embeds=part != "detector" or part == embedding) or graph
    strangers = next(filter(None, (read_info(model).strangers for part, model in kept if part == embedding)), ())
    strangers = strangers or measure_strangers(encoder, [scene for _, scene in corpus.scenes])
    # Where the run has too few people who share a scene, the figures of the model that it tuned are the best guess.
    strangers = strangers or (read_info(earlier[-1]).strangers if earlier else ())
    save_model(path, network, msgspec.structs.replace(info, strangers=strangers), graphs, recipe)
