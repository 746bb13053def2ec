"""Deformable convolution (Dai et al. 2017) on `grid_sample`, which needs no compiled operator and exports to ONNX.

Axes: N pictures, C channels, H x W of the input, h x w of the output.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def deform_conv3x3(x: Tensor, offsets: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    """A 3x3 convolution, padded by 1, whose taps are moved by `offsets`.

    `offsets` is [N, 18, h, w]: (dy, dx) in input pixels for each tap in reading order, as torchvision lays them out.
    """
    n, _, height, width = x.shape
    out, channels = map(int, weight.shape[:2])  # as plain numbers, so that an ONNX graph knows them
    h, w = offsets.shape[2:]
    dy, dx = offsets.float().reshape(n, 9, 2, h, w).unbind(2)  # [N, 9, h, w]
    taps = torch.arange(9, device=x.device)[:, None, None]
    rows = torch.arange(h, device=x.device)[:, None] * stride + taps // 3 - 1 + dy
    columns = torch.arange(w, device=x.device) * stride + taps % 3 - 1 + dx
    grid = torch.stack([(2 * columns + 1) / width - 1, (2 * rows + 1) / height - 1], -1)
    samples = F.grid_sample(x, grid.reshape(n, 9 * h, w, 2), align_corners=False)  # [N, C, 9h, w]
    return F.conv2d(samples.reshape(n, channels * 9, h, w), weight.reshape(out, channels * 9, 1, 1), bias)


class DeformableConv(nn.Conv2d):
    """Its offsets start at zero, so it can be initialised with a plain convolution's weights."""

    def __init__(self, channels: int, out: int, stride: int, bias: bool) -> None:
        super().__init__(channels, out, 3, stride, 1, bias=bias)
        self.offsets = nn.Conv2d(channels, 18, 3, stride, 1)
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    def forward(self, input: Tensor) -> Tensor:
        return deform_conv3x3(input, self.offsets(input), self.weight, self.bias, self.stride[0])
