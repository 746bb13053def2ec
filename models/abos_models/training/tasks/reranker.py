"""Training a new re-ranker on top of a frozen model."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from abos_models.errors import AbosError
from abos_models.pictures import Floats, unit
from abos_models.reranker.deconvolution import learn_filters
from abos_models.reranker.regions import first_convolutions
from abos_models.training.corpus import draw, draw_views, with_context
from abos_models.training.tasks.task import StepOutput, Task, TrainingContext, stacked
from abos_models.training.toim import Toim

FILTER_BATCHES, FILTER_CROPS = 40, 12  # what the deconvolution network learns from
AUGMENTED_VIEWS = 6
IN_VIDEO = 0.5  # the share of people whose views from one camera are given as one sighting


class Shortlist(NamedTuple):
    pictures: Tensor  # crops [N, h, w, 3], or the embedder's feature maps of them
    embeddings: Tensor  # [N, D]: the model's own; D is 0 if the re-ranker reads pictures alone
    labels: Tensor  # [N]
    track_ids: Tensor  # [N]: pictures with the same number stand for the views of one sighting


class RerankerTask(Task[Shortlist]):
    parts = ("network.reranker.",)
    toim: Toim

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        assert self.recipe.network.reranker
        self.settings, corpus = self.recipe.network.reranker, self.corpus
        # Without identities, a person's views are augmentations of their one crop.
        self.people = people = corpus.people or [[view] * AUGMENTED_VIEWS for view in corpus.unknown]
        self.weights = corpus.people_weights if corpus.people else corpus.unknown_weights
        corpus.require_people(len(people))
        self.toim = Toim(len(people), self.settings.size, self.recipe.loss).to(context.device)
        self.embeddings: list[Floats] = [np.zeros((len(views), 0), np.float32) for views in people]
        self.maps: list[Tensor] = []
        self.centres: Floats | None = None
        crops, counts = [view for views in people for view in views], [len(views) for views in people]
        rng = np.random.default_rng(self.recipe.seed)
        # The model has been trained on these people, so it knows them better than it will ever know a query.
        # Hence the crops are corrupted first, and `scatter` moves a person's views further apart.
        if self.recipe.network.reranks_maps:
            maps = context.embed(crops, self.network.for_reranker, rng).cpu().split(counts)
            self.maps = [(x + (corpus.settings.scatter - 1) * (x - x.mean(0))).half() for x in maps]
            own = [unit(x.float().mean((2, 3)).numpy()) for x in self.maps]
        elif self.settings.embedding_share:
            embedded = context.embed(crops, self.network.embed, None if corpus.people else rng).cpu().split(counts)
            own = [unit((x + (corpus.settings.scatter - 1) * (x - x.mean(0))).numpy()) for x in embedded]
        else:
            return
        self.centres = unit(np.stack([views.mean(0) for views in own]))
        self.embeddings = own if self.settings.embedding_share else self.embeddings

    def begin(self) -> None:
        batches = (self.batch(n, np.random.default_rng([self.recipe.seed, n])).pictures for n in range(FILTER_BATCHES))
        self._set_filters(crops[:: -(-len(crops) // FILTER_CROPS)].to(self.context.device) for crops in batches)
        if self.maps:
            with torch.no_grad():
                self.network.eval()
                readings = [self.network.reranker.describe(x.to(self.context.device))[0].mean(0) for x in self.maps]
            self.toim.fill(torch.stack(readings)[:, None])

    @torch.no_grad()
    def _set_filters(self, crops: Iterable[Tensor]) -> None:
        """Initialise the filters of the first two convolutions."""
        regions, network = self.network.reranker.regions, self.recipe.network
        first, second = first_convolutions(regions)
        if self.recipe.filters == "learned":
            learn_filters(first, second, map(regions.scaled, crops))
        elif self.recipe.filters == "pretrained" and not self.maps:  # a feature map comes from pretrained ones
            names = ["backbone.conv1.weight", "backbone.layer1.0.conv2.weight"]
            width = network.width if network.family == "resnet" else 0
            if network.embedding == "embedder":  # which has no dense 3x3 convolution
                names, width = ["embedder.omniscale.stem.weight"], network.embedder_widths[0]
            if width != first.out_channels:
                raise AbosError(f"pretrained filters need a re-ranker as wide as the model's first layer: {width}")
            for own, name in zip((first, second), names, strict=False):
                own.weight.copy_(self.network.get_parameter(name))
        for own in first, second:  # ahead of a batch norm, a filter's length only decides how fast it turns
            own.weight.copy_(F.normalize(own.weight.flatten(1)).view(own.weight.shape))

    def _look_alikes(self, centres: Floats, rng: Generator) -> list[tuple[int, int]]:
        """Hard-example mining: (person, view) pairs like the top of a search, with few or many views of each person."""
        settings = self.corpus.settings
        wanted = settings.people * settings.views
        similarity = centres @ centres[draw(self.weights, 1, rng)[0]]
        drawn: list[tuple[int, int]] = []
        for person in np.argsort(-similarity - 0.05 * rng.gumbel(size=len(similarity)))[:wanted].tolist():
            count = min(rng.geometric(1 / settings.views), max(2, wanted // 4))
            drawn += [(person, view) for view in rng.permutation(len(self.embeddings[person]))[:count].tolist()]
        return drawn[:wanted]

    def batch(self, number: int, rng: Generator) -> Shortlist:
        if self.centres is None:
            drawn = draw_views(self.people, self.weights, self.corpus.settings, rng)
        else:
            drawn = self._look_alikes(self.centres, rng)
        if self.maps:
            pictures = torch.stack([self.maps[row][view] for row, view in drawn])
        else:
            people = [with_context(self.people[row][view]) for row, view in drawn]
            pictures = stacked([view.pixels for view in self.context.views(people, self.settings.crop, rng)])
        tracked, track_ids = rng.random(len(self.people)) < IN_VIDEO, list[object]()
        for place, (row, view) in enumerate(drawn):
            camera = self.people[row][view].camera
            track_ids.append((row, camera) if camera and tracked[row] else place)
        return Shortlist(
            pictures,
            stacked([self.embeddings[row][view] for row, view in drawn]),
            torch.tensor([row for row, _ in drawn]),
            torch.tensor(list(map(track_ids.index, track_ids))),
        )

    def training_step(self, batch: Shortlist, step: int) -> StepOutput:
        """Every crop is a question, and the others are its memory and its candidates."""
        reranker, labels = self.network.reranker, batch.labels
        with self.context.autocast():
            described = reranker.describe(batch.pictures)
        each = torch.arange(len(labels), device=labels.device)
        encoded = reranker.encode(*described, batch.embeddings, batch.track_ids)
        decoder_loss = reranker.decoder.loss(encoded, (labels[:, None] == labels) & (each[:, None] != each))
        return StepOutput({"answer": decoder_loss} | self.toim.losses(described[0], labels), (described[0], labels))
