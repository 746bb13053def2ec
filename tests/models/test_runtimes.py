"""The quick paths against the torch network in float32: graphs on a CPU, and batches in half precision."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import msgspec
import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import load_file, save_file

import toys
from abos import Model
from abos.model.loader import Checkpoint
from abos_models.checkpoint import load_model
from abos_models.datasets.records import read_rgb
from abos_models.devices import pick_device
from abos_models.errors import AbosError
from abos_models.model_file import read_metadata
from abos_models.network.abos import Abos
from abos_models.pictures import resize
from abos_models.runtimes.export import export_detector
from abos_models.runtimes.on_torch import TorchRuntime, load_runtime, runtime_problem
from abos_models.runtimes.quantisation import quantise_int8
from abos_models.settings import NetworkSettings
from conftest import EXAMPLES, abos, refused


def integer_weights(graph):
    weights = onnx.load_from_string(graph).graph.initializer
    return [onnx.numpy_helper.to_array(x) for x in weights if x.data_type == x.INT8 and len(x.dims) == 4]


def test_the_shipped_graphs_are_the_checkpoints_network():
    checkpoint = Checkpoint.find("default")
    assert checkpoint.holds_graphs
    graphs, network = checkpoint.on_graphs(), load_runtime(checkpoint.path, "cpu")
    scene, crop = read_rgb(EXAMPLES / "gallery/frame-488.jpg"), read_rgb(EXAMPLES / "query.jpg")
    for picture in scene[:32, :32], scene[128:416, 320:640]:
        outputs, box = graphs.scene(picture), np.array([[2, 1, 20, 30]], np.float32)
        for ours, theirs, atol in zip(outputs, network.scene(picture), (1e-3, 0.1, 1e-3, 1e-3, 1e-3), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=atol, rtol=1e-3)
        assert graphs.bodies(*outputs[3:], box) @ network.bodies(*outputs[3:], box).T > 0.97
    covered = crop.copy()
    covered[len(crop) // 2 :] = scene[: len(crop) - len(crop) // 2, : crop.shape[1]]
    crops = np.stack([resize(x, *checkpoint.info.network.close_up) for x in (crop, covered, crop[: len(crop) // 2])])
    np.testing.assert_allclose(graphs.crops(crops), network.crops(crops), atol=1e-3)
    small = crops[:, ::2, ::2].copy()
    assert (graphs.crops(small, quick=True) * network.crops(small, quick=True)).sum(1).min() > 0.98


@pytest.mark.parametrize("part", ["quick", "sampler"])
def test_the_shipped_students_have_all_their_wide_convolutions_in_8_bits(part):
    graph = getattr(Checkpoint.find("default").graphs, part)
    integers, weights = integer_weights(graph), onnx.load_from_string(graph).graph.initializer
    assert sum(x.size for x in integers) > 0.85 * sum(np.prod(x.dims) for x in weights if len(x.dims) == 4)
    assert 2 * 255 * max(abs(x.astype(int)).max() for x in integers) < 2**15  # or AVX2's sums would saturate


def test_a_users_resnet_runs_in_8_bits_that_cannot_saturate_and_float32_gives_the_same_rows(drive, toy):
    weights = [x for path in Path(".abos").glob("*.onnx") for x in integer_weights(path.read_bytes())]
    assert weights and 2 * 255 * max(abs(x.astype(int)).max() for x in weights) < 2**15
    abos("index", drive, *toy, "--float32", "--store", "exact")
    quick, exact = (abos("search", "q.png", "--json", "--store", store).rows for store in (".abos", "exact"))
    for rows in quick, exact:
        rows.sort(key=lambda row: (row["path"], row["box"][0]))
    for ours, theirs in zip(quick, exact, strict=True):
        assert ours["box"] == pytest.approx(theirs["box"], abs=1.5)
        assert ours["similarity"] == pytest.approx(theirs["similarity"], abs=0.08)
    assert "give its file as --model" in refused("index", drive, "--float32")


def test_a_model_of_format_1_opens_whole_and_indexes(drive, toy):
    tensors, metadata = load_file(toy[1]), read_metadata(toy[1])
    earlier = {"levels.0000": torch.zeros(7)}
    for name, x in tensors.items():
        if name.startswith("network."):
            earlier[name] = x
        if x.dtype == torch.float16:
            scale = earlier[name.replace("network.", "scale.")] = x.float().abs().flatten(1).amax(1) / 127
            scale.resize_(len(x), *[1] * (x.ndim - 1))
            earlier[name] = (x / scale).round().to(torch.int8)
    info = msgspec.json.decode(metadata["info"]) | {"embeds_as": None}
    for table, keys in {"network": ("family", "embedder_widths"), "inference": ("widest", "scale_step")}.items():
        info[table] = {key: value for key, value in info[table].items() if key not in keys}
    save_file(earlier, "old.safetensors", {"format_version": "1", "info": msgspec.json.encode(info).decode()})
    states = (load_model(path)[0].state_dict() for path in (Path("old.safetensors"), toy[1]))
    torch.testing.assert_close(*states, atol=0.01, rtol=0)
    assert "This happens once" in abos("index", drive, "--model", "old.safetensors", "--store", "old").err
    old, new = (abos("search", "q.png", "--json", "--top", 2, "--store", store).rows for store in ("old", ".abos"))
    assert {row["path"] for row in old} == {row["path"] for row in new}


def test_a_model_with_a_damaged_graph_is_refused(toy):
    tensors = load_file(toy[1])
    tensors["graph.detector"] = tensors["graph.detector"][:1001]
    save_file(tensors, "cut.safetensors", read_metadata(toy[1]))
    with pytest.raises(AbosError, match="is damaged"):
        Model.load("cut.safetensors")


def test_the_papers_network_is_rounded_too_unless_that_would_change_its_answers():
    torch.manual_seed(0)
    small = {"laterals": (16, 16, 16), "p1_channels": 32, "head_channels": 32, "head_depth": 1}
    network = Abos(NetworkSettings(blocks=(1, 1, 1, 1), width=16, **small)).eval().requires_grad_(False)
    scenes = [{"pictures": toys.scene(toys.crowd(seed), seed=seed)[None]} for seed in range(4)]
    graph = export_detector(network)
    assert integer_weights(quantise_int8(graph, scenes, embeds=True).SerializeToString())
    # The same function, with one channel that dwarfs the others.
    factors = {"bn1.weight": 1000, "layer1.0.conv1.weight": 1e-3, "layer1.0.downsample.0.weight": 1e-3}
    for weight in graph.graph.initializer:
        if factor := factors.get(weight.name.removeprefix("network.backbone.")):
            values = onnx.numpy_helper.to_array(weight).copy()
            values[(0,) if values.ndim == 1 else (slice(None), 0)] *= factor
            weight.raw_data = values.tobytes()
    assert quantise_int8(graph, scenes, embeds=True) is None


def test_threads_share_batches_which_shrink_when_memory_runs_out(toy):
    scenes = [toys.scene(toys.crowd(seed), (128, 192 + 32 * (seed == 3)), seed) for seed in range(12)]
    alone, runtime, sizes = load_runtime(toy[1], "cpu"), load_runtime(toy[1], "cpu"), []
    detect, room = runtime.network.forward, 3

    def limited(pictures):
        sizes.append(len(pictures))
        while len(sizes) == 1 and len(runtime.waiting) + len(pictures) < len(scenes):  # until the others have asked
            pass
        if len(pictures) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return detect(pictures)

    with patch.object(runtime.network, "forward", limited), ThreadPoolExecutor(len(scenes)) as pool:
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
    assert (half.crops(crops) * full.crops(crops)).sum(1).min() > 0.999
    assert half.half != overflows


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a torch whose CUDA does not work")
def test_auto_gives_up_a_gpu_that_does_not_work_and_says_so(drive, toy):
    with (
        patch("torch.cuda.is_available", return_value=True),
        patch("abos.model.loader._may_have_accelerator", lambda: True),
    ):
        assert "The CPU is used, since cuda does not work" in abos("index", drive, *toy, "--store", "other").err
        with pytest.raises(AbosError, match="--device cuda does not work with this torch"):
            pick_device("cuda")
    assert abos("list", "--json", "--store", "other").rows == abos("list", "--json").rows


def test_a_device_is_held_to_the_cpus_answers(toy):
    tried, reference = load_runtime(toy[1], "cpu"), load_runtime(toy[1], "cpu")
    assert runtime_problem(tried, reference) is None
    tried.network.pooling.project.weight.neg_()
    assert "outputs differ" in runtime_problem(tried, reference)
    with patch.object(tried.network, "embed", side_effect=NotImplementedError("no kernel for this\nmore")):
        assert runtime_problem(tried, reference) == "no kernel for this"


@pytest.mark.parametrize(("cuda", "mps", "chosen"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")])
def test_auto_prefers_cuda_and_then_mps(cuda, mps, chosen):
    with patch("torch.cuda.is_available", lambda: cuda), patch("torch.backends.mps.is_available", lambda: mps):
        with patch("abos_models.devices._device_problem", lambda _: None):
            assert pick_device("auto").type == chosen
        if not cuda:
            assert "no such device" in refused("index", EXAMPLES, "--device", "cuda")


@pytest.mark.skipif(sys.platform == "darwin", reason="it has no CUDA")
@pytest.mark.parametrize(("built_for", "cause"), [(None, "built without CUDA"), ("13.0", "driver for CUDA 13.0")])
def test_a_gpu_that_torch_cannot_see_is_explained(toy, built_for, cause):
    with (
        patch("abos.model.loader._may_have_accelerator", lambda: True),
        patch("torch.cuda.is_available", lambda: False),
        patch("torch.version.cuda", built_for),
    ):
        assert cause in abos("index", toys.save_scene(Path("a.png"), {}), *toy).err
