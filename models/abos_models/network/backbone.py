"""The paper's backbone: a ResNet (He et al. 2016) of torchvision's blocks and names, at any depth and width."""

from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.resnet import Bottleneck, conv1x1


def stage(channels: int, out: int, blocks: int, stride: int) -> nn.Sequential:
    width = out // Bottleneck.expansion
    shortcut = nn.Sequential(conv1x1(channels, out, stride), nn.BatchNorm2d(out))
    rest = (Bottleneck(out, width) for _ in range(blocks - 1))
    return nn.Sequential(Bottleneck(channels, width, stride, shortcut), *rest)


class ResNet(nn.Module):
    """Returns C1-C4, at strides 4, 8, 16 and 32."""

    def __init__(self, blocks: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.channels = [width * 2**number * Bottleneck.expansion for number in range(len(blocks))]
        for number, sizes in enumerate(zip([width, *self.channels], self.channels, blocks, (1, 2, 2, 2), strict=False)):
            self.add_module(f"layer{number + 1}", stage(*sizes))

    def stages(self) -> list[nn.Module]:
        return [self.get_submodule(f"layer{number + 1}") for number in range(len(self.channels))]

    def freeze(self, stages: int) -> None:
        """Freeze the stem and the first `stages` stages, and unfreeze the rest. 0 freezes nothing."""
        self.requires_grad_(True)
        for module in [self.conv1, self.bn1, *self.stages()[:stages]] if stages else []:
            module.requires_grad_(False)

    def forward(self, x: Tensor, depth: int = 4) -> list[Tensor]:
        x = F.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        maps = []
        for layer in self.stages()[:depth]:
            x = layer(x)
            maps.append(x)
        return maps
