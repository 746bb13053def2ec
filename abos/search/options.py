"""What a search was asked to do. It imports nothing heavy, so that the model can load while the rest is imported."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos.media import Picture
    from abos_models.pictures import Floats


@dataclass(frozen=True, kw_only=True)
class Filters:
    """The filters of a search or a list, as the user gave them."""

    camera: Sequence[str] = ()
    path: Sequence[str] = ()  # files, folders or patterns
    after: str | datetime | None = None
    before: str | datetime | None = None
    region: Sequence[float] | None = None
    min_confidence: float | None = None

    def for_log(self) -> dict[str, object]:
        limits = vars(self) | {"after": self.after and str(self.after), "before": self.before and str(self.before)}
        limits["region"] = None if self.region is None else list(map(float, self.region))
        return {name: value for name, value in limits.items() if value}

    def __bool__(self) -> bool:
        return bool(self.for_log())


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The arguments of `Case.search`."""

    pictures: Sequence[Picture] = ()
    ids: Sequence[int] = ()
    vectors: Sequence[Sequence[float] | Floats] = ()
    subject: str | None = None
    words: str | None = None  # a description, such as "red jacket, backpack"
    box: Sequence[float] | Floats | None = None
    at: float | None = None
    frame: int | None = None
    combine: bool = False
    rerank: bool | None = None  # None leaves it to the model; False ranks by the cosine alone
    top: int = 20
    min_similarity: float | None = None
    filters: Filters = field(default_factory=Filters)
    sort: Literal["similarity", "time"] = "similarity"
    every_detection: bool = False  # a row for each detection, instead of one for each sighting
    skip_unusable: bool = False
    reason: str | None = None

    def check(self) -> None:
        """Refuse options that contradict each other."""
        if self.words is not None:
            self._check_words(self.words)
        elif not (self.pictures or self.ids or self.vectors) and self.subject is None:
            raise AbosError("give a QUERY picture, an --id, a --subject or --words")
        if (self.pictures or self.ids or self.vectors) and self.subject is not None:
            raise AbosError("a --subject is searched for alone; `abos mark` adds to it")
        if any(given is not None for given in (self.box, self.at, self.frame)) and len(self.pictures) != 1:
            raise AbosError("--box, --at and --frame need exactly one QUERY file")
        if self.at is not None and self.frame is not None:
            raise AbosError("give --at or --frame, not both")
        if self.vectors and self.rerank:
            raise AbosError("the re-ranker reads pictures, so it cannot take a vector")
        if self.top < 1:
            raise AbosError("--top must be at least 1")
        if not -1 <= (self.min_similarity or 0) <= 1:
            raise AbosError("--min-similarity must be between -1 and 1")
        if self.sort not in ("similarity", "time"):
            raise AbosError("--sort takes similarity or time")

    def _check_words(self, words: str) -> None:
        from abos_models.words.description import parse

        if self.pictures or self.ids or self.vectors or self.subject is not None or self.combine:
            raise AbosError("--words are searched for alone; `abos mark` a row that they find to start a --subject")
        if self.rerank:
            raise AbosError("the re-ranker compares pictures, so it cannot take --words")
        parse(words)

    @property
    def plain(self) -> bool:
        """Whether rows are ranked by the embeddings' cosines alone."""
        return self.rerank is False

    @property
    def floor(self) -> float:
        return -math.inf if self.min_similarity is None else self.min_similarity

    def limits(self) -> dict[str, object]:
        """All that narrowed the search, for the log and the report."""
        return self.filters.for_log() | ({} if self.min_similarity is None else {"min_similarity": self.floor})
