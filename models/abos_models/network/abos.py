"""The whole network: the ABOS detector, the crop embedders and the re-ranker.

Axes: N pictures, H x W pixels (multiples of 32), R points of P1, D embedding size.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.network.backbone import ResNet
from abos_models.network.branch import Branch
from abos_models.network.embedder import Embedder
from abos_models.network.head import Head, Predictions
from abos_models.network.light import MobileNet, RMNet
from abos_models.network.pooling import StripePooling
from abos_models.network.pyramid import Pyramid
from abos_models.network.quick import QuickEmbedder
from abos_models.network.single_pass import BodySampler
from abos_models.network.yolox import SCREENS, VEHICLES, CspDarknet, DecoupledHead, Outputs
from abos_models.reranker.system import MemoryAttention
from abos_models.settings import NetworkSettings


def _backbone(settings: NetworkSettings) -> ResNet | MobileNet | RMNet | CspDarknet:
    if settings.family == "resnet":
        return ResNet(settings.blocks, settings.width)
    return {"mobilenet": MobileNet, "rmnet": RMNet, "yolox": CspDarknet}[settings.family]()


class Abos(nn.Module):
    """Its methods take pictures as [N, H, W, 3] RGB on a scale of 0-255."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = _backbone(settings)
        self.pyramid = Pyramid(settings, self.backbone.channels)
        self.head = DecoupledHead(settings.p1_channels) if settings.family == "yolox" else Head(settings)
        if settings.samples_bodies:
            self.sampler = BodySampler(settings)
        if settings.cascade:
            self.quick = QuickEmbedder(settings)
        if settings.embedding == "close-up":
            self.pooling = StripePooling(settings.p1_channels, settings.stripes, settings.embedding_size)
        if settings.branch_blocks:
            self.branch = Branch(settings, self.backbone.channels)
            self.blend = nn.Linear(2 * settings.embedding_size, settings.embedding_size, bias=False)
            nn.init.eye_(self.blend.weight)  # until it is fitted, the embedding is P1's alone
        if settings.embedding == "embedder":
            self.embedder = Embedder(settings)
        if settings.reranker:
            self.reranker = MemoryAttention(settings.reranker, settings.embedding_size * settings.reranks_maps)

    def freeze(self, stages: int) -> None:
        """Freeze the first `stages` stages of the backbone and of the embedder, and unfreeze everything else."""
        self.requires_grad_(True)
        self.backbone.freeze(stages)
        if self.settings.embedding == "embedder":
            self.embedder.omniscale.freeze(stages)

    def normalised(self, pictures: Tensor) -> Tensor:
        """The pictures as [N, 3, H, W], normalised by the settings' mean and standard deviation."""
        x = pictures.permute(0, 3, 1, 2).float()
        mean, std = (x.new_tensor(values).view(3, 1, 1) for values in (self.settings.mean, self.settings.std))
        return (x - mean) / std

    def stages_and_p1(self, scenes: Tensor) -> tuple[list[Tensor], Tensor]:
        raw = self.settings.family == "yolox"
        stages = self.backbone(scenes.permute(0, 3, 1, 2).float() if raw else self.normalised(scenes))
        return stages, self.pyramid(stages, crops=False)

    def predict(self, scenes: Tensor) -> tuple[Predictions, Tensor]:
        """With the paper's head: what each point predicts, and P1."""
        _, p1 = self.stages_and_p1(scenes)
        return self.head(p1), p1

    def colours(self, scenes: Tensor) -> Tensor:
        """The shallow colour feature map that the body sampler reads."""
        return self.sampler.colours(scenes.permute(0, 3, 1, 2).float())

    def forward(self, scenes: Tensor) -> tuple[Tensor, ...]:
        """Each point's confidence that it is a person [N, R], and its box [N, R, 4], before suppression.

        The paper's head adds each point's single-pass embedding [N, R, D]. YOLOX's adds its confidence that it is a
        vehicle and a screen [N, R, 2], and then the two maps that `sampler` takes.
        """
        stages, p1 = self.stages_and_p1(scenes)
        if self.settings.family != "yolox":
            predicted = self.head(p1)
            confidences = (predicted.person.sigmoid() * predicted.centreness.sigmoid()).sqrt()
            return confidences, predicted.boxes, embed_points(p1)
        outputs: Outputs = self.head(stages, p1)
        scores = outputs.scores
        objects = torch.stack([scores[..., kinds].amax(-1) for kinds in (VEHICLES, SCREENS)], -1)
        return scores[..., 0], outputs.boxes, objects, self.colours(scenes), p1

    def embed_quickly(self, crops: Tensor) -> Tensor:
        """The quick embedder: [N, D] unit vectors."""
        return self.quick(crops.permute(0, 3, 1, 2).float())

    def embed(self, crops: Tensor) -> Tensor:
        """The full embedding of each crop: [N, D] unit vectors."""
        if self.settings.embedding == "embedder":
            return self.embedder(self.normalised(crops))
        parts = self.crop_parts(crops)
        return F.normalize(self.blend(parts).float()) if self.settings.branch_blocks else parts

    def for_reranker(self, crops: Tensor) -> Tensor:
        """The re-ranker's input: the embedder's feature maps of the crops, or the crops themselves."""
        return self.embedder.regions(self.normalised(crops)) if self.settings.reranks_maps else crops

    def describe(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.reranker.describe(self.for_reranker(crops))

    def crop_parts(self, crops: Tensor) -> Tensor:
        """Without an embedder: P1's embedding, followed by the branch's if there is one."""
        stages = self.backbone(self.normalised(crops))
        pooled = self.pooling(self.pyramid(stages, crops=True))
        return torch.cat([pooled, self.branch(*stages[:2])], 1) if self.settings.branch_blocks else pooled


def embed_points(p1: Tensor) -> Tensor:
    """The single pass: [N, R, D] unit vectors, read from P1 with no branch of their own.

    Each picture's mean is subtracted first, as in AlignPS, or all its points would have similar embeddings.
    """
    points = p1.float().flatten(2).transpose(1, 2)
    return F.normalize(points - points.mean(1, keepdim=True), dim=-1)
