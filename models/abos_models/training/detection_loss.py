"""FCOS's targets and losses, on P1 alone.

Axes: N pictures, R points, M people in a picture, P positive points.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from abos_models.network.head import Predictions
from abos_models.settings import STRIDE

BACKGROUND, IGNORED = -1, -2
RADIUS = 1.5 * STRIDE
ALPHA, GAMMA = 0.25, 2


def reach(points: Tensor, boxes: Tensor) -> Tensor:
    """Distances from points to the left, top, right and bottom of boxes."""
    return torch.cat([points - boxes[..., :2], boxes[..., 2:] - points], -1)


def assign(points: Tensor, boxes: Tensor, ignored: Tensor) -> Tensor:
    """For each point, the row in `boxes` of the person it has to find, or BACKGROUND, or IGNORED.

    A point belongs to a person if it is inside their box and near its centre. The smallest box wins a conflict.
    """
    owners = points.new_full((len(points),), BACKGROUND, dtype=torch.long)
    if not len(boxes):
        return owners
    inside = reach(points[:, None], boxes).amin(-1) > 0  # [R, M]
    central = (points[:, None] - (boxes[:, :2] + boxes[:, 2:]) / 2).abs().amax(-1) < RADIUS
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(-1)
    smallest, rows = torch.where(inside & central & ~ignored, areas, torch.inf).min(1)
    owners[(inside & ignored).any(1)] = IGNORED
    return torch.where(smallest.isfinite(), rows, owners)


def centreness(points: Tensor, boxes: Tensor) -> Tensor:
    sides = reach(points, boxes).reshape(-1, 2, 2)  # [P, near or far corner, x or y]
    return (sides.amin(1) / sides.amax(1)).prod(-1).sqrt()


def focal_loss(logits: Tensor, truth: Tensor) -> Tensor:
    surprise = F.binary_cross_entropy_with_logits(logits, truth.float(), reduction="none")
    return torch.where(truth, ALPHA, 1 - ALPHA) * (1 - (-surprise).exp()) ** GAMMA * surprise


def giou_loss(a: Tensor, b: Tensor) -> Tensor:
    shared = (torch.minimum(a[:, 2:], b[:, 2:]) - torch.maximum(a[:, :2], b[:, :2])).clamp(min=0).prod(-1)
    hull = (torch.maximum(a[:, 2:], b[:, 2:]) - torch.minimum(a[:, :2], b[:, :2])).prod(-1)
    union = (a[:, 2:] - a[:, :2]).prod(-1) + (b[:, 2:] - b[:, :2]).prod(-1) - shared
    return 1 - shared / union + (hull - union) / hull


def detection_losses(predicted: Predictions, owners: Tensor, boxes: list[Tensor]) -> dict[str, Tensor]:
    """`owners` is [N, R], from `assign`; `boxes` holds each picture's [M, 4]."""
    positive, counted = owners >= 0, owners != IGNORED
    truth = torch.cat([people[rows[rows >= 0]] for people, rows in zip(boxes, owners, strict=True)])  # [P, 4]
    central = centreness(predicted.points.expand(len(owners), -1, -1)[positive], truth)
    surprise = F.binary_cross_entropy_with_logits(predicted.centreness[positive], central, reduction="sum")
    return {
        "focal": focal_loss(predicted.person[counted], positive[counted]).sum() / (len(truth) + len(owners)),
        "giou": (giou_loss(predicted.boxes[positive], truth) * central).sum() / central.sum().clamp(min=1e-6),
        "centreness": surprise / max(1, len(truth)),
    }
