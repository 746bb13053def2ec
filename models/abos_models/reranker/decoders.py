"""The two decoders (section 3.2). Each scores candidates from -1 to 1, and has its own loss.

The paper's "question" is a query, and its "answers" are the candidates.

Axes: Q questions, N pictures, T stripes, S the size of a reading (the re-ranker's own embedding of a picture).
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TEMPERATURE = 0.07


class Encoded(NamedTuple):
    facts: Tensor  # [N, S + D] each picture by itself
    encodings: Tensor  # [N, S + D] after the rounds
    stripes: Tensor  # [N, T, S]


class Discriminative(nn.Module):
    """The dot product of a question's encoding with each candidate's, and a softmax over the candidates."""

    def __init__(self, mutual: bool) -> None:
        super().__init__()
        self.mutual = mutual
        self.keep = nn.Parameter(torch.tensor(-1.0))  # logit of the share that the pictures' plain similarity keeps

    def forward(self, encoded: Encoded, questions: Tensor) -> Tensor:
        """[Q, N]."""
        facts, encodings, _ = encoded
        candidates = encodings if self.mutual else facts
        keep = self.keep.sigmoid()
        return keep * facts[questions] @ facts.T + (1 - keep) * encodings[questions] @ candidates.T

    def loss(self, encoded: Encoded, positives: Tensor) -> Tensor:
        """A softmax loss of each positive pair in `positives` [N, N] against its question's negatives."""
        everyone = torch.arange(len(positives), device=positives.device)
        logits, itself = self(encoded, everyone) / TEMPERATURE, everyone[:, None] == everyone
        negatives = logits.masked_fill(positives | itself, -1e4).logsumexp(1, keepdim=True)
        return (F.softplus(negatives - logits) * positives).sum(1).div(positives.sum(1).clamp(min=1)).mean()


class Generative(nn.Module):
    """An LSTM that starts from the question's encoding, and predicts a candidate's stripes from head to foot.

    A stripe is a direction with a von Mises-Fisher distribution around the prediction, so a candidate's log-likelihood
    is its stripes' mean cosine with their predictions, up to a scale and a constant.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.lstm = nn.LSTM(2 * size, size, batch_first=True)
        self.predict = nn.Linear(size, size)

    def likelihood(self, encodings: Tensor, stripes: Tensor) -> Tensor:
        """The likelihood of each sequence of stripes, given the encoding in the same row."""
        stripes = F.normalize(stripes, dim=2)
        condition = F.normalize(encodings[:, None, : self.size], dim=2).expand_as(stripes)
        above = torch.cat([torch.zeros_like(stripes[:, :1]), stripes[:, :-1]], 1)
        outputs, _ = self.lstm(torch.cat([condition, above], 2) * self.size**0.5)
        return (F.normalize(self.predict(outputs), dim=2) * stripes).sum(2).mean(1)

    def forward(self, encoded: Encoded, questions: Tensor) -> Tensor:
        """[Q, N]."""
        pictures = torch.arange(encoded.stripes.shape[0], device=questions.device)
        asked, candidates = torch.meshgrid(questions, pictures, indexing="ij")
        return self.likelihood(encoded.encodings[asked.flatten()], encoded.stripes[candidates.flatten()]).view_as(asked)

    def loss(self, encoded: Encoded, positives: Tensor) -> Tensor:
        """The loss on one positive for each question. Its stripes are detached, or they would collapse to one value."""
        place = torch.arange(len(positives), device=positives.device)
        distances = (place - place[:, None]) % len(positives)
        candidates = distances.masked_fill(~positives, len(positives)).argmin(1)  # the next positive in the batch
        nll = 1 - self.likelihood(encoded.encodings, encoded.stripes[candidates].detach())
        return (nll * positives.any(1)).mean() / TEMPERATURE
