"""The network's parts against the paper's equations, and its runtimes against each other."""

import math
from functools import partial

import msgspec
import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file
from torch.testing import assert_close

from abos_models.checkpoint import load_model, save_model
from abos_models.encoder import Encoder
from abos_models.errors import AbosError
from abos_models.network.abos import Abos
from abos_models.network.attention import ChannelAttention, SpatialAttention
from abos_models.network.backbone import ResNet
from abos_models.network.deformable import DeformableConv, deform_conv3x3
from abos_models.runtimes.export import convert
from abos_models.runtimes.on_onnx import OnnxRuntime
from abos_models.runtimes.on_torch import TorchRuntime
from abos_models.settings import InferenceSettings, ModelInfo, NetworkSettings
from abos_models.training.pretrained import load_resnet

SMALL = NetworkSettings(
    blocks=(1, 1, 1, 1), width=4, laterals=(8, 8, 8), p1_channels=32, head_channels=32, head_depth=1
)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def test_channel_attention_follows_equations_1_and_2():
    attention = ChannelAttention(2, ratio=2)
    attention.w0.weight.data = torch.tensor([[1.0, -1.0]])
    attention.w1.weight.data = torch.tensor([[0.5], [-1.0]])
    x = torch.tensor([[[[0.0, 6.0]], [[4.0, 4.0]]]])
    # Averages (3, 4) give relu(-1) = 0 and maxima (6, 4) give relu(2) = 2, so V_c = sigmoid((1, -2)).
    assert_close(attention(x), x * torch.tensor([sigmoid(1), sigmoid(-2)])[:, None, None])


def test_spatial_attention_follows_equations_3_and_4():
    attention = SpatialAttention()
    attention.conv.weight.data.zero_()
    attention.conv.weight.data[0, 0, 1, 1] = 1  # the average here
    attention.conv.weight.data[0, 1, 1, 2] = -0.5  # the maximum one step to the right
    x = torch.tensor([[[[0.0, 6.0]], [[4.0, 2.0]]]])
    # Averages are (2, 4) and maxima (4, 6), so M_s = sigmoid((2 - 3, 4 - 0)).
    assert_close(attention(x), x * torch.tensor([sigmoid(-1), sigmoid(4)]))


