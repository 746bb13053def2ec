"""The body sampler: a single-pass embedding, sampled from the scene's feature maps inside each detected box.

A detector's features learn to ignore clothing, so the sampler has its own shallow map, computed from the pixels.
Offsets predicted from P1 move the sampling points onto the body, as in the paper's deformable convolutions.

Axes: N pictures, M people in each, C channels, h x w sampling points, D embedding size.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.network.layers import Residual, conv_norm
from abos_models.settings import STRIDE, NetworkSettings

POINTS = 16, 8  # rows and columns
COLOURS, CELL = 16, 4  # the channels of its own map, and that map's stride
MAX_OFFSET = 0.25  # the largest offset of a point, as a share of the box's sides


class BodySampler(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.colours = nn.Conv2d(3, COLOURS, CELL, CELL)
        self.offsets = nn.Conv2d(settings.p1_channels, 2, 3, padding=1) if settings.sampling_offsets else None
        for parameter in self.offsets.parameters() if self.offsets else ():
            nn.init.zeros_(parameter)
        self.layers = nn.Sequential(
            *conv_norm(2 * COLOURS + settings.p1_channels, 48, 1),
            *conv_norm(48, 48),
            *conv_norm(48, 96, stride=2),
            Residual(96),
            *conv_norm(96, 64, 1),
            nn.Flatten(),
            nn.Linear(16 * POINTS[0] * POINTS[1], settings.embedding_size // 2, bias=False),
            nn.Linear(settings.embedding_size // 2, settings.embedding_size),
        )

    def forward(self, colours: Tensor, p1: Tensor, boxes: Tensor) -> Tensor:
        """[N * M, D] unit vectors, for `boxes` [N, M, 4] in the scene's pixels."""
        count, (h, w) = boxes.shape[0], POINTS
        rows, columns = ((torch.arange(side, device=boxes.device) + 0.5) / side for side in POINTS)
        shares = torch.stack(torch.broadcast_tensors(columns, rows[:, None]), -1)  # [h, w, 2]
        x1, y1, x2, y2 = boxes.reshape(-1, 1, 1, 4).unbind(-1)
        width, height = p1.shape[3] * STRIDE, p1.shape[2] * STRIDE
        corners = torch.stack([x1 / width, y1 / height], -1)
        sides = torch.stack([(x2 - x1) / width, (y2 - y1) / height], -1)

        def sampled(maps: Tensor, at: Tensor) -> Tensor:
            grid = (2 * (corners + sides * at) - 1).reshape(count, -1, w, 2)
            values = F.grid_sample(maps.float(), grid, align_corners=False)  # [N, C, M * h, w]
            return values.unflatten(2, (-1, h)).transpose(1, 2).flatten(0, 1)

        body = sampled(p1, shares)
        moved = shares + MAX_OFFSET * self.offsets(body).float().tanh().permute(0, 2, 3, 1) if self.offsets else shares
        clothes = sampled(colours, moved)
        # The instance-normalised copy is robust to the lighting of different cameras.
        return F.normalize(self.layers(torch.cat([clothes, F.instance_norm(clothes), body], 1)).float())
