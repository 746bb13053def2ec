"""The encoder (section 3.1): rounds of attention to a behaviour memory and a visual memory.

Axes: N pictures, R regions, S the size of a reading (see `system`), D the size of a model's embedding.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.settings import RerankerSettings

HIDDEN = 32  # of the visual attention


class BehaviourAttention(nn.Module):
    """Attention over the shortlist: which other pictures show the same person as each one.

    A softmax over plain similarities would put almost all weight on the nearest picture, which adds least, and would
    pick a stranger where there is no true match. So two soft gates replace it: a picture must be similar enough, and
    the two must be reciprocal nearest neighbours. A picture always attends to itself, so with no history it is
    unchanged.
    """

    def __init__(self) -> None:
        super().__init__()
        self.least = nn.Parameter(torch.tensor(0.65))  # similarity
        self.neighbours = nn.Parameter(torch.tensor(math.log(10)))
        self.sharpness = nn.Parameter(torch.tensor([15.0, 3.0]).log())

    def forward(self, states: Tensor, same: Tensor) -> Tensor:
        """Weights [N, N] whose rows sum to one. `same` marks the pairs that are known to show one person."""
        similarity = states @ states.T
        ranks = similarity.argsort(1, descending=True).argsort(1).float().add(1).log()
        alike, near = similarity - self.least, self.neighbours - (ranks + ranks.T) / 2
        sharpness = self.sharpness.exp()
        logits = -F.softplus(-sharpness[0] * alike) - F.softplus(-sharpness[1] * near)
        return logits.masked_fill(same, 0).softmax(1)


class VisualAttention(nn.Module):
    """Attention over the regions of each picture, conditioned on its reading (Eq. 27-30)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.region = nn.Linear(size, HIDDEN, bias=False)
        self.question = nn.Linear(size, HIDDEN)
        self.merit = nn.Linear(HIDDEN, 1, bias=False)

    def forward(self, readings: Tensor, regions: Tensor) -> Tensor:
        """Weights [N, R] whose rows sum to one."""
        return self.merit((self.region(regions) + self.question(readings)[:, None]).tanh())[..., 0].softmax(1)


class MemoryEncoder(nn.Module):
    """A state is a unit vector: a picture's reading, followed by the model's embedding if the re-ranker uses it."""

    def __init__(self, settings: RerankerSettings) -> None:
        super().__init__()
        self.size, self.share = settings.size, settings.embedding_share
        self.behaviour = nn.ModuleList(BehaviourAttention() for _ in range(settings.rounds))
        self.visual = nn.ModuleList(VisualAttention(self.size) for _ in range(settings.rounds))
        self.recall = nn.Linear(self.size, self.size, bias=False)
        self.output = nn.Linear(self.size, self.size)  # Eq. 31
        for parameter in *self.recall.parameters(), *self.output.parameters():
            nn.init.zeros_(parameter)  # both are residuals, so they start as the identity

    def state(self, readings: Tensor, embeddings: Tensor) -> Tensor:
        return torch.cat([readings * math.sqrt(1 - self.share), embeddings * math.sqrt(self.share)], 1)

    def forward(self, facts: Tensor, regions: Tensor, same: Tensor) -> Tensor:
        """Each picture's encoding [N, S + D], with all the pictures' states as its behaviour memory."""
        states, scale = facts, math.sqrt((1 - self.share) / self.size)
        for behaviour, visual in zip(self.behaviour, self.visual, strict=True):
            states = F.normalize(behaviour(states, same) @ facts)
            readings, rest = states[:, : self.size], states[:, self.size :]
            attended = (visual(readings / scale, regions)[..., None] * regions).sum(1)
            readings = readings + scale * self.recall(attended)
            states = F.normalize(torch.cat([readings, rest], 1))
        readings = readings + scale * self.output(readings / scale).tanh()
        return F.normalize(torch.cat([readings, rest], 1))
