"""The convolution, batch-norm and pooling network (section 2.2): from a crop or its map to regional features."""

from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.settings import RerankerSettings


def _layer(channels: int, out: int, kernel: int = 3, stride: int = 1, pooled: bool = True) -> nn.Sequential:
    """Pooling comes before the norm and the activation (Eq. 13), which then have a quarter of the work."""
    convolution = nn.Conv2d(channels, out, kernel, stride, kernel // 2, bias=False)
    pooling = nn.MaxPool2d(2) if pooled else nn.Identity()
    return nn.Sequential(convolution, pooling, nn.BatchNorm2d(out), nn.ReLU(inplace=True))


def first_convolutions(regions: nn.Module) -> list[nn.Conv2d]:
    return [module for module in regions.modules() if isinstance(module, nn.Conv2d)][:2]


class Regions(nn.Module):
    """Regional features from pixels, for a model without an embedder."""

    def __init__(self, settings: RerankerSettings) -> None:
        super().__init__()
        width = settings.width
        # The first two have the shapes of a ResNet's first 7x7 and 3x3 convolutions, so those can stand in for them.
        self.layers = nn.Sequential(
            _layer(3, width, 7, 2),
            _layer(width, width),
            _layer(width, 2 * width),
            _layer(2 * width, settings.size, pooled=False),
        )

    @staticmethod
    def scaled(crops: Tensor) -> Tensor:
        """[N, 3, H, W] around zero, from [N, H, W, 3] RGB on a scale of 0-255."""
        return ((crops.float() - 114) / 58).permute(0, 3, 1, 2)

    def forward(self, crops: Tensor) -> Tensor:
        """[N, H / 16, W / 16, size]."""
        return self.layers(self.scaled(crops)).permute(0, 2, 3, 1)


class MapRegions(nn.Module):
    """Regional features as a residual on the embedder's feature map, which replaces the paper's pretrained CNN."""

    def __init__(self, settings: RerankerSettings, channels: int) -> None:
        super().__init__()
        width, self.gain = settings.width, channels**0.5
        self.layers = nn.Sequential(_layer(channels, width), _layer(width, width, pooled=False))
        self.added = nn.Conv2d(width, settings.size, 1)
        self.kept = nn.Identity() if channels == settings.size else nn.Conv2d(channels, settings.size, 1, bias=False)
        for parameter in self.added.parameters():
            nn.init.zeros_(parameter)

    def scaled(self, maps: Tensor) -> Tensor:
        return maps.float() * self.gain

    def forward(self, maps: Tensor) -> Tensor:
        """[N, h, w, size], from [N, D, h, w]."""
        x = self.scaled(maps)
        return (self.kept(x) + F.interpolate(self.added(self.layers(x)), x.shape[2:])).permute(0, 2, 3, 1)
