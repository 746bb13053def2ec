"""The mathematics of the second paper's three parts."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from abos_models.reranker.deconvolution import Layer, conjugate_gradients, learn_filters, shrink
from abos_models.reranker.quickprop import Quickprop
from abos_models.reranker.rounds import BehaviourAttention, VisualAttention
from abos_models.reranker.system import MemoryAttention
from abos_models.settings import RerankerSettings
from conftest import EXAMPLES


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def patches():
    frame = torch.tensor(np.array(Image.open(EXAMPLES / "gallery/frame-488.jpg"))).float()
    x = frame[150:342, 300:556].unfold(0, 32, 32).unfold(1, 32, 32).flatten(0, 1)
    x = x - x.mean((2, 3), keepdim=True)
    return x / x.std()


def test_conjugate_gradients_solve_n_unknowns_in_n_steps():
    root, target = torch.randn(6, 6, dtype=torch.float64), torch.randn(3, 6, dtype=torch.float64)
    matrix = root @ root.T + torch.eye(6)
    solved = conjugate_gradients(lambda x: x @ matrix, target, torch.zeros_like(target), 6)
    torch.testing.assert_close(solved @ matrix, target)


def test_shrinkage_minimises_the_auxiliary_objective():
    x, tried = torch.randn(20, 1), torch.linspace(-4, 4, 8001)
    best = tried[(tried.abs() + (tried - x) ** 2 / (2 * 0.5)).argmin(1)]
    torch.testing.assert_close(shrink(x[:, 0], 0.5), best, atol=2e-3, rtol=0)


@pytest.mark.parametrize(("kernel", "stride"), [(7, 2), (3, 1)])
def test_reconstruction_error_falls_and_the_maps_become_sparse(kernel, stride):
    layer, pictures = Layer(nn.Conv2d(3, 16, kernel, stride)), patches()

    def measure():
        maps = layer.infer(pictures)
        return (layer.reconstruct(maps) - pictures).square().mean().item(), (maps.abs() < 0.1).float().mean().item()

    error, _ = measure()
    dense = (F.conv2d(pictures, layer.filters, None, stride, kernel // 2).abs() < 0.1).float().mean()
    for _ in range(10):
        layer.learn(pictures)
    learned_error, sparse = measure()
    assert learned_error < 0.75 * error
    assert sparse > 0.85 > 0.5 > dense
    torch.testing.assert_close(layer.filters.flatten(1).norm(dim=1), torch.ones(16))


def test_both_layers_filters_reach_the_convolutions_and_are_smoother_than_chance():
    first, second = nn.Conv2d(3, 8, 7, 2), nn.Conv2d(8, 8, 3)
    learn_filters(first, second, [patches()] * 8)
    torch.testing.assert_close(second.weight.flatten(1).norm(dim=1), torch.ones(8))
    assert (first.weight[..., 1:] * first.weight[..., :-1]).sum() / 8 > 0.3  # about 0 for random ones


def descend(optimiser, weight, loss):
    optimiser.zero_grad()
    before = weight.detach().clone()
    optimiser.step(lambda: loss().backward())
    return weight.detach() - before


def test_the_optimiser_reaches_a_quadratics_minimum_in_two_steps_whatever_the_curvature():
    curvature, minimum = torch.logspace(-1, 1, 9).double(), torch.randn(9).double()
    weight = nn.Parameter(torch.zeros(9).double())
    optimiser = Quickprop([weight], lr=0.01, momentum=1e4)
    for _ in range(2):  # a gradient step to measure the curvature, and the jump
        assert not torch.allclose(weight, minimum)
        descend(optimiser, weight, lambda: (curvature * (weight - minimum) ** 2).sum())
    torch.testing.assert_close(weight.detach(), minimum)


def test_the_bound_makes_a_long_way_take_a_logarithmic_number_of_steps():
    weight = nn.Parameter(torch.tensor([1.0]).double())
    optimiser, steps = Quickprop([weight], lr=1e-3, momentum=2), 0
    while weight.abs() > 1e-9:
        descend(optimiser, weight, lambda: weight.square().sum() / 2)
        steps += 1
    assert steps == 9  # its steps are about 1, 3, 7, ... 255 thousandths, and then the rest is within the bound


@pytest.mark.parametrize("momentum", [0, 0.9, 1.75])
def test_no_step_passes_the_bound_on_a_rough_and_noisy_surface(momentum):
    weight = nn.Parameter(torch.randn(200).double())
    optimiser, last = Quickprop([weight], lr=0.01, momentum=momentum), torch.zeros(200)
    for _ in range(30):
        step = descend(optimiser, weight, lambda: ((3 * weight).sin() + weight * torch.randn(200))[:190].sum())
        assert (step.abs() <= momentum * last.abs() + 0.01 * weight.grad.abs() + 1e-9).all()
        assert not step[190:].any()  # these have no gradient
        last = step


@pytest.mark.parametrize("count", [1, 2, 40])
def test_attention_sums_to_one(count):
    states = F.normalize(torch.randn(count, 8))
    behaviour = BehaviourAttention()(states, torch.eye(count, dtype=torch.bool))
    for weights in behaviour, VisualAttention(8)(states, torch.randn(count, 18, 8)):
        assert (weights >= 0).all()
        torch.testing.assert_close(weights.sum(1), torch.ones(count))


def test_the_behaviour_memory_reads_look_alikes_and_known_views_but_not_strangers():
    states = F.normalize(torch.tensor([[1, 0, 0, 0], [1, 0.3, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]]))
    groups = torch.tensor([0, 1, 0, 2])
    itself, alike, known, stranger = BehaviourAttention()(states, groups[:, None] == groups)[0].tolist()
    assert itself == pytest.approx(known) and 0.9 * itself < alike < itself and stranger < 1e-3


def small(**settings):
    return MemoryAttention(RerankerSettings(crop=(48, 16), width=4, size=16, **settings))


@pytest.mark.parametrize("rounds", [1, 2, 3])
def test_an_empty_history_leaves_the_question_as_it_is(rounds):
    reranker = small(rounds=rounds, embedding_share=0.5).eval()
    described = reranker.describe(torch.randint(256, (1, 48, 16, 3)))
    facts, encodings, _ = reranker.encode(*described, F.normalize(torch.randn(1, 8)), torch.tensor([0]))
    torch.testing.assert_close(encodings, facts)


@pytest.mark.parametrize("settings", [{}, {"mutual": True}, {"decoder": "generative"}])
def test_each_decoder_learns_to_score_positives_higher_in_any_order(settings):
    reranker, labels, each = small(**settings), torch.arange(4).repeat(3), torch.arange(12)
    people = torch.randint(256, (4, 3, 1, 3)).repeat_interleave(16, 1).expand(4, 48, 16, 3)
    right = (labels[:, None] == labels) & (each[:, None] != each)
    optimiser, nothing = torch.optim.Adam(reranker.parameters(), 1e-2), torch.zeros(12, 0)
    losses = []
    for _ in range(40):
        described = reranker.describe(people[labels] + 40 * torch.randn(12, 48, 16, 3))
        losses.append(reranker.decoder.loss(reranker.encode(*described, nothing, each), right))
        optimiser.zero_grad()
        losses[-1].backward()
        optimiser.step()
    assert min(losses[-10:]) < losses[0] / 2
    scores = reranker.score(*described, nothing, each, torch.tensor([0]))
    assert scores.abs().max() <= 1 + 1e-5 and scores[labels == 0][1:].mean() > scores[labels != 0].mean() + 0.1
    backwards = reranker.score(*(x.flip(0) for x in described), nothing, each, torch.tensor([11]))
    torch.testing.assert_close(backwards.flip(0), scores, atol=0.01, rtol=0)  # near ties may change places


def test_on_a_feature_map_it_begins_as_the_embedder_and_its_score_rests_on_the_map():
    reranker, maps = MemoryAttention(RerankerSettings(width=4, size=16), channels=16).eval(), torch.randn(5, 16, 8, 4)
    readings, stripes, regions = reranker.describe(maps)
    torch.testing.assert_close(readings, F.normalize(maps.mean((2, 3))))
    scores = reranker.score(readings, stripes, regions, torch.randn(5, 16), torch.arange(5), torch.tensor([0]))
    torch.testing.assert_close(scores, readings @ readings[0], atol=0.02, rtol=0)