@pytest.mark.parametrize(("stride", "height", "width"), [(1, 5, 7), (2, 8, 6), (2, 7, 9), (1, 1, 1)])
def test_deformable_convolution_agrees_with_torchvision(stride, height, width):
    torch.manual_seed(height)
    shapes = (2, 3, height, width), (2, 18, -(-height // stride), -(-width // stride)), (4, 3, 3, 3), (4,)
    inputs = [(2 * torch.randn(shape)).requires_grad_() for shape in shapes]
    ours = deform_conv3x3(*inputs, stride)
    theirs = torchvision.ops.deform_conv2d(*inputs, stride=stride, padding=1)
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(y.square().mean(), inputs) for y in (ours, theirs)]
    assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_a_new_deformable_convolution_is_a_plain_one():
    conv, x = DeformableConv(3, 4, stride=2, bias=True), torch.randn(1, 3, 8, 8)
    assert_close(conv(x), torch.conv2d(x, conv.weight, conv.bias, 2, 1), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("frozen", [0, 4])
def test_the_backbone_is_resnet_50(frozen):
    theirs = torchvision.models.resnet50()
    theirs(torch.randn(2, 3, 64, 64))  # moves the norms' statistics
    save_file({f"inside.another.model.{name}": x for name, x in theirs.eval().state_dict().items()}, "r50.safetensors")
    ours = ResNet((3, 4, 6, 3), 64).eval()
    load_resnet(ours, "r50.safetensors")
    ours.freeze(frozen)
    x = torch.randn(1, 3, 64, 96)
    stages = ours(x)
    assert [stage.shape[1:] for stage in stages] == [(256, 16, 24), (512, 8, 12), (1024, 4, 6), (2048, 2, 3)]
    assert_close(stages[3], torch.nn.Sequential(*list(theirs.children())[:-2])(x), atol=1e-3, rtol=1e-3)
    with pytest.raises(AbosError, match="does not hold the recipe's backbone"):
        load_resnet(ResNet((3, 4, 23, 3), 64), "r50.safetensors")


def test_the_default_settings_build_the_papers_network():
    network = Abos(NetworkSettings())
    laterals = [lateral.conv for lateral in network.pyramid.laterals]
    assert [conv.in_channels for conv in laterals] == [256 + 512, 512 + 1024, 1024 + 2048]
    assert all(isinstance(conv, DeformableConv) for conv in laterals)
    predicted, p1 = network.predict(torch.zeros(1, 64, 96, 3))
    assert p1.shape == (1, 256, 8, 12)
    assert predicted.points[[0, 1, 12]].tolist() == [[4, 4], [12, 4], [4, 12]]


@pytest.mark.parametrize("part", ["fusion", "spatial_attention", "channel_attention", "deformable"])
def test_each_component_can_be_left_out(part):
    whole, without = Abos(SMALL), Abos(msgspec.structs.replace(SMALL, **{part: False}))
    assert sum(p.numel() for p in without.parameters()) < sum(p.numel() for p in whole.parameters())
    assert without.predict(torch.zeros(1, 64, 96, 3))[1].shape == (1, 32, 8, 12)


@pytest.fixture
def single_pass(tmp_path):
    torch.manual_seed(0)
    network = Abos(SMALL)
    for name, parameter in network.named_parameters():
        if ".offsets." in name:
            torch.nn.init.normal_(parameter, std=0.3)
    inference = InferenceSettings(scale_limits=(1, 1), min_confidence=0.01)
    info = ModelInfo(name="small", network=SMALL, inference=inference, trained_on=("nothing",), steps=0)
    save_model(tmp_path / "small.safetensors", network, info, {}, "null")
    return tmp_path / "small.safetensors"


def test_the_graph_agrees_with_torch(single_pass):
    rng = np.random.default_rng(0)
    network = TorchRuntime(*load_model(single_pass), torch.device("cpu"))
    graph = OnnxRuntime(network.info, partial(getattr, convert(single_pass)))
    for size in (32, 32), (96, 224):
        picture = rng.integers(0, 256, (*size, 3), np.uint8)
        for ours, theirs in zip(graph.scene(picture), network.scene(picture), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-3, rtol=1e-3)


def test_the_single_pass_embeds_at_the_detecting_point_and_embeds_crops_too(single_pass):
    encoder = Encoder(TorchRuntime(*load_model(single_pass), torch.device("cpu")))
    picture = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    people = encoder.find_people(picture)
    confidences, _, embeddings = encoder.runtime.scene(picture)
    np.testing.assert_array_equal(people.embeddings[0], embeddings[confidences.argmax()])
    unseen = np.array([[41, 17, 47, 23]], np.float32)  # no point predicts so small a box
    np.testing.assert_array_equal(encoder.embed_boxes(picture, unseen)[0], embeddings[2 * 16 + 5])
    crops = encoder.embed_crops([picture[:60, :20], picture[:1, :90], picture[:90, :1]])
    np.testing.assert_allclose(np.linalg.norm(crops, axis=1), 1, atol=1e-5)


def test_weights_come_back_in_half_precision(tmp_path):
    network = Abos(msgspec.structs.replace(SMALL, width=16))
    info = ModelInfo(name="small", network=network.settings, trained_on=("a set",), steps=3)
    save_model(tmp_path / "m.safetensors", network, info, {}, "null")
    loaded, read = load_model(tmp_path / "m.safetensors")
    assert read == info
    before, after = network.backbone.layer4[0].conv2.weight, loaded.backbone.layer4[0].conv2.weight
    assert 0 < (before - after).abs().max() <= before.abs().max() / 2048
