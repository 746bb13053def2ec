"""FCOS's targets and losses, on P1 alone.

Axes: N pictures, R points, M people in a picture, P positive points.
"""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_area, box_iou, generalized_box_iou_loss, sigmoid_focal_loss

from abos_models.network.head import Predictions
from abos_models.settings import STRIDE

BACKGROUND, IGNORED = -1, -2
RADIUS = 1.5 * STRIDE
TOP_K = 10  # the most positive points that one person gets


def side_distances(points: Tensor, boxes: Tensor) -> Tensor:
    """Distances from points to the left, top, right and bottom of boxes."""
    return torch.cat([points - boxes[..., :2], boxes[..., 2:] - points], -1)


def centreness(points: Tensor, boxes: Tensor) -> Tensor:
    sides = side_distances(points, boxes).clamp(min=0).unflatten(-1, (2, 2))  # [..., near or far corner, x or y]
    return (sides.amin(-2) / sides.amax(-2)).prod(-1).sqrt()


def _central(points: Tensor, boxes: Tensor) -> Tensor:
    """Centre sampling: [R, M] priorities, above 0 near a box's centre, and higher for a smaller box."""
    return ((points[:, None] - (boxes[:, :2] + boxes[:, 2:]) / 2).abs().amax(-1) < RADIUS) / box_area(boxes)


def _best(points: Tensor, boxes: Tensor, predicted_boxes: Tensor, logits: Tensor) -> Tensor:
    """Task-aligned assignment (TOOD, Feng et al. 2021): [R, M] priorities, above 0 at a person's best points.

    The centre of someone who sits, or stands behind another, often shows something else.
    """
    overlap = box_iou(predicted_boxes, boxes) + 1e-3
    alignment = overlap**3 * (logits.sigmoid()[:, None] * centreness(points[:, None], boxes)).sqrt()
    return overlap * (alignment >= alignment.topk(min(TOP_K, len(alignment)), 0).values[-1])


@torch.no_grad()
def assign(predicted: Predictions, boxes: list[Tensor], ignored: list[Tensor], best: bool = False) -> Tensor:
    """Label assignment [N, R]: each point's index into its picture's `boxes`, or BACKGROUND, or IGNORED."""
    points = predicted.points
    owners = torch.full_like(predicted.person, BACKGROUND, dtype=torch.long)
    for own, people, is_ignored, predicted_boxes, logits in zip(
        owners, boxes, ignored, predicted.boxes, predicted.person, strict=True
    ):
        if len(people):
            inside = side_distances(points[:, None], people).amin(-1) > 0  # [R, M]
            priorities = _best(points, people, predicted_boxes, logits) if best else _central(points, people)
            strongest, rows = (priorities * (inside & ~is_ignored)).max(1)
            own[(inside & is_ignored).any(1)] = IGNORED
            own.copy_(torch.where(strongest > 0, rows, own))
    return owners


def detection_losses(
    predicted: Predictions, owners: Tensor, boxes: list[Tensor], best: bool = False
) -> dict[str, Tensor]:
    """`owners` is from `assign`; `boxes` holds each picture's [M, 4]."""
    positive, counted = owners >= 0, owners != IGNORED
    truth = torch.cat([people[rows[rows >= 0]] for people, rows in zip(boxes, owners, strict=True)])  # [P, 4]
    predicted_boxes, points = predicted.boxes[positive], predicted.points.expand(len(owners), -1, -1)[positive]
    quality = box_iou(predicted_boxes.detach(), truth).diagonal() if best else centreness(points, truth)
    focal = sigmoid_focal_loss(predicted.person[counted], positive[counted].float(), reduction="sum")
    entropy = F.binary_cross_entropy_with_logits(predicted.centreness[positive], quality, reduction="sum")
    return {
        "focal": focal / (len(truth) + len(owners)),
        "giou": (generalized_box_iou_loss(predicted_boxes, truth) * quality).sum() / quality.sum().clamp(min=1e-6),
        "centreness": entropy / max(1, len(truth)),
    }
