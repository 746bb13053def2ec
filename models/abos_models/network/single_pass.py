"""The body sampler: a single-pass embedding, sampled from the scene's feature maps inside each detected box.

A detector's features learn to ignore clothing, so the sampler has its own shallow map, computed from the pixels.
Offsets predicted from P1 move the sampling points onto the body, as in the paper's deformable convolutions. A small
network then predicts the full embedder's last map, and pools it as that embedder does.

Axes: N pictures, M people in each, C channels, h x w sampling points, D embedding size.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.network.layers import Context, Residual, conv_norm
from abos_models.network.omniscale import CELL, OmniScale, pooled
from abos_models.settings import STRIDE, NetworkSettings

DENSITY = 4  # sampling points along each side of a cell of the predicted map
COLOURS, COLOUR_STRIDE = 4, 2  # of its own map
MAX_OFFSET = 0.25  # the largest offset of a point, as a share of the box's sides
STEM, FINE, COARSE, JOINED = 16, 48, 128, 96  # widths


def _grid(rows: int, columns: int, device: torch.device) -> Tensor:
    """[h, w, 2] evenly spread points, as shares of a box's width and height."""
    down, across = ((torch.arange(side, device=device) + 0.5) / side for side in (rows, columns))
    return torch.stack(torch.broadcast_tensors(across, down[:, None]), -1)


class BodySampler(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.size = rows, columns = settings.close_up[0] // CELL, settings.close_up[1] // CELL
        self.colours = nn.Conv2d(3, COLOURS, COLOUR_STRIDE, COLOUR_STRIDE, bias=False)
        # Three channels start as red, green and blue, so that normalising each one removes a camera's colour cast.
        self.colours.weight.detach()[:3] = torch.eye(3)[..., None, None] / COLOUR_STRIDE**2
        self.offsets = nn.Conv2d(settings.p1_channels, 2, 3, padding=1) if settings.sampling_offsets else None
        self.fine = nn.Sequential(
            nn.Conv2d(COLOURS, STEM, 4, 2, 1, bias=False),
            nn.InstanceNorm2d(STEM, affine=True),
            nn.ReLU(),
            *conv_norm(STEM, FINE, stride=2),
            Context(FINE, rows, columns),
            Residual(FINE),
        )
        self.coarse = nn.Sequential(
            *conv_norm(FINE, COARSE, stride=2),
            Context(COARSE, rows // 2, columns // 2),
            Residual(COARSE),
            nn.Conv2d(COARSE, JOINED, 1, bias=False),
            nn.Upsample(scale_factor=2.0),
        )
        self.lateral = nn.Conv2d(FINE, JOINED, 1, bias=False)
        self.norm = nn.BatchNorm2d(JOINED)
        self.expand = nn.Conv2d(JOINED, last := settings.embedder_widths[-1], 1)
        for parameter in self.offsets.parameters() if self.offsets else ():
            nn.init.zeros_(parameter)
        self.register_buffer("level", torch.ones(()))  # the scale of the predicted map
        self.register_buffer("mean", torch.zeros(1, last, rows, columns))
        self.cell_weight = nn.Parameter(torch.full((last, rows, columns), 1 / (rows * columns)))
        self.cell_bias = nn.Parameter(torch.zeros(last))
        self.project = nn.Linear(last, settings.embedding_size)

    @torch.no_grad()
    def copy_end(self, full: OmniScale, cells: Tensor) -> None:
        """Initialise from the full embedder's pooling, and from the statistics of its sample inputs `cells`."""
        self.project.load_state_dict(full.project.state_dict())
        self.cell_weight.copy_(full.cell_weight)
        self.cell_bias.copy_(full.cell_bias)
        self.get_buffer("mean").copy_(cells.mean(0))
        self.get_buffer("level").copy_(cells.var(0).mean().sqrt())
        for parameter in self.expand.parameters():
            nn.init.zeros_(parameter)

    def sample(self, colours: Tensor, p1: Tensor, boxes: Tensor) -> Tensor:
        """[N * M, C, h, w] samples of the colour map, for `boxes` [N, M, 4] in the scene's pixels."""
        x1, y1, x2, y2 = boxes.reshape(-1, 1, 1, 4).unbind(-1)
        width, height = p1.shape[3] * STRIDE, p1.shape[2] * STRIDE
        corners = torch.stack([x1 / width, y1 / height], -1)
        sides = torch.stack([(x2 - x1) / width, (y2 - y1) / height], -1)

        def sampled(maps: Tensor, at: Tensor) -> Tensor:
            h, w = at.shape[-3:-1]
            x, y = (2 * (corners + sides * at) - 1).reshape(boxes.shape[0], -1, w, 2).unbind(-1)
            # Points stay on the map. ONNX Runtime's own "border" padding is ten times slower.
            x, y = (v.clamp(1 / side - 1, 1 - 1 / side) for v, side in ((x, maps.shape[3]), (y, maps.shape[2])))
            values = F.grid_sample(maps.float(), torch.stack([x, y], -1), align_corners=False)  # [N, C, M * h, w]
            return values.unflatten(2, (-1, h)).transpose(1, 2).flatten(0, 1)

        rows, columns = self.size
        points = _grid(DENSITY * rows, DENSITY * columns, boxes.device)
        if self.offsets:
            offsets = MAX_OFFSET * self.offsets(sampled(p1, _grid(rows, columns, boxes.device))).float().tanh()
            points = points + F.interpolate(offsets, scale_factor=float(DENSITY), mode="bilinear").permute(0, 2, 3, 1)
        return sampled(colours, points)

    def cells(self, samples: Tensor) -> Tensor:
        """The full embedder's last map, as it is predicted from the samples."""
        x = self.fine[:3](F.instance_norm(samples))
        x = self.fine[3:](x.contiguous(memory_format=torch.channels_last))  # an instance norm undoes that layout
        x = self.norm(self.lateral(x) + self.coarse(x)).relu()
        return (self.expand(x * self.level) + self.get_buffer("mean").to(x.dtype)).relu()

    def pool(self, cells: Tensor) -> Tensor:
        return pooled(cells, self.cell_weight, self.cell_bias, self.project)

    def forward(self, colours: Tensor, p1: Tensor, boxes: Tensor) -> Tensor:
        """[N * M, D] unit vectors."""
        return self.pool(self.cells(self.sample(colours, p1, boxes)))
