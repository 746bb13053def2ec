"""The default model's networks: reading YOLOX's weights, the sampler's geometry, and each task that trains them."""

from pathlib import Path

import msgspec
import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from abos import Model
from abos_models.checkpoint import load_model, read_weights
from abos_models.datasets.records import read_rgb
from abos_models.model_file import find_model, read_info
from abos_models.network.abos import Abos
from abos_models.network.single_pass import COLOURS
from abos_models.network.yolox import CLASSES
from abos_models.training.converters import COCO_CLASSES, load_yolox
from abos_models.training.optimiser import Optimiser
from abos_models.training.recipe import OptimiserSettings
from abos_models.training.tasks.distillation import remixed
from conftest import EXAMPLES, abos

SETTINGS = read_info(find_model("default")).network


def test_the_stem_is_yoloxs_on_regrouped_bgr_pixels_and_the_kept_classes_keep_their_weights():
    torch.manual_seed(0)
    network = Abos(SETTINGS)
    parts = network.backbone, network.head.neck, network.head.levels
    layers = [layer for part in parts for layer in part.modules() if isinstance(layer, nn.Conv2d)]
    shapes = [
        (COCO_CLASSES if len(x) == len(CLASSES) else len(x), *x.shape[1:]) for c in layers for x in c.parameters()
    ]
    values = [torch.randn(shape) for shape in [(16, 12, 3, 3), *shapes[1:]]]
    nodes = [onnx.helper.make_node("Conv", ["x", str(n), str(n + 1)], ["y"]) for n in range(0, len(values), 2)]
    weights = [onnx.numpy_helper.from_array(x.numpy(), str(n)) for n, x in enumerate(values)]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", [], [], weights)), "y.onnx")
    load_yolox(network.backbone, network.head, Path("y.onnx"))
    rgb = torch.rand(1, 3, 16, 16)
    regrouped = torch.cat([rgb.flip(1)[..., y::2, x::2] for x in (0, 1) for y in (0, 1)], 1)
    torch.testing.assert_close(layers[0](rgb), F.conv2d(regrouped, *values[:2], padding=1), atol=1e-4, rtol=0)
    published = [x for x in values if x.shape == (COCO_CLASSES,)]
    assert torch.equal(network.head.levels[2].classes[-1].bias, published[-1][list(CLASSES)])


def test_the_pyramid_changes_no_box_before_the_first_step():
    network, scene = Abos(SETTINGS).eval(), torch.randint(256, (1, 64, 96, 3))
    stages, p1 = network.stages_and_p1(scene)
    for own, other in zip(network.head(stages, p1), network.head(stages, torch.randn_like(p1)), strict=True):
        assert torch.equal(own, other)


@pytest.mark.parametrize("offsets", [True, False])
def test_the_sampler_follows_a_person_who_moves_and_ignores_the_other_boxes(offsets):
    torch.manual_seed(0)
    sampler = Abos(msgspec.structs.replace(SETTINGS, sampling_offsets=offsets)).sampler.eval()
    colours, p1 = torch.randn(1, COLOURS, 64, 96), torch.randn(1, SETTINGS.p1_channels, 16, 24)
    boxes = torch.tensor([[[20.0, 16, 50, 100], [90, 30, 120, 110]]])
    both = sampler(colours, p1, boxes)
    moved = sampler(colours.roll(8, 3), p1.roll(2, 3), boxes[:, 1:] + torch.tensor([16, 0, 16, 0]))
    torch.testing.assert_close(moved[0], both[1], atol=1e-4, rtol=0)
    assert not torch.allclose(both[0], both[1], atol=1e-3)


def test_the_sampler_ignores_a_cameras_gain_and_colour_cast():
    sampler = load_model(find_model("default"))[0].sampler
    torch.manual_seed(0)
    colours, p1 = 255 * torch.rand(1, COLOURS, 64, 96), torch.rand(1, SETTINGS.p1_channels, 16, 24)
    gains, boxes = 0.5 + torch.rand(COLOURS, 1, 1), torch.tensor([[[0.0, 0, 30, 90]]])  # at the picture's edge
    torch.testing.assert_close(sampler(colours * gains + 20, p1, boxes), sampler(colours, p1, boxes), atol=1e-3, rtol=0)


def test_the_short_cuts_compute_what_the_long_ways_do():
    network, _ = load_model(find_model("default"))
    quick, full = network.quick, network.embedder.omniscale
    crops = 255 * torch.rand(2, 3, *SETTINGS.quick_crop, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(quick(crops), quick.pool(quick.stage(quick.front(crops))), atol=1e-4, rtol=0)
    torch.testing.assert_close(full.front(crops), full.front(crops, torch.ones_like(crops[:, :1])), atol=1e-3, rtol=0)


def test_muon_moves_a_wide_filter_equally_in_all_directions():
    torch.manual_seed(0)
    layer = nn.Conv2d(16, 16, 3).to(memory_format=torch.channels_last)
    optimiser = Optimiser(dict(layer.named_parameters()), OptimiserSettings(muon_rate=0.1, warm_up=0), 10)
    before = layer.weight.detach().clone()
    layer.weight.grad = torch.randn_like(before) * torch.linspace(1, 10, 16).view(-1, 1, 1, 1)
    optimiser.set_rates(0)
    optimiser.inner.step()
    optimiser.step_muon()
    moved = layer.weight.detach() - before
    sizes = torch.linalg.svdvals(moved.flatten(1))
    assert 0.05 < sizes.min() <= sizes.max() < 0.15 and (moved * layer.weight.grad).sum() < 0


def test_remixing_changes_the_teachers_and_the_students_view_alike():
    crops = 255 * torch.rand(1, 8, 3, 32, 16, generator=torch.Generator().manual_seed(0))
    one, other = remixed(crops.repeat(2, 1, 1, 1, 1), torch.Generator().manual_seed(0))
    assert torch.equal(one, other) and not torch.allclose(one, crops[0], atol=5) and 0 <= one.min() <= one.max() <= 255


def test_the_detector_keeps_its_classes_for_vehicles():
    boxes = Model.load().encoder.detect_objects(read_rgb(EXAMPLES / "gallery/frame-488.jpg"))
    van = np.array([700, 70])  # model-labelled: a point on the parked van
    assert ((boxes[:, :2] < van) & (van < boxes[:, 2:])).all(1).any()


def test_fine_tuning_the_default_model_moves_the_detector_and_all_three_embedders(toy_run):
    settings = "[scenes]\nper_step = 1\npatch = [96, 96]\nperson_height = [40, 70]\n[close_ups]\npeople = 3"
    Path("r.toml").write_text(f'extends = "coco"\nsteps = 2\n{settings}')
    tuned = abos("train", "--recipe", "r.toml", "--root", toy_run / "data").out.strip()
    before, after = read_weights(find_model("default")), read_weights(Path("runs/r/checkpoint.safetensors"))
    moved = {name.partition(".")[0] for name in before if not torch.equal(before[name].float(), after[name].float())}
    assert moved == {"backbone", "pyramid", "head", "sampler", "quick", "embedder"}
    assert load_model(Path(tuned))[1].network == SETTINGS
