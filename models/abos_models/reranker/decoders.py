"""The two decoders (section 3.2). Each scores candidates for a question from -1 to 1, and has its own loss.

Axes: Q questions, N pictures, T stripes, S the size of a reading.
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
        answers = encodings if self.mutual else facts
        keep = self.keep.sigmoid()
        return keep * facts[questions] @ facts.T + (1 - keep) * encodings[questions] @ answers.T

    def loss(self, encoded: Encoded, right: Tensor) -> Tensor:
        """Each right answer [N, N] stands against its question's wrong ones."""
        everyone = torch.arange(len(right), device=right.device)
        logits, itself = self(encoded, everyone) / TEMPERATURE, everyone[:, None] == everyone
        wrong = logits.masked_fill(right | itself, -1e4).logsumexp(1, keepdim=True)
        return (F.softplus(wrong - logits) * right).sum(1).div(right.sum(1).clamp(min=1)).mean()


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
        """Of each sequence of stripes, given the encoding in the same row."""
        stripes = F.normalize(stripes, dim=2)
        told = F.normalize(encodings[:, None, : self.size], dim=2).expand_as(stripes)
        above = torch.cat([torch.zeros_like(stripes[:, :1]), stripes[:, :-1]], 1)
        outputs, _ = self.lstm(torch.cat([told, above], 2) * self.size**0.5)
        return (F.normalize(self.predict(outputs), dim=2) * stripes).sum(2).mean(1)

    def forward(self, encoded: Encoded, questions: Tensor) -> Tensor:
        """[Q, N]."""
        pictures = torch.arange(encoded.stripes.shape[0], device=questions.device)
        asked, answers = torch.meshgrid(questions, pictures, indexing="ij")
        return self.likelihood(encoded.encodings[asked.flatten()], encoded.stripes[answers.flatten()]).view_as(asked)

    def loss(self, encoded: Encoded, right: Tensor) -> Tensor:
        """One right answer for each question. Its stripes are given, or they would learn to be all alike."""
        place = torch.arange(len(right), device=right.device)
        answers = ((place - place[:, None]) % len(right)).masked_fill(~right, len(right)).argmin(1)  # the next one
        nll = 1 - self.likelihood(encoded.encodings, encoded.stripes[answers].detach())
        return (nll * right.any(1)).mean() / TEMPERATURE
