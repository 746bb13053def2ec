"""The whole re-ranker: crops to features, and a shortlist's features to scores.

A "reading" is the re-ranker's own embedding of a picture: an LSTM's summary of its horizontal stripes. The paper's
"questions" are the query pictures.

Axes: N pictures, Q questions, T stripes, W columns, S the size of a reading, D the size of a model's embedding.
"""

from torch import Tensor, nn
from torch.nn import functional as F

from abos_models.reranker.decoders import Discriminative, Encoded, Generative
from abos_models.reranker.regions import MapRegions, Regions
from abos_models.reranker.rounds import MemoryEncoder
from abos_models.settings import RerankerSettings


class _Projected(nn.Sequential):
    """From the LSTM's outputs and its inputs, [N, T, S] each, to a reading."""

    def __init__(self, size: int, stripes: int) -> None:
        super().__init__(nn.Linear(stripes * size, size, bias=False), nn.BatchNorm1d(size, affine=False))

    def forward(self, outputs: Tensor, stripes: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward((outputs + stripes).flatten(1))


class _Added(nn.Module):
    """The same for feature maps, whose stripes' mean is a good reading already. The LSTM adds a residual."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.project = nn.Linear(size, size, bias=False)
        nn.init.zeros_(self.project.weight)

    def forward(self, outputs: Tensor, stripes: Tensor) -> Tensor:
        return stripes.mean(1) + self.project(outputs[:, -1])


class MemoryAttention(nn.Module):
    def __init__(self, settings: RerankerSettings, channels: int = 0) -> None:
        """Its input is feature maps with this many `channels`, or pixels if that is 0."""
        super().__init__()
        size = settings.size
        self.regions = MapRegions(settings, channels) if channels else Regions(settings)
        self.project = nn.Linear(size, size)  # Eq. 22
        self.centre = nn.Identity() if channels else nn.BatchNorm1d(size, affine=False)
        self.reader = nn.LSTM(size, size, batch_first=True)  # of questions, facts and answers alike
        self.summary = _Added(size) if channels else _Projected(size, settings.crop[0] // 16)
        self.encoder = MemoryEncoder(settings)
        self.decoder = Discriminative(settings.mutual) if settings.decoder == "discriminative" else Generative(size)

    def describe(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What does not depend on the question: unit readings [N, S], stripes [N, T, S] and regions [N, T * W, S]."""
        grid = self.regions(pictures)
        stripes = self.centre(grid.mean(2).transpose(1, 2)).transpose(1, 2)
        outputs, _ = self.reader(stripes)
        readings = F.normalize(self.summary(outputs, stripes).float())
        return readings, stripes.float(), self.project(grid).tanh().flatten(1, 2).float()

    def encode(self, readings: Tensor, stripes: Tensor, regions: Tensor, embeddings: Tensor, groups: Tensor) -> Encoded:
        """Pictures with the same number in `groups` [N] are known to show one person."""
        facts = self.encoder.state(readings, embeddings)
        return Encoded(facts, self.encoder(facts, regions, groups[:, None] == groups), stripes)

    def score(self, *shortlist_and_questions: Tensor) -> Tensor:
        """Each picture's mean score [N] for the questions, which are rows of the shortlist that `encode` takes."""
        *shortlist, questions = shortlist_and_questions
        return self.decoder(self.encode(*shortlist), questions).mean(0)
