"""Dense 3x3 layers, which a CPU runs near its peak rate, unlike depthwise ones."""

import torch
from torch import Tensor, nn


def conv_norm(channels: int, out: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(channels, out, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*conv_norm(channels, channels), *conv_norm(channels, channels)[:2])

    def forward(self, x: Tensor) -> Tensor:
        return (self.layers(x) + x).relu()


class Context(nn.Module):
    """Adds a position embedding and the map's mean, which stand in for a wide receptive field."""

    def __init__(self, channels: int, rows: int, columns: int) -> None:
        super().__init__()
        self.position = nn.Parameter(torch.zeros(1, channels, rows, columns))
        self.whole = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.position.to(x.dtype) + self.whole(x.mean((2, 3), keepdim=True))
