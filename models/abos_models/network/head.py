"""The FCOS head (Tian et al. 2019) on P1, for the one class "person".

Axes: N pictures, R points of P1 in reading order.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from abos_models.settings import STRIDE, NetworkSettings

PRIOR = 0.01  # the person probability at the start, so that the background does not swamp the focal loss
BASE_DISTANCES = (16.0, 40.0, 16.0, 40.0)  # pixels to the left, top, right and bottom when the box output is zero


class Predictions(NamedTuple):
    points: Tensor  # [R, 2] x, y in input pixels
    person: Tensor  # [N, R] logits
    centreness: Tensor  # [N, R] logits
    boxes: Tensor  # [N, R, 4] x1, y1, x2, y2 in input pixels


def grid_points(rows: int, columns: int, device: torch.device | None = None, stride: int = STRIDE) -> Tensor:
    """The centre of each cell of a map, as [R, 2]."""
    y, x = torch.meshgrid(torch.arange(rows, device=device), torch.arange(columns, device=device), indexing="ij")
    return (torch.stack([x, y], -1).reshape(-1, 2).float() + 0.5) * stride


def _tower(settings: NetworkSettings) -> nn.Sequential:
    width = settings.head_channels
    layers: list[nn.Module] = []
    if settings.p1_channels != width:
        layers.append(nn.Conv2d(settings.p1_channels, width, 1))
    for _ in range(settings.head_depth):
        norm = nn.GroupNorm(32, width) if settings.head_norm == "group" else nn.BatchNorm2d(width)
        layers += [nn.Conv2d(width, width, 3, padding=1, bias=False), norm, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class Head(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.towers = nn.ModuleList(_tower(settings) for _ in range(1 if settings.shared_tower else 2))
        self.person = nn.Conv2d(settings.head_channels, 1, 3, padding=1)
        self.geometry = nn.Conv2d(settings.head_channels, 5, 3, padding=1)  # four log distances and centre-ness
        for predictor, bias in (self.person, math.log(PRIOR / (1 - PRIOR))), (self.geometry, 0.0):
            assert predictor.bias is not None
            nn.init.normal_(predictor.weight, std=0.01)
            nn.init.constant_(predictor.bias, bias)

    def forward(self, p1: Tensor) -> Predictions:
        features = [tower(p1) for tower in self.towers]
        person = self.person(features[0]).float().flatten(1)
        geometry = self.geometry(features[-1]).float().flatten(2).transpose(1, 2)  # [N, R, 5]
        # One level serves people of every size, so distances are predicted on a log scale.
        distances = geometry[..., :4].clamp(max=5).exp() * geometry.new_tensor(BASE_DISTANCES)
        points = grid_points(p1.shape[2], p1.shape[3], p1.device)
        boxes = torch.cat([points - distances[..., :2], points + distances[..., 2:]], -1)
        return Predictions(points, person, geometry[..., 4], boxes)
