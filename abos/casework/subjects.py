"""Subjects: marking sightings as accepted or rejected, a subject's pictures, and its route."""

import io
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from PIL import Image

from abos.casework.listing import Listed, as_listed
from abos.casework.stays import entry_and_exit
from abos.media import decode_thumbnail, seconds_between, time_origin
from abos.search import View
from abos.store import Marks, Reader, Store, SubjectPicture, checked_name, checked_note, marks_of, pack
from abos_models.encoder import Encoder
from abos_models.errors import AbosError

KEPT_PICTURE = (512, 512)


@dataclass(frozen=True)
class Subject:
    """A label that the user has given to someone whom they are looking for."""

    name: str
    pictures: dict[int, str]  # each one's number, and its name as it was given
    accepted: list[int]  # for each sighting, the id by which it was marked
    rejected: list[int]
    note: str | None = None  # on the subject as a whole
    notes: dict[int, str] = field(default_factory=dict)  # on sightings, by the ids above


def subject_named(store: Store, name: str) -> Subject:
    name, number = Marks(store).named(checked_name(name))
    pictures, marks = {each.id: each.facts["label"] for each in Marks(store).pictures(number)}, marks_of(store, name)
    accepted, rejected = ([mark.id for mark in marks if mark.accepted == x] for x in (True, False))
    notes = {mark.id: mark.note for mark in marks if mark.note}
    return Subject(name, pictures, accepted, rejected, Marks(store).subject_note(number), notes)


def _kept(view: View) -> SubjectPicture:
    """The crop as it is stored: large enough to be embedded again by another model."""
    image, file = Image.fromarray(view.pixels()), io.BytesIO()
    image.thumbnail(KEPT_PICTURE)
    image.save(file, "JPEG", quality=95, subsampling=0)
    path = os.fsencode(os.path.realpath(view.label)) if os.path.isfile(view.label) else None
    facts = {"label": view.label, "frame": view.frame, "box": list(view.box), "grey": view.grey, "cut": view.cut}
    return SubjectPicture(0, path, view.sha256 or "", facts, file.getvalue(), pack(view.embedding))


def mark(
    reader: Reader,
    name: str,
    views: Sequence[View],
    removed: Sequence[int],
    verdicts: Sequence[tuple[int, bool | None]],
    note: str | None = None,
    rename: str | None = None,
) -> Subject:
    """Change a subject, within a transaction. A verdict is an id and whether it is accepted; None clears its mark.

    The `note` goes on the sightings that are accepted or rejected here, or without any verdict on the subject.
    """
    marks, name = Marks(reader.store), checked_name(name)
    makes = views or any(accepted is not None for _, accepted in verdicts)
    name, subject = marks.find(name) or (marks.add_subject(name) if makes else marks.named(name))
    rows: dict[int, tuple[int, bool | None]] = {}
    for number, accepted in verdicts:
        other, verdict = rows.setdefault(reader.detection(number).row, (number, accepted))
        if verdict != accepted:
            both = f"id {number} has" if other == number else f"the ids {other} and {number} are one sighting, with"
            raise AbosError(f"{both} two different marks; nothing was marked")
    for earlier in marks.of(subject):
        if earlier.row in rows and rows[earlier.row][1] != earlier.accepted:
            marks.put(subject, earlier.id, None)
    for number, accepted in verdicts:
        marks.put(subject, number, accepted)
    if note is not None:
        if verdicts and all(accepted is None for _, accepted in verdicts):
            raise AbosError("a note cannot go on a mark that is cleared; give --accept or --reject with --note")
        marks.put_note(subject, rows, checked_note(note))
    pictures = marks.pictures(subject)
    if unknown := set(removed) - {picture.id for picture in pictures}:
        raise AbosError(f"{name} has no picture {min(unknown)}; `abos mark {name}` lists them")
    marks.remove_pictures(list(removed))
    for picture in map(_kept, views):
        if all((each.sha256, each.jpeg) != (picture.sha256, picture.jpeg) or each.id in removed for each in pictures):
            marks.add_picture(subject, picture)
    if rename is not None:
        if (taken := marks.find(name := checked_name(rename))) and taken[1] != subject:
            raise AbosError(f"there is a subject {taken[0]} already; nothing was changed")
        marks.rename(subject, name)
    return subject_named(reader.store, name)


def embed_pictures(store: Store, encoder: Encoder) -> None:
    """Embed every subject's pictures again, within a transaction."""
    marks = Marks(store)
    for picture in marks.pictures():
        marks.set_vector(picture.id, pack(encoder.embed_crops([decode_thumbnail(picture.jpeg)])[0]))


def in_order(rows: Sequence[Listed]) -> list[Listed]:
    """Sort by time of entry; and then the rows without one, by path and frame."""
    entries = {row.id: time for row in rows if (time := entry_and_exit(row)[0])}
    origin = time_origin(entries.values())

    def sort_key(row: Listed) -> tuple[object, ...]:
        elapsed = seconds_between(origin, entries[row.id]) if origin and row.id in entries else math.inf
        return elapsed, row.path, (row.sighting.first_frame if row.sighting else row.frame) or 0

    return sorted(rows, key=sort_key)


def route_of(reader: Reader, name: str, accepted: bool = True) -> list[Listed]:
    """A subject's accepted sightings, or its rejected ones, in order of time. Each is shown by its clearest view."""
    marked = [(reader.detection(x.id), x.note) for x in marks_of(reader.store, name) if x.accepted == accepted]
    return in_order([replace(as_listed(reader, reader.clearest(found)), note=note) for found, note in marked])
