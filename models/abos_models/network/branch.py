"""A re-identification branch: a separate third stage for embedding crops.

A detector's late stages learn to ignore what tells people apart, such as colour. This branch leaves the backbone after
its second stage, so it can learn appearance quickly, at no cost to detection.
"""

from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.network.backbone import ResNet, stage
from abos_models.network.pooling import StripePooling
from abos_models.settings import NetworkSettings


class Branch(nn.Module):
    def __init__(self, settings: NetworkSettings, channels: list[int]) -> None:
        super().__init__()
        c1, c2, c3, _ = channels
        self.detail = nn.Conv2d(c1, c2, 1, bias=False)
        nn.init.zeros_(self.detail.weight)
        self.stage = stage(c2, c3, settings.branch_blocks, stride=2)
        width = settings.p1_channels
        self.narrow = nn.Sequential(nn.Conv2d(c3, width, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU(inplace=True))
        self.pooling = StripePooling(width, settings.stripes, settings.embedding_size)

    def copy_stage(self, backbone: ResNet) -> None:
        """Initialise from the first blocks of the backbone's third stage."""
        own = self.stage.state_dict()
        self.stage.load_state_dict({name: x for name, x in backbone.stages()[2].state_dict().items() if name in own})

    def forward(self, c1: Tensor, c2: Tensor) -> Tensor:
        """[N, D] unit vectors."""
        return self.pooling(self.narrow(self.stage(c2 + self.detail(F.avg_pool2d(c1, 2)))))
