"""The cascade's quick embedder: a few plain layers on a small crop, and then the full embedder's last stage.

The plain layers are distilled from the stages that they replace. So the two embedders share one embedding space, and
their outputs can be compared by cosine.

Axes: N crops, D embedding size.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.network.layers import Residual, conv_norm
from abos_models.network.omniscale import CELL, Block, OmniScale, omniscale_stage, pooled
from abos_models.settings import NetworkSettings

STEM = 24
STAGES = (48, 1), (96, 2)  # each one's width, and its residual blocks


class QuickEmbedder(nn.Module):
    """It takes crops [N, 3, H, W] that are half as tall and wide as the full embedder's."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        *_, given, last = settings.embedder_widths
        # The two instance norms remove a camera's lighting and colour cast, as in the full embedder.
        layers = [nn.InstanceNorm2d(3), nn.Conv2d(3, STEM, 4, 2, 1, bias=False), nn.InstanceNorm2d(STEM, affine=True)]
        layers.append(nn.ReLU())
        channels = STEM
        for width, blocks in STAGES:
            layers += [*conv_norm(channels, width, stride=2), *(Residual(width) for _ in range(blocks))]
            channels = width
        self.layers = nn.Sequential(*layers)
        rows, columns = (side // CELL for side in settings.close_up)
        # A position embedding and global context stand in for the wide receptive field of the replaced stages.
        self.position = nn.Parameter(torch.zeros(1, channels, rows, columns))
        self.context = nn.Conv2d(channels, channels, 1)
        self.mix = nn.Sequential(*conv_norm(channels, 2 * channels, 1), nn.Conv2d(2 * channels, given, 1))
        self.register_buffer("level", torch.ones(1, given, 1, 1))  # the scale of the last stage's input
        self.register_buffer("mean", torch.zeros(1, given, rows, columns))
        self.stage = omniscale_stage(given, last)
        self.cell_weight = nn.Parameter(torch.full((last, rows, columns), 1 / (rows * columns)))
        self.cell_bias = nn.Parameter(torch.zeros(last))
        self.project = nn.Linear(last, settings.embedding_size)

    @torch.no_grad()
    def copy_end(self, full: OmniScale, fronts: Tensor) -> None:
        """Initialise from the full embedder's last layers, and from the statistics of their sample inputs `fronts`."""
        self.stage.load_state_dict(full.stages[-1].state_dict())
        self.project.load_state_dict(full.project.state_dict())
        self.cell_weight.copy_(full.cell_weight)
        self.cell_bias.copy_(full.cell_bias)
        self.get_buffer("mean").copy_(fronts.mean(0))
        self.get_buffer("level").copy_(fronts.var(0).mean((1, 2), keepdim=True).sqrt())

    def _hidden(self, x: Tensor) -> Tensor:
        x = self.layers(x)
        return self.mix[:-1](x + self.position.to(x.dtype) + self.context(x.mean((2, 3), keepdim=True)))

    def front(self, x: Tensor) -> Tensor:
        """The last stage's input, distilled from `OmniScale.front`."""
        return self.mix[-1](self._hidden(x)) * self.level + self.mean

    def pool(self, cells: Tensor) -> Tensor:
        """[N, D] unit vectors, from the last stage's output."""
        return pooled(cells, self.cell_weight, self.cell_bias, self.project)

    def forward(self, x: Tensor) -> Tensor:
        """As `pool(stage(front(x)))`, with a tenth less arithmetic.

        The front ends with a linear layer, and the stage begins with two. Multiplied out, which a runtime does once as
        it loads the graph, they skip the wide map between them.
        """
        block, last, level = self.stage[0], self.mix[-1], self.get_buffer("level")
        if not isinstance(block, Block) or not isinstance(block.shortcut, nn.Conv2d):
            return self.pool(self.stage(self.front(x)))
        hidden, weight = self._hidden(x), last.get_parameter("weight").flatten(1) * level.view(-1, 1)
        bias = last.get_parameter("bias").view(level.shape) * level + self.get_buffer("mean")
        reduced, shortcut = (
            F.conv2d(hidden, (layer.weight.flatten(1) @ weight)[..., None, None]) + layer(bias)
            for layer in (block.reduce, block.shortcut)
        )
        return self.pool(self.stage[1:](block.join(reduced, shortcut)))
