"""A subject: the pictures and marks that a reviewer has given it, and the query and the route that they make."""

import io
import math
import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

from abos.media.clocks import seconds_between, time_origin
from abos.media.stills import pixels_of, thumbnail
from abos.search.listing import Listed, as_listed
from abos.search.queries import Query, View, view_of
from abos.store.embeddings import pack, unpack
from abos.store.marks import Mark, Marks, SubjectPicture
from abos.store.reading import Reader
from abos.store.sightings import Sightings
from abos.store.store import Store
from abos_models.encoder import Encoder
from abos_models.errors import AbosError

LONGEST_NAME = 80
KEPT_PICTURE = (512, 512)


@dataclass(frozen=True)
class Subject:
    """A label that the user has given to someone whom they are looking for."""

    name: str
    pictures: dict[int, str]  # each one's number, and its name as it was given
    accepted: list[int]  # for each sighting, the id by which it was marked
    rejected: list[int]


def checked_name(name: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise AbosError(f"a subject is a label of 1 to {LONGEST_NAME} printable characters, such as red-jacket")
    return name


def marks_of(store: Store, name: str) -> list[Mark]:
    """One for each sighting, oldest first."""
    marks, firsts = Marks(store), dict[int, Mark]()
    for mark in marks.of(marks.named(checked_name(name))[1]):
        firsts.setdefault(mark.row, mark)
    return list(firsts.values())


def subject_named(store: Store, name: str) -> Subject:
    name, number = Marks(store).named(checked_name(name))
    pictures, marks = {each.id: each.facts["label"] for each in Marks(store).pictures(number)}, marks_of(store, name)
    return Subject(name, pictures, *([mark.id for mark in marks if mark.accepted == x] for x in (True, False)))


def _kept(view: View) -> SubjectPicture:
    """Large enough to be embedded again by another model."""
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
) -> Subject:
    """Within a transaction. A verdict is an id, and whether its sighting is accepted; None clears its mark."""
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
    pictures = marks.pictures(subject)
    if unknown := set(removed) - {picture.id for picture in pictures}:
        raise AbosError(f"{name} has no picture {min(unknown)}; `abos mark {name}` lists them")
    marks.remove_pictures(list(removed))
    for picture in map(_kept, views):
        if all((each.sha256, each.jpeg) != (picture.sha256, picture.jpeg) or each.id in removed for each in pictures):
            marks.add_picture(subject, picture)
    return subject_named(reader.store, name)


def embed_pictures(store: Store, encoder: Encoder) -> None:
    """Within a transaction: every subject's, again."""
    marks = Marks(store)
    for picture in marks.pictures():
        marks.set_vector(picture.id, pack(encoder.embed_crops([pixels_of(picture.jpeg)])[0]))


def _view(store: Store, picture: SubjectPicture) -> View:
    facts, crop = picture.facts, pixels_of(picture.jpeg)
    embedding = unpack(store, [0], [picture.vector])[0]
    where = picture.sha256, facts["frame"], tuple(facts["box"])
    return View(facts["label"], embedding, thumbnail(crop), *where, facts["grey"], facts["cut"], crop)


def query_for(reader: Reader, name: str) -> Query:
    name, subject = Marks(reader.store).named(checked_name(name))
    marks, pictures = marks_of(reader.store, name), Marks(reader.store).pictures(subject)
    accepted, rejected = ([view_of(reader, each.id) for each in marks if each.accepted == x] for x in (True, False))
    views = [*(_view(reader.store, picture) for picture in pictures), *accepted]
    return Query(views, name, rejected, frozenset(each.row for each in marks))


def in_order(rows: Sequence[Listed]) -> list[Listed]:
    """By the time of entry; and then those without one, by path and frame."""
    entries = {row.id: time for row in rows if (time := row.sighting.first_time if row.sighting else row.time)}
    origin = time_origin(entries.values())

    def place(row: Listed) -> tuple[object, ...]:
        elapsed = seconds_between(origin, entries[row.id]) if origin and row.id in entries else math.inf
        return elapsed, row.path, row.sighting.first_frame if row.sighting else row.frame or 0

    return sorted(rows, key=place)


def route_of(reader: Reader, name: str, accepted: bool = True) -> list[Listed]:
    """Each by its clearest view. A sighting from 0.2.0 may hold several people, so that is the one that was marked."""
    marked = [reader.detection(each.id) for each in marks_of(reader.store, name) if each.accepted == accepted]
    trusted = Sightings(reader.store).embeddings(found.walk for found in marked)
    return in_order([as_listed(reader, reader.clearest(x) if x.walk in trusted else x) for x in marked])
