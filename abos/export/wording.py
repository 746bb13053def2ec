"""What is said of a sighting wherever its pictures go: why it ended, its copies, and each correction with its basis."""

from abos.casework import Listed
from abos.store import Detection, File, Reader, Sighting
from abos.text import clock_corrected, counted, short_path, sighting_name

ENDINGS = {
    "left": "It ends as the person leaves the picture.",
    "hidden": "It ends as the person goes out of sight within the picture.",
    "recording stopped": "It ends because the recording stops; the person may have stayed.",
    "split": "It ends where a reviewer split it.",
    None: "Why it ends is not known.",
}


def name_of(found: Detection) -> str:
    return sighting_name(found.sighting_id) if found.sighting_id else f"id {found.id}"


def ending(sighting: Sighting | None) -> str | None:
    return ENDINGS[sighting.ended] if sighting and sighting.ended else None


def look_alikes(row: Detection) -> str | None:
    """The sightings that a row of `list --people` stands for, if they are several."""
    members = row.members if isinstance(row, Listed) else ()
    return ", ".join(map(name_of, members)) if members[1:] else None


def clock_change(file: File) -> str | None:
    """What was done to a file's times, if anything."""
    return clock_corrected(file.clock_offset) if file.clock_offset and file.began else None


def _files_of(reader: Reader, found: Detection) -> list[Detection]:
    """A view in each of its sighting's files."""
    sighting = reader.sighting(found)
    return [part[0] for part in reader.parts_of(found)] if sighting and sighting.files > 1 else [found]


def clock_corrections(reader: Reader, found: Detection) -> list[str]:
    """What was done to the times of its sighting's files, and what that rests on."""
    files = (view.file for view in _files_of(reader, found))
    return list(dict.fromkeys(f"{clock_change(x)}, which rests on {x.clock_basis}" for x in files if clock_change(x)))


def corrections(reader: Reader, found: Detection) -> list[str]:
    """A sentence for each correction to its sighting, or to its camera's clock."""
    sighting = reader.sighting(found)
    clocks = [f"Times: {text}." for text in clock_corrections(reader, found)]
    return [*clocks, *(sighting.corrections if sighting else ())]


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
