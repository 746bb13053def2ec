"""The light backbones. Each returns C1-C4, at strides 4, 8, 16 and 32."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import mobilenet_v3_large

LEAK = 0.1


class MobileNet(nn.Module):
    """MobileNetV3-Large (Howard et al. 2019), without its last, wide convolution."""

    ENDS = 4, 7, 13, 16  # of the stages, in torchvision's blocks

    def __init__(self, stages: int = 4) -> None:
        super().__init__()
        self.channels = [24, 40, 112, 160][:stages]
        # timm's weights were trained with torch's usual epsilon, and not with torchvision's.
        whole = mobilenet_v3_large(norm_layer=partial(nn.BatchNorm2d, eps=1e-5), num_classes=1)
        self.features = whole.features[: self.ENDS[stages - 1]]

    def freeze(self, stages: int) -> None:
        self.requires_grad_(True)
        self.features[: (0, *self.ENDS)[stages]].requires_grad_(False)

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = []
        for start, end, _ in zip((0, *self.ENDS), self.ENDS, self.channels, strict=False):
            x = self.features[start:end](x)
            maps.append(x)
        return maps


class _Block(nn.Module):
    def __init__(self, channels: int, out: int) -> None:
        super().__init__()
        inner, halves = out // 4, channels != out
        self.shortcut = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(channels, out, 1)) if halves else nn.Identity()
        self.reduce = nn.Conv2d(channels, inner, 1)
        self.depthwise = nn.Conv2d(inner, inner, 3, 2 if halves else 1, 1, groups=inner)
        self.expand = nn.Conv2d(inner, out, 1)

    def forward(self, x: Tensor) -> Tensor:
        y = F.leaky_relu_(self.depthwise(F.leaky_relu_(self.reduce(x), LEAK)), LEAK)
        return F.leaky_relu_(self.expand(y).add_(self.shortcut(x)), LEAK)


class RMNet(nn.Module):
    """The backbone of Intel's pedestrian detector (Izutov 2018), with its norms folded into the convolutions.

    It ends at stride 16, and was trained mostly on standing people. So C4 comes from a MobileNet on the picture at half
    size, whose features also cover animals and furniture.
    """

    BLOCKS = (32, 4), (64, 9), (128, 11), (256, 12)  # each stage's width, and its blocks

    def __init__(self) -> None:
        super().__init__()
        self.scale, self.shift = nn.Parameter(torch.ones(3, 1, 1)), nn.Parameter(torch.zeros(3, 1, 1))
        self.stem = nn.Conv2d(3, 32, 3, 2, 1)
        self.stages = nn.ModuleList(
            nn.Sequential(_Block(max(32, width // 2), width), *(_Block(width, width) for _ in range(count - 1)))
            for width, count in self.BLOCKS
        )
        self.context = MobileNet()
        self.channels = [64, 128, 256, sum(self.context.channels[2:])]

    def freeze(self, stages: int) -> None:
        self.requires_grad_(True)
        early = [self.scale, self.shift, *self.stem.parameters(), *self.stages[: stages + 1].parameters()]
        for parameter in early if stages else []:
            parameter.requires_grad_(False)
        self.context.freeze(min(stages, 2) if stages < 4 else 4)

    def forward(self, x: Tensor) -> list[Tensor]:
        y, maps = self.stem(x * self.scale + self.shift).relu_(), []
        for stage in self.stages:
            y = stage(y)
            maps.append(y)
        fine, coarse = self.context(F.avg_pool2d(x, 2))[2:]
        coarse = F.interpolate(coarse, scale_factor=2.0)[:, :, : fine.shape[2], : fine.shape[3]]
        return [*maps[1:], torch.cat([fine, coarse], 1)]
