"""The sentences that disclose a row's corrections. Every table prints them, so this imports nothing slow."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from abos.text import clock_corrected

if TYPE_CHECKING:
    from abos.store import File, Sighting


def clock_change(file: "File") -> str | None:
    """What was done to a file's times, if anything."""
    return clock_corrected(file.clock_offset) if file.clock_offset and file.began else None


@dataclass(frozen=True)
class Corrections:
    """What was corrected in a row's record, each with what it rests on."""

    clocks: tuple[str, ...]  # what was done to the times of its files
    sighting: tuple[str, ...]  # sentences

    @classmethod
    def of(cls, sighting: "Sighting | None", files: Iterable["File"]) -> "Corrections":
        clocks = (f"{change}, which rests on {x.clock_basis}" for x in files if (change := clock_change(x)))
        return cls(tuple(dict.fromkeys(clocks)), tuple(sighting.corrections) if sighting else ())

    @property
    def sentences(self) -> list[str]:
        """To stand beside the row."""
        return [*(f"Times: {text}." for text in self.clocks), *self.sighting]

    def among_others(self, name: str, place: str) -> list[str]:
        """The same, for a list that covers several rows."""
        return [*(f"{name}: {text}" for text in self.sighting), *(f"{place}: {text}." for text in self.clocks)]
