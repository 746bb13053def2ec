"""The crop embedding of a network without an embedder: P1 of the crop, pooled in horizontal stripes.

Axes: N crops, C channels, S stripes, H rows, W columns.
"""

from torch import Tensor, nn
from torch.nn import functional as F


class StripePooling(nn.Module):
    def __init__(self, channels: int, stripes: int, size: int) -> None:
        super().__init__()
        self.stripes = stripes
        self.relevance = nn.Conv2d(channels, 1, 1)  # attention, which learns to ignore the background and other people
        self.norm = nn.BatchNorm1d(channels * stripes)
        self.project = nn.Linear(channels * stripes, size, bias=False)
        self.spread = nn.BatchNorm1d(size, affine=False)

    def forward(self, p1: Tensor) -> Tensor:
        _, channels, rows, columns = p1.shape
        cells = rows * columns // self.stripes
        weights = self.relevance(p1).reshape(-1, 1, self.stripes, cells).softmax(-1)
        pooled = (p1.reshape(-1, channels, self.stripes, cells) * weights).sum(-1)  # [N, C, S]
        return F.normalize(self.spread(self.project(self.norm(pooled.flatten(1)))).float())
