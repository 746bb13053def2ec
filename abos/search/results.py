"""What a search returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, overload

from abos.search.false_matches import STANDS_OUT, Basis
from abos.search.queries import Query
from abos.store.reading import Detection, Sighting


@dataclass(frozen=True)
class Candidate(Detection):
    """A row for a person to review. It has the keys of `abos search --json` as attributes.

    A sighting is shown by its detection that is most like the query.
    """

    query: str
    rank: int
    similarity: float  # by which it is ranked
    cosine: float  # of its embedding and the query's: its similarity before any re-ranking
    reranked: bool
    strangers: float | None  # how many rows of other people a search should be expected to have at this cosine
    strangers_from: Basis | None
    sighting: Sighting | None
    is_query: bool  # the query's own picture, found in the gallery

    @property
    def stands_out(self) -> bool | None:
        return None if self.strangers is None else self.strangers <= STANDS_OUT and not self.is_query


@dataclass(frozen=True)
class Answer:
    """To one query."""

    query: Query = field(repr=False)
    candidates: list[Candidate]

    @property
    def nobody_stands_out(self) -> bool:
        """False, too, where that cannot be told."""
        return {candidate.stands_out for candidate in self.candidates if not candidate.is_query} == {False}

    @property
    def verdict(self) -> list[str]:
        """What a reader should know about the candidates as a whole."""
        if all(candidate.is_query for candidate in self.candidates):
            return []
        too_few, basis = "Too few people share a frame in this footage", self.candidates[0].strangers_from
        if basis is None:
            return [f"{too_few} to tell whether any candidate stands out from strangers."]
        notes = []
        if self.nobody_stands_out:
            notes.append(
                "No candidate stands out: strangers often score as high, so the person may not be in this footage."
            )
        if basis == "model":
            notes.append(
                f"{too_few} to show how its strangers score; the rates are from figures stored with the model."
            )
        return notes

    def for_log(self) -> dict[str, Any]:
        return {"views": [view.for_log() for view in self.query.views], "ids": [c.id for c in self.candidates]}


@dataclass(frozen=True)
class Results(Sequence[Candidate]):
    """Every query's candidates, one query after another; and what the search could not cover."""

    answers: list[Answer]
    failed: list[tuple[str, str]]  # each query that could not be used, and why
    gaps: int  # files in the store that failed, or were read only in part
    untimed: int  # files that a time filter left out because their time is not known
    store_is_empty: bool
    unplaced: int = 0  # files that a camera filter left out because they have no camera
    uncovered: str | None = None  # why nothing could pass the filters, if no footage does

    @cached_property
    def _candidates(self) -> list[Candidate]:
        return [candidate for answer in self.answers for candidate in answer.candidates]

    @overload
    def __getitem__(self, place: int) -> Candidate: ...

    @overload
    def __getitem__(self, place: slice) -> list[Candidate]: ...

    def __getitem__(self, place: Any) -> Any:
        return self._candidates[place]

    def __len__(self) -> int:
        return len(self._candidates)
