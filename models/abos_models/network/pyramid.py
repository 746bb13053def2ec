"""From the backbone's C1-C4 to P1 (section 3.1): fusion in pairs, attention, laterals, aggregation."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.network.attention import ChannelAttention, SpatialAttention
from abos_models.network.deformable import DeformableConv
from abos_models.settings import NetworkSettings


class Projection(nn.Module):
    """A convolution, with batch norm and ReLU if the settings ask for them.

    Scenes are mostly background and crops are mostly person, so each has its own batch norm.
    """

    def __init__(self, settings: NetworkSettings, channels: int, out: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        bias = not settings.pyramid_norm
        self.conv = (
            DeformableConv(channels, out, stride, bias)
            if kernel == 3 and settings.deformable
            else nn.Conv2d(channels, out, kernel, stride, kernel // 2, bias=bias)
        )
        passes = 2 if settings.embedding == "close-up" else 1
        self.norms = nn.ModuleList(nn.BatchNorm2d(out) for _ in range(passes if settings.pyramid_norm else 0))

    def forward(self, x: Tensor, crops: bool) -> Tensor:
        x = self.conv(x)
        return self.norms[crops](x).relu_() if self.norms else x


class Pyramid(nn.Module):
    def __init__(self, settings: NetworkSettings, channels: list[int]) -> None:
        super().__init__()
        self.fusion = settings.fusion
        self.narrow = nn.ModuleDict(
            {str(i): Projection(settings, channels[i], out, 1) for i, out in enumerate(settings.narrow) if out}
        )
        channels = [out or given for out, given in zip(settings.narrow, channels, strict=True)]
        fused = [a + b for a, b in pairwise(channels)] if settings.fusion else channels[1:]
        self.spatial = SpatialAttention() if settings.spatial_attention else nn.Identity()
        self.channel = (
            ChannelAttention(fused[2], settings.attention_ratio) if settings.channel_attention else nn.Identity()
        )
        # A fused map has the finer of its two strides. The laterals halve it, which puts P1 at stride 8.
        self.laterals = nn.ModuleList(
            Projection(settings, given, out, 3, stride=2 if settings.fusion else 1)
            for given, out in zip(fused, settings.laterals, strict=True)
        )
        self.join = Projection(settings, sum(settings.laterals), settings.p1_channels, settings.p1_kernel)

    def forward(self, maps: list[Tensor], crops: bool) -> Tensor:
        maps = [self.narrow[str(i)](x, crops) if str(i) in self.narrow else x for i, x in enumerate(maps)]
        if self.fusion:
            f1, f2, f3 = (torch.cat([a, F.interpolate(b, scale_factor=2.0)], 1) for a, b in pairwise(maps))
        else:
            f1, f2, f3 = maps[1:]
        attended = self.spatial(f1), f2, self.channel(f3)
        fine, middle, coarse = (lateral(x, crops) for lateral, x in zip(self.laterals, attended, strict=True))
        middle = F.interpolate(middle, scale_factor=2.0, mode="bilinear")
        coarse = F.interpolate(coarse, scale_factor=4.0, mode="bilinear")
        return self.join(torch.cat([fine, middle, coarse], 1), crops)
