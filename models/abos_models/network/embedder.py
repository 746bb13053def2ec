"""The full crop embedder. A small network estimates occlusion and truncation, and OSNet embeds the visible part.

Axes: N crops, H x W pixels, D embedding size.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.network.layers import conv_norm
from abos_models.network.light import MobileNet
from abos_models.network.omniscale import OmniScale
from abos_models.settings import MAX_TRUNCATION, NetworkSettings

WIDTH = 32
MIN_TRUNCATION = 0.15  # a smaller truncation is ignored; from twice this, the crop is fully realigned


class Visibility(NamedTuple):
    seen: Tensor  # [N, 1, H / 8, W / 8] logits that the person is not occluded here
    cut: Tensor  # [N] the share of their height that lies below the crop


class VisibilityNet(nn.Module):
    """Predicts a visibility mask and the truncation, at half resolution. Untrained, it predicts all visible."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.backbone = MobileNet(stages=3)
        c1, c2, c3 = self.backbone.channels
        self.coarse, self.middle, self.fine = (conv_norm(x, WIDTH) for x in (c3, WIDTH + c2, WIDTH + c1))
        self.last = conv_norm(3 * WIDTH, WIDTH, 1)
        self.seen = nn.Conv2d(WIDTH, 1, 3, padding=1)
        self.cut = nn.Linear(c3 * rows // 32, 1)
        for parameter in *self.seen.parameters(), *self.cut.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Visibility:
        c1, c2, c3 = self.backbone(F.avg_pool2d(x, 2))
        y = self.middle(torch.cat([F.interpolate(self.coarse(c3), scale_factor=2.0), c2], 1))
        y = self.fine(torch.cat([F.interpolate(y, scale_factor=2.0), c1], 1))
        # Occluders are seldom small, so each cell also gets the mean of its row and of its column.
        y = self.last(torch.cat([y, *(y.mean(axis, keepdim=True).expand_as(y) for axis in (2, 3))], 1))
        return Visibility(self.seen(y).float() + 2, self.cut(c3.mean(3).flatten(1)).float()[:, 0] / 128)


def align_truncated(x: Tensor, cut: Tensor) -> Tensor:
    """Shrink truncated crops [N, C, H, W] upward, so that body parts lie where a whole crop has them. Pads with 0."""
    rows, columns = ((torch.arange(side, device=x.device) + 0.5) / side for side in x.shape[2:])
    grid = torch.broadcast_tensors(columns, rows[:, None] / (1 - cut[:, None, None]))
    return F.grid_sample(x, 2 * torch.stack(grid, -1) - 1, align_corners=False)


class Embedder(nn.Module):
    """Its methods take normalised crops [N, 3, H, W]."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.visibility = VisibilityNet(settings.close_up[0])
        self.omniscale = OmniScale(settings)

    def _aligned(self, x: Tensor, visibility: Visibility) -> tuple[Tensor, Tensor]:
        with torch.autocast(x.device.type, enabled=False):
            seen = (1.5 * visibility.seen.detach().sigmoid() - 0.25).clamp(0.01, 1.0)
            seen = F.interpolate(seen / seen.amax((2, 3), keepdim=True), scale_factor=8.0, mode="bilinear")
            cut = visibility.cut.detach().clamp(0.0, MAX_TRUNCATION)
            aligned = align_truncated(torch.cat([x, seen], 1), cut * (cut / MIN_TRUNCATION - 1).clamp(0.0, 1.0))
        return aligned[:, :3].contiguous(memory_format=torch.channels_last), aligned[:, 3:]

    def describe(self, x: Tensor, visibility: Visibility) -> Tensor:
        """[N, D] unit vectors."""
        return self.omniscale(*self._aligned(x, visibility))

    def regions(self, x: Tensor) -> Tensor:
        return self.omniscale.regions(*self._aligned(x, self.visibility(x)))

    def forward(self, x: Tensor) -> Tensor:
        return self.describe(x, self.visibility(x))
