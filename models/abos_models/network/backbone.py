"""A bottleneck ResNet (He et al. 2016) whose tensors carry the names that torchvision and timm give them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

EXPANSION = 4


def _normalised(conv: nn.Conv2d, norm: nn.BatchNorm2d, x: Tensor) -> Tensor:
    """Convolve and normalise. A frozen pair runs as one convolution, which spares a pass over the activations."""
    if norm.training or conv.weight.requires_grad:
        return norm(conv(x))
    assert norm.running_var is not None and norm.running_mean is not None
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    bias = norm.bias - norm.running_mean * scale
    return F.conv2d(x, conv.weight * scale[:, None, None, None], bias, conv.stride, conv.padding)


class Bottleneck(nn.Module):
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        out = width * EXPANSION
        self.conv1 = nn.Conv2d(channels, width, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, stride, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3 = nn.Conv2d(width, out, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(out)
        self.downsample: nn.Module = nn.Identity()
        if stride != 1 or channels != out:
            self.downsample = nn.Sequential(nn.Conv2d(channels, out, 1, stride, bias=False), nn.BatchNorm2d(out))

    def forward(self, x: Tensor) -> Tensor:
        y = _normalised(self.conv1, self.bn1, x).relu_()
        y = _normalised(self.conv2, self.bn2, y).relu_()
        return _normalised(self.conv3, self.bn3, y).add_(self.downsample(x)).relu_()


class ResNet(nn.Module):
    """Returns C1-C4, at strides 4, 8, 16 and 32."""

    def __init__(self, blocks: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.channels = [width * 2**stage * EXPANSION for stage in range(len(blocks))]
        for stage, (count, channels, out) in enumerate(
            zip(blocks, [width, *self.channels], self.channels, strict=False)
        ):
            first = Bottleneck(channels, out // EXPANSION, stride=2 if stage else 1)
            rest = (Bottleneck(out, out // EXPANSION, stride=1) for _ in range(count - 1))
            self.add_module(f"layer{stage + 1}", nn.Sequential(first, *rest))

    def stages(self) -> list[nn.Module]:
        return [self.get_submodule(f"layer{stage + 1}") for stage in range(len(self.channels))]

    def freeze(self, stages: int) -> None:
        """Fix the stem and the first `stages` stages, and release the rest. 0 releases everything."""
        self.requires_grad_(True)
        for module in [self.conv1, self.bn1, *self.stages()[:stages]] if stages else []:
            module.requires_grad_(False)

    def forward(self, x: Tensor, depth: int = 4) -> list[Tensor]:
        x = F.max_pool2d(_normalised(self.conv1, self.bn1, x).relu_(), 3, 2, 1)
        maps = []
        for stage in self.stages()[:depth]:
            x = stage(x)
            maps.append(x)
        return maps
