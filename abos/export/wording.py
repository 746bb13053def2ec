"""What is said of a sighting wherever its pictures go: why it ended, its copies, and each correction with its basis."""

from collections.abc import Iterable

from abos.casework import Listed
from abos.export.disclosure import Corrections
from abos.media import Seconds, sample_time
from abos.store import Detection, Reader, Sighting, Skims, name_of
from abos.text import counted, short_path

ENDINGS = {
    "left": "It ends as the person leaves the picture.",
    "hidden": "It ends as the person goes out of sight within the picture.",
    "recording stopped": "It ends because the recording stops; the person may have stayed.",
    "split": "It ends where a reviewer split it.",
    None: "Why it ends is not known.",
}


def ending(sighting: Sighting | None) -> str | None:
    return ENDINGS[sighting.ended] if sighting and sighting.ended else None


def look_alikes(row: Detection) -> str | None:
    """The sightings that a row of `list --people` stands for, if they are several."""
    members = row.members if isinstance(row, Listed) else ()
    return ", ".join(map(name_of, members)) if members[1:] else None


def _files_of(reader: Reader, found: Detection) -> list[Detection]:
    """A view in each of its sighting's files."""
    sighting = reader.sighting(found)
    return [part[0] for part in reader.parts_of(found)] if sighting and sighting.files > 1 else [found]


def corrections(reader: Reader, found: Detection) -> Corrections:
    """To its sighting, and to the clocks of all of that sighting's files."""
    return Corrections.of(reader.sighting(found), (view.file for view in _files_of(reader, found)))


def skimming(reader: Reader, found: Detection) -> list[str]:
    """A sentence, if some of its sighting is in video that was only skimmed."""
    skims, spacings = Skims(reader.store), list[float]()
    for part in reader.parts_of(found):
        if coarse := skims.coarseness(part[0].file.content or 0):
            times = (sample_time(view.frame or 0, view.seconds) for view in part)
            spacings += [coarse.spacing] * any(is_skimmed(coarse.filled, time) for time in times)
    if not spacings:
        return []
    apart = f"{max(spacings):g} s"
    return [f"Its video was only skimmed, so it may begin up to {apart} earlier, and end as much later."]


def is_skimmed(filled: Iterable[Seconds], time: float) -> bool:
    """Whether a time in a skimmed video is outside the periods that have been filled in since."""
    return not any(start <= time <= end for start, end in filled)


def copies(reader: Reader, found: Detection, *, named: bool) -> list[str]:
    """A sentence for each file of its sighting that is also kept under another path.

    A hand-over only counts them, since a copy's path may tell its receiver of another case.
    """
    sentences = []
    for view in _files_of(reader, found):
        if others := reader.copies_of(view):
            where = (
                f"as {', '.join(map(short_path, others))}" if named else f"under {counted(len(others), 'other path')}"
            )
            sentences.append(f"{view.path.name} is also kept {where}.")
    return sentences
