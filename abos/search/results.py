"""What a search returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, overload

from abos.search.calibration import STANDS_OUT, Basis
from abos.search.filters import Scope
from abos.search.query import Query
from abos.store import Detection, Reader, Sighting, last_rowid, name_of
from abos.text import counted, listed


@dataclass(frozen=True)
class Candidate(Detection):
    """A row for a person to review. It has the keys of `abos search --json` as attributes.

    A sighting is shown by its detection that is most like the query.
    """

    query: str
    rank: int
    similarity: float  # by which it is ranked
    cosine: float | None  # the plain cosine of its embedding and the query's; None if the query is words
    reranked: bool  # whether `similarity` uses more than that cosine
    strangers: float | None  # the expected number of other people's rows that score at least as high
    strangers_from: Basis | None
    sighting: Sighting | None
    is_query: bool  # the query's own picture, found in the gallery
    beside_query: bool  # it is in one frame with the query, and so is someone else
    repeats: int  # how many other files' sightings of the same static object it represents
    copies: tuple[Path, ...] = ()  # the other paths that hold its file

    @property
    def stands_out(self) -> bool | None:
        """Whether strangers rarely score as high. None if that is not known."""
        return (
            None
            if self.strangers is None
            else self.strangers <= STANDS_OUT and not (self.is_query or self.beside_query)
        )


@dataclass(frozen=True)
class Answer:
    """The candidates for one query."""

    query: Query = field(repr=False)
    candidates: list[Candidate]
    unrated: str | None = None  # why some candidates' `strangers` is None, although the store is calibrated
    notes: Sequence[str] = ()  # the verdict on a search by words, which has no strangers to go by
    # For a subject: whether nothing that is left looks more alike than strangers do. None if that is not known.
    exhausted: bool | None = None

    @property
    def _others(self) -> list[Candidate]:
        """The candidates that are neither the query's own picture nor in its sighting."""
        own = {view.track_id for view in self.query.views} | {c.track_id for c in self.candidates if c.is_query}
        return [c for c in self.candidates if not c.is_query and not (c.track_id and c.track_id in own)]

    @property
    def nobody_stands_out(self) -> bool:
        """Whether no candidate stands out from strangers. False if the footage has too few people to tell."""
        return {(c.stands_out, c.strangers_from) for c in self._others} == {(False, "footage")}

    @property
    def verdict(self) -> list[str]:
        """What a reader should know about the candidates as a whole."""
        if self.query.words:
            return list(self.notes)
        others = sorted(self._others, key=lambda candidate: candidate.rank)
        standing, bases = [c for c in others if c.stands_out], {c.strangers_from for c in others}
        seen = len(others) < len(self.candidates) or any(view.found for view in self.query.views)
        notes = []
        if standing:
            names = (name_of(c) if c.sighting else f"id {c.id}" for c in standing)
            named = listed([f"rank {c.rank} ({name})" for c, name in zip(standing, names, strict=True)], most=10)
            notes.append(f"Standing out from strangers: {named}.")
        elif self.nobody_stands_out and seen:
            notes.append("No other candidate stands out from strangers.")
        elif self.nobody_stands_out:
            notes.append(
                "No candidate stands out: strangers often score as high, so the person may not be in what was searched."
            )
        if self.exhausted and self.candidates:
            notes.append(
                "Nothing that is left looks more alike than strangers do, so you can stop here. "
                "A poor view of the subject, or one in other clothes, may still be among the rest."
            )
        elif self.exhausted is False and self.nobody_stands_out:
            notes.append("The first ones still look more alike than most strangers do, so they are worth a look.")
        if "model" in bases:
            notes.append(
                "This footage has too few people for a verdict on "
                f"{'the others' if standing else 'these candidates'}; the rates are from figures stored with the model."
            )
        elif None in bases:
            cause = self.unrated or "this footage has too few people to show how strangers score"
            notes.append(f"There is no verdict on {'these' if len(bases) == 1 else 'some'} candidates: {cause}.")
        return notes

    def for_log(self) -> dict[str, Any]:
        query, ids = self.query, [candidate.id for candidate in self.candidates]
        marks = {"subject": query.subject, "rejected": [view.found.id for view in query.rejected if view.found]}
        asked = {"words": query.words} if query.words else marks if query.subject else {}
        return {"views": [view.for_log() for view in query.views], "ids": ids} | asked


@dataclass(frozen=True)
class Unsearched:
    """What a search or a list could not cover."""

    gaps: int  # files in the store that failed, or were read only in part
    store_is_empty: bool
    untimed: int  # files that a time filter left out because their time is not known
    unplaced: int  # files that a camera filter left out because they have no camera
    uncovered: str | None  # why nothing could pass the filters, if no footage does
    partly_covered: str | None  # how much of the time that was asked for the footage covers, if not all

    @staticmethod
    def of(reader: Reader, scope: Scope | None) -> "Unsearched":
        facts = (scope.untimed, scope.unplaced, scope.gap, scope.partial_gap) if scope else (0, 0, None, None)
        return Unsearched(reader.gap_count(), not last_rowid(reader.store), *facts)

    @property
    def remarks(self) -> list[str]:
        gaps, untimed, unplaced = (counted(count, "file") for count in (self.gaps, self.untimed, self.unplaced))
        remarks = {
            f"Coverage has gaps: {gaps} failed or read only in part; see `abos status`.": self.gaps,
            f"The time filter left out {untimed} whose time is unknown, in whole or in part.": self.untimed,
            f"The camera filter left out {unplaced} with no camera; see `abos status`.": self.unplaced,
            str(self.partly_covered): self.partly_covered,
        }
        return [remark for remark, holds in remarks.items() if holds]

    @property
    def why_none(self) -> str:
        return self.uncovered or ("the store holds no people" if self.store_is_empty else "none passes the filters")


@dataclass(frozen=True)
class Results(Unsearched, Sequence[Candidate]):
    """Every query's candidates, one query after another."""

    answers: list[Answer]
    failed: list[tuple[str, str]]  # each query that could not be used, and why

    @cached_property
    def _candidates(self) -> list[Candidate]:
        return [candidate for answer in self.answers for candidate in answer.candidates]

    @overload
    def __getitem__(self, index: int) -> Candidate: ...

    @overload
    def __getitem__(self, index: slice) -> list[Candidate]: ...

    def __getitem__(self, index: Any) -> Any:
        return self._candidates[index]

    def __len__(self) -> int:
        return len(self._candidates)
