"""Rebuild abos_models/weights/outlines.onnx, the network with which redaction outlines a person.

usage: python models/train_outlines.py DATA WORK [STEPS]

DATA holds the COCO-format sets `coco-part`, `pa-100k` and `coco-model-labelled`. SAM's labels are kept in WORK, and the
graph is written there. It runs on one CPU thread, and needs the `benchmark` extra.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.datasets.coco import read_coco
from abos_models.outlines.copy_paste import CopyPaste, has_clear_head
from abos_models.outlines.examples import UNKNOWN, Example, Teacher, examples_in, read_scene
from abos_models.outlines.network import OutlineNetwork
from abos_models.outlines.segmenter import GRAPH, HEADS, HEIGHT, OWN, WIDTH
from abos_models.pictures import Pixels
from abos_models.training.pretrained import load_mobilenet

CROPS = 1120  # of PA-100K, which SAM outlines
STEPS, BATCH, RATE = 8400, 16, 3e-3
CLASS_WEIGHTS = 1.0, 1.0, 2.0  # to miss a bystander is the worst mistake
HEAD_WEIGHT, HEAT_WEIGHT = 2, 6  # the extra weight of the classes on a head, and that of the heat map
LARGE = 1000  # weights; a tensor with more is stored as float16


def model_labelled(data: Path, cache: Path) -> list[Example]:
    if not cache.is_file():
        crops = [read_scene(scene) for scene in read_coco(data / "pa-100k")[:CROPS]]
        np.savez(cache, *(np.dstack([each.pixels, each.labels]) for each in Teacher().label(crops)))
    return [Example(each[..., :3].copy(), each[..., 3].copy()) for each in np.load(cache).values()]


def backgrounds(data: Path) -> list[Pixels]:
    """Scenes without people, and the parts of other scenes that lie to the left or right of everyone."""
    parts = []
    for scene in (*read_coco(data / "coco-part"), *read_coco(data / "coco-model-labelled")):
        picture, sides = read_scene(scene), [round(x) for person in scene.people for x in person.box[::2]]
        parts += [picture[:, : max(0, min(sides))], picture[:, max(sides) :]] if sides else [picture]
    return [part for part in parts if min(part.shape[:2]) >= 120]


def loss_of(logits: Tensor, labels: Tensor, heads: Tensor) -> Tensor:
    logits = F.interpolate(logits.float().contiguous(), (HEIGHT, WIDTH), mode="bilinear")
    weights = torch.tensor(CLASS_WEIGHTS)
    classes = F.cross_entropy(logits[:, :HEADS], labels.long(), weights, ignore_index=UNKNOWN, reduction="none")
    heat = F.binary_cross_entropy_with_logits(logits[:, HEADS], heads.clamp(min=0), reduction="none")
    return (classes * (1 + HEAD_WEIGHT * (heads > 0.1)) + HEAT_WEIGHT * heat * (heads >= 0)).mean()


def train(network: OutlineNetwork, samples: CopyPaste, steps: int) -> OutlineNetwork:
    network.backbone.freeze(1)  # its backward pass would cost the most
    network.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), RATE, weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, steps, pct_start=0.05, anneal_strategy="linear")
    for step in range(steps):
        crops, labels, heads = (
            torch.from_numpy(np.stack(x)) for x in zip(*(samples.sample() for _ in range(BATCH)), strict=True)
        )
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(crops)
        optimiser.zero_grad()
        (loss := loss_of(logits, labels, heads)).backward()
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return network.eval()


class Probabilities(nn.Sequential):
    def forward(self, crops: Tensor) -> Tensor:
        logits = self[0](crops)
        return torch.cat([logits[:, :HEADS].softmax(1), logits[:, HEADS:].sigmoid()], 1)


def as_onnx(network: OutlineNetwork) -> onnx.ModelProto:
    """The graph, with its large weights in float16. ONNX Runtime casts them back once, when it loads."""
    crops = torch.zeros(1, HEIGHT, WIDTH, 3, dtype=torch.uint8)
    program = torch.onnx.export(Probabilities(network).eval(), (crops,), input_names=["crops"], opset_version=18)
    assert program
    graph = (model := program.model_proto).graph
    for tensor in graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) > LARGE:
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), f"{name}.half"))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    del graph.value_info[:]
    for part in model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer:
        part.ClearField("metadata_props")  # they name this machine's files
    return model


def main(data: Path, work: Path, steps: int) -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    labelled = list(filter(has_clear_head, model_labelled(data, work / "model-labelled.npz")))
    coco = [each for scene in read_coco(data / "coco-part") for each in examples_in(scene)]
    coco = [each for each in coco if (each.labels == OWN).mean() > 0.1 and has_clear_head(each)]
    print(f"{len(labelled)} model-labelled people, and {len(coco)} from COCO", flush=True)
    load_mobilenet((network := OutlineNetwork()).backbone)
    train(network, CopyPaste([*labelled, *coco], backgrounds(data), seed=0), steps)
    torch.save(network.state_dict(), work / "outlines.pt")
    onnx.save(as_onnx(network), work / GRAPH.name)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else STEPS)
