"""The two attention modules of the ABOS paper (section 3.2), which follow CBAM (Woo et al. 2018).

Axes: N pictures, C channels, H rows, W columns.
"""

import torch
from torch import Tensor, nn


class ChannelAttention(nn.Module):
    """Eq. 1 and 2: weight each channel, from its average-pooled and max-pooled values."""

    def __init__(self, channels: int, ratio: int) -> None:
        super().__init__()
        hidden = max(1, channels // ratio)
        self.w0 = nn.Linear(channels, hidden, bias=False)
        self.w1 = nn.Linear(hidden, channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.w0(x.mean((2, 3))).relu() + self.w0(x.amax((2, 3))).relu()  # W1 is linear, so add before it
        return x * self.w1(hidden).sigmoid()[:, :, None, None]


class SpatialAttention(nn.Module):
    """Eq. 3 and 4: weight each position, from the average and the maximum of its channels."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        pooled = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)  # [N, 2, H, W]
        return x * self.conv(pooled).sigmoid()
