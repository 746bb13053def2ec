"""OSNet, the omni-scale network (Zhou et al. 2019), laid out as Intel's `person-reidentification-retail-0277`.

Its batch norms are folded into the convolutions. We add a visibility mask, `visible`, from 0 where the person is
occluded to 1. Occluded pixels are left out of the instance norms, and occluded cells of the last map out of the
embedding.

Axes: N crops, C channels, H x W pixels, h x w cells of the last map, D embedding size.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.settings import NetworkSettings

CELL = 16  # pixels
STREAMS = 4  # of a block. The first has one 3x3 layer, and each next one more
GROUPS = 16


class _MaskedInstanceNorm(nn.Module):
    """Instance normalisation over the visible pixels. Occluded pixels are set to the mean."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels, 1, 1)), nn.Parameter(torch.zeros(channels, 1, 1))

    def forward(self, x: Tensor, visible: Tensor | None) -> Tensor:
        if visible is None:  # the same as with all visible, but far quicker
            return F.group_norm(x, len(self.weight), self.weight.flatten(), self.bias.flatten())
        weights = visible / visible.mean((2, 3), keepdim=True)
        x = x - (x * weights).mean((2, 3), keepdim=True)
        return x * visible * (self.weight * ((x * x * weights).mean((2, 3), keepdim=True) + 1e-5).rsqrt()) + self.bias


class _GroupGate(nn.Module):
    """Light channel transformation (Ruan et al. 2020), on channels' means [N, C, 1, 1]."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.group_weight, self.group_bias = nn.Parameter(torch.ones(GROUPS, 1)), nn.Parameter(torch.zeros(GROUPS, 1))
        self.weight, self.bias = nn.Parameter(torch.ones(channels, 1, 1)), nn.Parameter(torch.zeros(channels, 1, 1))

    def forward(self, means: Tensor) -> Tensor:
        channels = len(self.weight)
        groups = F.layer_norm(means.float().reshape(-1, GROUPS, channels // GROUPS), [channels // GROUPS])
        return (groups * self.group_weight + self.group_bias).reshape(-1, channels, 1, 1) * self.weight + self.bias


def _lite(channels: int) -> nn.Sequential:
    depthwise = nn.Conv2d(channels, channels, 3, padding=1, groups=channels)
    return nn.Sequential(nn.Conv2d(channels, channels, 1, bias=False), depthwise, nn.ReLU(inplace=True))


class Block(nn.Module):
    """Streams with growing receptive fields, weighted per channel by a shared gate, and summed."""

    def __init__(self, channels: int, out: int) -> None:
        super().__init__()
        inner = out // 4
        self.reduce = nn.Conv2d(channels, inner, 1)
        self.streams = nn.ModuleList(nn.Sequential(*(_lite(inner) for _ in range(n + 1))) for n in range(STREAMS))
        squeezed = max(1, inner // GROUPS)
        self.gate = (
            _GroupGate(inner)
            if channels == out
            else nn.Sequential(nn.Conv2d(inner, squeezed, 1), nn.ReLU(), nn.Conv2d(squeezed, inner, 1))
        )
        self.expand = nn.Conv2d(inner, out, 1)
        self.shortcut = nn.Identity() if channels == out else nn.Conv2d(channels, out, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(self.reduce(x), self.shortcut(x))

    def join(self, reduced: Tensor, shortcut: Tensor) -> Tensor:
        """The block after its two linear layers."""
        reduced = reduced.relu_()
        streams = (stream(reduced) for stream in self.streams)
        first, *rest = (y * self.gate(y.mean((2, 3), keepdim=True)).sigmoid().to(y.dtype) for y in streams)
        return self.expand(sum(rest, first)).add_(shortcut).relu_()


def omniscale_stage(channels: int, out: int) -> nn.Sequential:
    return nn.Sequential(Block(channels, out), Block(out, out), nn.Conv2d(out, out, 1), nn.ReLU(inplace=True))


def pooled(cells: Tensor, weight: Tensor, bias: Tensor, project: nn.Linear) -> Tensor:
    """Pool a feature map with a weight for each element, and project it to [N, D] unit vectors."""
    with torch.autocast(cells.device.type, enabled=False):
        return F.normalize(project((cells.float() * weight).sum((2, 3)) + bias))


class OmniScale(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        stem, *_, last = widths = settings.embedder_widths
        self.input_norm = _MaskedInstanceNorm(3)
        self.stem = nn.Conv2d(3, stem, 7, 2, 3, bias=False)
        self.stem_norm = _MaskedInstanceNorm(stem)
        self.stages = nn.ModuleList(omniscale_stage(given, out) for given, out in pairwise(widths))
        rows, columns = (side // CELL for side in settings.close_up)
        self.cell_weight = nn.Parameter(torch.full((last, rows, columns), 1 / (rows * columns)))
        self.cell_bias = nn.Parameter(torch.zeros(last))
        self.project = nn.Linear(last, settings.embedding_size)

    def freeze(self, stages: int) -> None:
        """Freeze the first `stages` stages. The stem counts as the first."""
        self.requires_grad_(True)
        for part in [self.input_norm, self.stem, self.stem_norm, self.stages[: stages - 1]] if stages else []:
            part.requires_grad_(False)

    def front(self, x: Tensor, visible: Tensor | None = None) -> Tensor:
        """The last stage's input [N, C, h, w], from normalised crops [N, 3, H, W] and `visible` [N, 1, H, W]."""
        x = self.stem_norm(
            self.stem(self.input_norm(x, visible)), None if visible is None else F.avg_pool2d(visible, 2)
        )
        x = F.max_pool2d(x, 3, 2, 1).relu_()
        for stage in self.stages[:-1]:
            x = F.avg_pool2d(stage(x), 2)
        return x

    def regions(self, x: Tensor, visible: Tensor) -> Tensor:
        """[N, D, h / 2, w / 2]: the feature map in the embedding's space. Its mean is the embedding."""
        cells = self.stages[-1](self.front(x, visible)).float() * F.avg_pool2d(visible, CELL)
        with torch.autocast(x.device.type, enabled=False):
            cells = F.avg_pool2d(cells * self.cell_weight, 2) * self.cell_weight[0].numel()
            regions = self.project(cells.permute(0, 2, 3, 1) + self.cell_bias).permute(0, 3, 1, 2)
            return regions / regions.mean((2, 3), keepdim=True).norm(dim=1, keepdim=True).clamp(min=1e-6)

    def pool(self, cells: Tensor) -> Tensor:
        """[N, D] unit vectors, from the last stage's output."""
        return pooled(cells, self.cell_weight, self.cell_bias, self.project)

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        return self.pool(self.stages[-1](self.front(x, visible)) * F.avg_pool2d(visible, CELL))
