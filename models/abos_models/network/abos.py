"""ABOS: one network that finds people and embeds them.

Axes: N pictures, H x W pixels (multiples of 32), R points of P1, D embedding size.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.memory.reranker import Reranker
from abos_models.network.backbone import ResNet
from abos_models.network.branch import Branch
from abos_models.network.head import Head, Predictions
from abos_models.network.pooling import StripePooling
from abos_models.network.pyramid import Pyramid
from abos_models.settings import NetworkSettings


class Abos(nn.Module):
    """Every method takes pictures as [N, H, W, 3] RGB on a scale of 0-255."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = ResNet(settings.blocks, settings.width)
        self.pyramid = Pyramid(settings, self.backbone.channels)
        self.head = Head(settings)
        if settings.embedding == "close-up":
            self.pooling = StripePooling(settings.p1_channels, settings.stripes, settings.embedding_size)
        if settings.branch_blocks:
            self.branch = Branch(settings, self.backbone.channels)
            self.blend = nn.Linear(2 * settings.embedding_size, settings.embedding_size, bias=False)
            nn.init.eye_(self.blend.weight)  # until it is fitted, the embedding is P1's alone
        if settings.reranker:
            self.reranker = Reranker(settings.reranker)

    def stages(self, pictures: Tensor, depth: int = 4) -> list[Tensor]:
        """C1-C4, or the first `depth` of them."""
        x = pictures.permute(0, 3, 1, 2).float()
        mean, std = (x.new_tensor(values).view(3, 1, 1) for values in (self.settings.mean, self.settings.std))
        return self.backbone((x - mean) / std, depth)

    def detect(self, scenes: Tensor) -> tuple[Predictions, Tensor]:
        """What each point predicts, and P1."""
        p1 = self.pyramid(self.stages(scenes), close_up=False)
        return self.head(p1), p1

    def embed_close_ups(self, close_ups: Tensor) -> Tensor:
        """The close-up pass: [N, D] unit vectors."""
        return self.answer_close_ups(self.stages(close_ups))

    def answer_scenes(self, stages: list[Tensor]) -> tuple[Tensor, ...]:
        """For each scene, what `encoder.Runtime.scene` describes."""
        p1 = self.pyramid(stages, close_up=False)
        predicted = self.head(p1)
        found = (predicted.person.sigmoid() * predicted.centreness.sigmoid()).sqrt(), predicted.boxes
        return found if self.settings.embedding == "close-up" else (*found, embed_points(p1))

    def answer_close_ups(self, stages: list[Tensor]) -> Tensor:
        """The close-up pass after the backbone."""
        parts = self.close_up_parts(stages)
        return F.normalize(self.blend(parts).float()) if self.settings.branch_blocks else parts

    def close_up_parts(self, stages: list[Tensor]) -> Tensor:
        """P1's embedding, followed by the branch's if there is one."""
        pooled = self.pooling(self.pyramid(stages, close_up=True))
        return torch.cat([pooled, self.branch(*stages[:2])], 1) if self.settings.branch_blocks else pooled


def embed_points(p1: Tensor) -> Tensor:
    """The single pass: [N, R, D] unit vectors, read from P1 with no branch of their own.

    Each picture's mean is taken off first, as AlignPS does, or all its points would look alike.
    """
    points = p1.float().flatten(2).transpose(1, 2)
    return F.normalize(points - points.mean(1, keepdim=True), dim=-1)
