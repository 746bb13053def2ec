"""The quick paths against the torch network in float32: 8 bits on a CPU, and batches in half precision."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import msgspec
import numpy as np
import onnx
import pytest
import torch

import toys
from abos.model import Checkpoint
from abos_models.boxes import iou
from abos_models.checkpoint import load_model, read_levels, save_model
from abos_models.datasets.records import read_rgb
from abos_models.encoder import Encoder
from abos_models.errors import AbosError
from abos_models.network.abos import Abos
from abos_models.runtimes.calibration import calibrate
from abos_models.runtimes.convert import convert
from abos_models.runtimes.eight_bit import branches
from abos_models.runtimes.on_onnx import OnnxRuntime
from abos_models.runtimes.on_torch import TorchRuntime, load_runtime
from abos_models.settings import ModelInfo, NetworkSettings
from conftest import EXAMPLES, abos, refused, spawn


def integer_weights(graph):
    outer = onnx.load_from_string(graph).graph
    parts = outer, *branches(outer)
    names = {node.input[3] for part in parts for node in part.node if node.op_type == "QLinearConv"}
    return [onnx.numpy_helper.to_array(x) for part in parts for x in part.initializer if x.name in names]


def test_the_shipped_model_agrees_with_torch_and_cannot_saturate():
    checkpoint = Checkpoint.find("default")
    graph = checkpoint.graphs().network
    weights = integer_weights(graph)
    assert len(weights) > 53 and 2 * 255 * max(abs(x.astype(int)).max() for x in weights) < 2**15
    quick, exact = Encoder(OnnxRuntime(graph)), Encoder(load_runtime(checkpoint.path, "cpu"))
    for name, gain in ("frame-488.jpg", 1), ("frame-040.jpg", 0.4), ("frame-744.jpg", 1.6):
        picture = (read_rgb(EXAMPLES / "gallery" / name) * float(gain)).clip(0, 255).astype(np.uint8)
        ours, theirs = quick.find_people(picture), exact.find_people(picture)
        sure = theirs.confidences > 0.55
        overlap = iou(theirs.boxes[sure, None], ours.boxes)
        assert sure.sum() >= 3 and overlap.max(1).min() > 0.9
        assert ours.confidences[overlap.argmax(1)] == pytest.approx(theirs.confidences[sure], abs=0.04)
        assert (quick.embed_boxes(picture, theirs.boxes) * theirs.embeddings).sum(1).mean() > 0.985


def test_a_users_model_runs_in_8_bits_and_float32_gives_the_same_rows(drive, toy):
    assert integer_weights(Path(".abos/encoder.onnx").read_bytes())
    abos("index", drive, *toy, "--float32", "--store", "exact")
    quick, exact = (abos("search", "q.png", "--json", "--store", store).rows for store in (".abos", "exact"))
    for rows in quick, exact:
        rows.sort(key=lambda row: (row["path"], row["box"][0]))
    for ours, theirs in zip(quick, exact, strict=True):
        assert ours["box"] == pytest.approx(theirs["box"], abs=1.5)
        assert ours["similarity"] == pytest.approx(theirs["similarity"], abs=0.08)
    assert "give its file as --model" in refused("index", drive, "--float32")


def test_a_checkpoint_without_levels_runs_in_float32_and_wrong_ones_are_refused(toy):
    assert not integer_weights(convert(toy[1].with_name("checkpoint.safetensors")).network)
    save_model(Path("m.safetensors"), *load_model(toy[1]), read_levels(toy[1])[1:])
    with pytest.raises(AbosError, match="levels do not fit"):
        convert(Path("m.safetensors"))


def test_the_papers_network_is_rounded_too_unless_that_would_change_its_answers():
    torch.manual_seed(0)
    settings = NetworkSettings(blocks=(1, 1, 1, 1), width=16, laterals=(16, 16, 16), p1_channels=32, head_channels=32)
    network = Abos(settings).eval().requires_grad_(False)
    info = ModelInfo(name="small", network=settings, trained_on=("nothing",), steps=0)
    scenes = [toys.scene(toys.crowd(seed), seed=seed) for seed in range(4)]
    assert calibrate(network, info, scenes, [])
    block = network.backbone.layer1[0]  # the same function, with one channel that dwarfs the others
    network.backbone.bn1.weight[0] *= 1000
    for reader in block.conv1, block.downsample[0]:
        reader.weight[:, 0] /= 1000
    assert not calibrate(network, info, scenes, [])


def test_threads_share_batches_which_shrink_when_memory_runs_out(toy):
    scenes = [toys.scene(toys.crowd(seed), (128, 192 + 32 * (seed == 3)), seed) for seed in range(12)]
    alone, runtime, sizes = load_runtime(toy[1], "cpu"), load_runtime(toy[1], "cpu"), []
    stages, room = runtime.network.stages, 3

    def limited(pictures):
        sizes.append(len(pictures))
        while len(sizes) == 1 and len(runtime.waiting) + len(pictures) < len(scenes):  # until the others have asked
            pass
        if len(pictures) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return stages(pictures)

    with patch.object(runtime.network, "stages", limited), ThreadPoolExecutor(len(scenes)) as pool:
        answers = list(pool.map(runtime.scene, scenes))
        assert max(sizes) > room >= max(sizes[-3:]) > 1
        room = 0
        with pytest.raises(AbosError, match="even for one picture"):
            runtime.scene(scenes[0])
    for scene, answer in zip(scenes, answers, strict=True):
        for ours, theirs in zip(answer, alone.scene(scene), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-2)


@pytest.mark.parametrize("overflows", [False, True])
def test_half_precision_agrees_or_gives_way(toy, overflows):
    network, info = load_model(toy[1])
    if overflows:
        network.settings = msgspec.structs.replace(network.settings, std=(1e-4,) * 3)
    crops = np.stack([toys.scene({who: (4, 4)})[:64, :32] for who in range(3)])
    half, full = (TorchRuntime(network, info, torch.device("cpu"), half) for half in (True, False))
    assert (half.close_ups(crops) * full.close_ups(crops)).sum(1).min() > 0.999
    assert half.half != overflows


def test_the_runtime_keeps_no_device_id_and_no_reports(drive):
    home = Path("home").resolve()
    home.mkdir()
    bare = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT", "PYTHONPATH") if name in os.environ}
    assert spawn("search", "q.png", env=bare | {"HOME": str(home)}).code == 0
    assert not list(home.iterdir())
