"""Dense 3x3 layers, which a CPU runs near its peak rate, unlike depthwise ones."""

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
