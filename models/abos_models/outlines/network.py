"""The outline network: a U-Net on MobileNetV3's first three stages."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import Conv2dNormActivation

from abos_models.network.light import MobileNet
from abos_models.outlines.segmenter import HEIGHT, WIDTH

MEAN, DEVIATION = 114.0, 58.0  # ImageNet's, averaged over the channels
DEEP, MIDDLE, FINE = 48, 32, 16  # the decoder's channels at strides 16, 8 and 4


def _doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode="bilinear")


class OutlineNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = MobileNet(stages=3)
        fine, middle, deep = self.backbone.channels
        self.reduce = Conv2dNormActivation(deep, DEEP, 1)
        # Who is meant depends on where they are in the crop, which convolutions alone cannot tell.
        self.position = nn.Parameter(torch.randn(DEEP, HEIGHT // 16, WIDTH // 16) * 0.2)
        self.deep = nn.Sequential(Conv2dNormActivation(DEEP, DEEP), Conv2dNormActivation(DEEP, DEEP, dilation=2))
        self.middle = nn.Sequential(Conv2dNormActivation(DEEP + middle, MIDDLE), Conv2dNormActivation(MIDDLE, MIDDLE))
        self.fine = Conv2dNormActivation(MIDDLE + fine, FINE)
        self.classify = nn.Conv2d(FINE, 4 * 4, 3, padding=1)  # four outputs for each of 2x2 sub-pixels

    def forward(self, crops: Tensor) -> Tensor:
        """Logits [N, 4, H / 2, W / 2] for uint8 [N, H, W, 3]: the three classes, and a heat map of heads."""
        fine, middle, deep = self.backbone((crops.permute(0, 3, 1, 2).float() - MEAN) / DEVIATION)
        x = self.reduce(deep) + self.position
        x = self.middle(torch.cat([_doubled(x + self.deep(x)), middle], 1))
        return F.pixel_shuffle(self.classify(self.fine(torch.cat([_doubled(x), fine], 1))), 2)
