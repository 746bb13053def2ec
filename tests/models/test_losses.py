"""Targets and losses against values worked out from their equations."""

import math

import pytest
import torch
from torch import tensor
from torch.nn import functional as F
from torch.testing import assert_close

from abos_models.network.head import Predictions, grid_points
from abos_models.training.detection_loss import (
    BACKGROUND,
    IGNORED,
    assign,
    centreness,
    detection_losses,
)
from abos_models.training.recipe import LossSettings
from abos_models.training.toim import UNLABELLED, Toim


def test_the_points_near_a_centre_are_positive_and_the_smaller_box_wins():
    boxes = tensor([[4.0, 4, 52, 68], [30, 20, 42, 52], [56, 0, 80, 16]])  # centres (28, 36) and (36, 36); a crowd
    predicted = Predictions(grid_points(10, 10), *torch.zeros(2, 1, 100), torch.zeros(1, 100, 4))
    owners = assign(predicted, [boxes], [tensor([False, False, True])]).reshape(10, 10)
    expected = torch.full((10, 10), BACKGROUND)
    expected[3:6, 2:5] = 0  # x in 20, 28, 36 and y in 28, 36, 44
    expected[3:6, 4] = 1  # only x = 36 is inside the narrow box
    expected[0:2, 7:10] = IGNORED
    assert owners.tolist() == expected.tolist()


def test_centreness_is_one_at_the_centre_and_falls_toward_the_edges():
    # Left 2, right 8, top 5, bottom 20: sqrt(2/8 x 5/20).
    assert centreness(tensor([[2.0, 5], [5, 12.5]]), tensor([[0.0, 0, 10, 25]] * 2)).tolist() == [0.25, 1]


def test_task_aligned_assignment_picks_the_best_points_and_their_target_is_the_iou():
    box, points = tensor([[0.0, 0, 80, 80]]), grid_points(10, 10)
    predicted_boxes = torch.cat([points, points + 9], 1)
    predicted_boxes[20:30] = tensor([0.0, 0, 80, 60])  # a row above the centre
    predicted = Predictions(points, torch.zeros(1, 100), torch.full((1, 100), math.log(3)), predicted_boxes[None])
    owners = assign(predicted, [box], [tensor([False])], best=True)
    assert (owners[0] == 0).nonzero().flatten().tolist() == list(range(20, 30))
    entropy = -0.75 * math.log(0.75) - 0.25 * math.log(0.25)
    assert detection_losses(predicted, owners, [box], best=True)["centreness"].item() == pytest.approx(entropy)


def test_detection_losses_are_normalised_as_in_fcos():
    points, truth = tensor([[5.0, 12.5], [2, 5], [50, 50], [70, 70]]), tensor([[0.0, 0, 10, 25]])
    predicted_boxes = tensor([[[0.0, 0, 10, 25], [0, 0, 5, 25], [0, 0, 1, 1], [0, 0, 1, 1]]])
    predicted = Predictions(points, torch.zeros(1, 4), torch.zeros(1, 4), predicted_boxes)
    losses = detection_losses(predicted, tensor([[0, 0, BACKGROUND, IGNORED]]), [truth])
    assert losses["focal"].item() == pytest.approx(
        (0.25 + 0.25 + 0.75) * 0.25 * math.log(2) / 3
    )  # 2 positives + 1 picture
    assert losses["giou"].item() == pytest.approx((0 * 1 + 0.5 * 0.25) / 1.25)  # weighted by centre-ness
    assert losses["centreness"].item() == pytest.approx(math.log(2))


def memory(**settings):
    toim = Toim(2, 2, LossSettings(queue=2, **settings))
    toim.table[:] = tensor([[1.0, 0], [0, 1]])
    toim.queue[:] = tensor([[-1.0, 0], [0.6, 0.8]])
    return toim


def test_oim_follows_equations_5_to_7():
    toim, x = memory(temperature=0.5), tensor([[0.8, 0.6], [0, 1]], requires_grad=True)
    loss = toim.losses(x, tensor([0, UNLABELLED]))["oim"]
    weights = [math.exp(similarity / 0.5) for similarity in (0.8, 0.6, -0.8, 0.96)]
    p = tensor(weights) / sum(weights)
    assert loss.item() == pytest.approx(-math.log(p[0]))
    loss.backward()
    equation_7 = ((1 - p[0]) * toim.table[0] - p[1] * toim.table[1] - p[2:] @ toim.queue) / 0.5
    assert_close(x.grad, torch.stack([-equation_7, torch.zeros(2)]))
    focal = memory(temperature=0.5, focus=2).losses(x, tensor([0, UNLABELLED]))["oim"]
    assert focal.item() == pytest.approx(-((1 - p[0].item()) ** 2) * math.log(p[0]))


def test_the_triplet_term_follows_equation_8():
    x = tensor([[0.8, 0.6], [-0.6, 0.8]])
    # The first: its row is sqrt(0.4) away, and the other's row sqrt(0.8). The second is clear by more than the margin.
    expected = (0.3 + math.sqrt(0.4) - math.sqrt(0.8) + 0) / 2
    assert memory().losses(x, tensor([0, 1]))["triplet"].item() == pytest.approx(expected, abs=1e-6)
    assert "triplet" not in memory(triplet=False).losses(x, tensor([0, 1]))


def test_the_table_moves_once_for_each_person_and_the_queue_wraps_around():
    toim = memory(momentum=0.75)
    toim.update(tensor([[0.6, 0.8], [-0.6, 0.8], [1, 0]]), tensor([0, 0, UNLABELLED]))
    assert_close(toim.table, torch.stack([F.normalize(tensor([0.75, 0.25]), dim=0), tensor([0.0, 1])]))
    toim.update(tensor([[0.0, 1], [0, -1]]), tensor([UNLABELLED] * 2))
    assert toim.queue.tolist() == [[0, -1], [0, 1]]
    assert toim.state_dict()["cursor"] == 1


@pytest.mark.parametrize("labels", [[], [UNLABELLED] * 3, [1], [1, 1], [0, 1]])
def test_identity_losses_are_finite_with_few_or_no_labelled_people(labels):
    toim, x = Toim(2, 2, LossSettings()), tensor([[0.6, 0.8]]).repeat(len(labels), 1).requires_grad_()
    total = sum(toim.losses(x, tensor(labels, dtype=torch.long)).values())
    total.backward()
    toim.update(x.detach(), tensor(labels, dtype=torch.long))
    assert total.isfinite() and x.grad.isfinite().all() and toim.table.isfinite().all()


def test_detection_losses_are_finite_without_a_person():
    outputs = [torch.ones(shape, requires_grad=True) for shape in ((1, 4), (1, 4), (1, 4, 4))]
    nobody, points = torch.zeros(0, 4), grid_points(2, 2)
    owners = assign(Predictions(points, *outputs), [nobody], [torch.zeros(0, dtype=torch.bool)])
    losses = detection_losses(Predictions(points, *outputs), owners, [nobody])
    sum(losses.values()).backward()
    assert losses["focal"] > 0 and losses["giou"] == losses["centreness"] == 0
    assert all(output.grad.isfinite().all() for output in outputs)
