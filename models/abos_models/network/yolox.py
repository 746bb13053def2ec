"""YOLOX-nano (Ge et al. 2021), with its batch norms folded into the convolutions, and a head that also reads P1.

Layers are declared in the order in which they run, which is the order of the published graph's weights.

Axes: N pictures, R points of all three levels, K classes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.network.head import grid_points

STRIDES = 8, 16, 32
# COCO's numbers for the classes that are kept: a person, six kinds of vehicle, and three kinds of screen.
CLASSES = 0, 1, 2, 3, 5, 6, 7, 62, 63, 67
VEHICLES, SCREENS = slice(1, 7), slice(7, 10)
WIDTH = 64  # of the head


class Outputs(NamedTuple):
    points: Tensor  # [R, 2] x, y in input pixels
    objectness: Tensor  # [N, R] logits
    classes: Tensor  # [N, R, K] logits
    boxes: Tensor  # [N, R, 4] x1, y1, x2, y2 in input pixels

    @property
    def scores(self) -> Tensor:
        """[N, R, K]."""
        return self.objectness.sigmoid()[..., None] * self.classes.sigmoid()


def _conv(channels: int, out: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(channels, out, 1), nn.SiLU())


def _separable(channels: int, out: int, stride: int = 1) -> nn.Sequential:
    depthwise = nn.Conv2d(channels, channels, 3, stride, 1, groups=channels)
    return nn.Sequential(depthwise, nn.SiLU(), *_conv(channels, out))


class _CrossStage(nn.Module):
    """A cross-stage partial (CSP) layer: half of the channels go through the blocks, and half around them."""

    def __init__(self, channels: int, out: int, blocks: int = 1, residual: bool = False) -> None:
        super().__init__()
        half, self.residual = out // 2, residual
        self.through, self.around = _conv(channels, half), _conv(channels, half)
        self.blocks = nn.ModuleList(nn.Sequential(*_conv(half, half), *_separable(half, half)) for _ in range(blocks))
        self.join = _conv(out, out)

    def forward(self, x: Tensor) -> Tensor:
        y = self.through(x)
        for block in self.blocks:
            y = block(y) + y if self.residual else block(y)
        return self.join(torch.cat([y, self.around(x)], 1))


class _SpatialPyramidPooling(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce, self.join = _conv(channels, channels // 2), _conv(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.reduce(x)]
        for _ in range(3):  # windows of 5, 9 and 13
            maps.append(F.max_pool2d(maps[-1], 5, 1, 2))
        return self.join(torch.cat(maps, 1))


class CspDarknet(nn.Module):
    """From RGB on a scale of 0-255 to C1-C4, at strides 4, 8, 16 and 32."""

    def __init__(self) -> None:
        super().__init__()
        self.channels = [32, 64, 128, 256]
        # YOLOX regroups 2x2 pixels into channels and convolves those 3x3. One 6x6 convolution computes the same.
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 6, 2, 2), nn.SiLU())
        self.stages = nn.ModuleList(
            nn.Sequential(_separable(width // 2, width, 2), _CrossStage(width, width, blocks, residual=True))
            for width, blocks in zip(self.channels, (1, 3, 3), strict=False)
        )
        self.stages.append(nn.Sequential(_separable(128, 256, 2), _SpatialPyramidPooling(256), _CrossStage(256, 256)))

    def freeze(self, stages: int) -> None:
        self.requires_grad_(True)
        for part in [self.stem, self.stages[:stages]] if stages else []:
            part.requires_grad_(False)

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = [self.stem(x)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class PathAggregation(nn.Module):
    """The neck: C2-C4 are mixed from the top down, and then from the bottom up."""

    def __init__(self) -> None:
        super().__init__()
        self.narrow32, self.down16 = _conv(256, 128), _CrossStage(256, 128)
        self.narrow16, self.down8 = _conv(128, 64), _CrossStage(128, 64)
        self.halve8, self.up16 = _separable(64, 64, 2), _CrossStage(128, 128)
        self.halve16, self.up32 = _separable(128, 128, 2), _CrossStage(256, 256)

    def forward(self, c2: Tensor, c3: Tensor, c4: Tensor) -> list[Tensor]:
        top = self.narrow32(c4)
        between = self.narrow16(self.down16(torch.cat([F.interpolate(top, scale_factor=2.0), c3], 1)))
        fine = self.down8(torch.cat([F.interpolate(between, scale_factor=2.0), c2], 1))
        middle = self.up16(torch.cat([self.halve8(fine), between], 1))
        return [fine, middle, self.up32(torch.cat([self.halve16(middle), top], 1))]


class _Level(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(channels, WIDTH, 1)
        self.classes = nn.Sequential(*_separable(WIDTH, WIDTH), *_separable(WIDTH, WIDTH))
        self.classes.append(nn.Conv2d(WIDTH, len(CLASSES), 1))
        self.tower = nn.Sequential(*_separable(WIDTH, WIDTH), *_separable(WIDTH, WIDTH))
        self.box, self.objectness = nn.Conv2d(WIDTH, 4, 1), nn.Conv2d(WIDTH, 1, 1)

    def forward(self, x: Tensor, added: Tensor) -> Tensor:
        x = F.silu(self.stem(x) + added)
        y = self.tower(x)
        return torch.cat([self.box(y), self.objectness(y), self.classes(x)], 1).flatten(2)


class DecoupledHead(nn.Module):
    """The anchor-free head. P1's contribution starts at zero, so the pretrained weights' outputs are unchanged."""

    def __init__(self, p1_channels: int) -> None:
        super().__init__()
        self.neck = PathAggregation()
        self.levels = nn.ModuleList(_Level(channels) for channels in (64, 128, 256))
        self.from_p1 = nn.ModuleList(nn.Conv2d(p1_channels, WIDTH, 1, bias=False) for _ in STRIDES)
        for parameter in self.from_p1.parameters():
            nn.init.zeros_(parameter)

    def forward(self, stages: list[Tensor], p1: Tensor) -> Outputs:
        maps, raw = self.neck(*stages[1:]), list[Tensor]()
        for level, from_p1, x in zip(self.levels, self.from_p1, maps, strict=True):
            p1 = F.avg_pool2d(p1, 2) if raw else p1
            raw.append(level(x, from_p1(p1)))
        grids = [grid_points(x.shape[2], x.shape[3], x.device, s) for x, s in zip(maps, STRIDES, strict=True)]
        strides = torch.cat([torch.full_like(grid, s) for grid, s in zip(grids, STRIDES, strict=True)])
        points, y = torch.cat(grids), torch.cat(raw, 2).float().transpose(1, 2)  # [N, R, 5 + K]
        centres, halves = points + (y[..., :2] - 0.5) * strides, y[..., 2:4].clamp(max=8).exp() * (strides / 2)
        return Outputs(points, y[..., 4], y[..., 5:], torch.cat([centres - halves, centres + halves], -1))
