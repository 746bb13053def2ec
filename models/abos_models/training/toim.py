"""Triplet-aided online instance matching (section 3.3 of the ABOS paper).

Axes: M features, D embedding size, L known people, Q places in the queue.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.training.recipe import LossSettings

UNLABELLED = -1


class Toim(nn.Module):
    """Features are unit vectors; labels are rows of the table, or UNLABELLED."""

    table: Tensor  # [L, D], V in Eq. 5
    queue: Tensor  # [Q, D], U in Eq. 5
    cursor: Tensor  # the queue's next place

    def __init__(self, people: int, size: int, settings: LossSettings) -> None:
        super().__init__()
        self.settings = settings
        if settings.learned_table:
            self.table = nn.Parameter(F.normalize(torch.randn(people, size)))
        else:
            self.register_buffer("table", torch.zeros(people, size))
        self.register_buffer("queue", torch.zeros(settings.queue, size))
        self.register_buffer("cursor", torch.tensor(0))

    def fill(self, views: Tensor) -> None:
        """Initialise the table from [L, views, D]. Empty or random rows would undo a pretrained model's features."""
        self.table.detach().copy_(F.normalize(views.mean(1)))

    def losses(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        features, labels = features[labels >= 0], labels[labels >= 0]
        cosines = features @ torch.cat([F.normalize(self.table), self.queue]).T
        logits = (cosines - self.settings.handicap * F.one_hot(labels, cosines.shape[1])) / self.settings.temperature
        nll = F.cross_entropy(logits, labels, reduction="none")  # Eq. 5 and 6
        if self.settings.focus:
            nll = nll * (1 - (-nll).exp()) ** self.settings.focus
        losses = {"oim": nll.sum() / max(1, len(labels))}
        if self.settings.triplet:
            losses["triplet"] = self._triplet(features, labels)
        return {name: self.settings.identity_weight * loss for name, loss in losses.items()}

    def _triplet(self, features: Tensor, labels: Tensor) -> Tensor:
        """Eq. 8, with batch-hard mining over the batch and its people's rows of the table."""
        people = labels.unique()
        if len(people) < 2:
            return features.sum() * 0
        people = people[self.table[people].any(1)]  # a row is empty until its person has been seen
        similarity = features @ torch.cat([features, F.normalize(self.table[people].detach())]).T
        distances = (2 - 2 * similarity).clamp(min=1e-6).sqrt()
        same = labels[:, None] == torch.cat([labels, people])
        positive, negative = distances.masked_fill(~same, 0).amax(1), distances.masked_fill(same, 2).amin(1)
        return F.relu(self.settings.margin + positive - negative).mean()

    @torch.no_grad()
    def update(self, features: Tensor, labels: Tensor) -> None:
        """Move each known person's row toward their mean feature, and queue the others' features."""
        for person in () if self.settings.learned_table else labels[labels >= 0].unique():
            mean = F.normalize(features[labels == person].mean(0), dim=0)
            self.table[person] = F.normalize(torch.lerp(mean, self.table[person], self.settings.momentum), dim=0)
        unlabelled = features[labels == UNLABELLED][-len(self.queue) :]
        self.queue[(self.cursor + torch.arange(len(unlabelled), device=labels.device)) % len(self.queue)] = unlabelled
        self.cursor.copy_((self.cursor + len(unlabelled)) % len(self.queue))
