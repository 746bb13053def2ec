"""Building a query: from a picture, a detection's id or a subject to the embeddings of one person."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abos.media import Picture, decode_thumbnail, is_grey, label_of, read_picture, rotated, thumbnail
from abos.search.query_person import AmbiguousQueryError, choose_person, inside_bars, without_boxes
from abos.store import (
    Box,
    Detection,
    FullEmbeddings,
    Marks,
    Reader,
    Sightings,
    Store,
    SubjectPicture,
    checked_name,
    embeddings_of,
    is_grey_detection,
    marks_of,
    unpack,
)
from abos.text import check_box_fits, checked_box
from abos_models.cascade import query_embedding
from abos_models.encoder import Encoder, QueryEncoder
from abos_models.errors import AbosError
from abos_models.pictures import Floats, Pixels, cut, unit

SOME_VIEWS = 8
HALF = 0.25  # a query that lacks this share of the person's height gets partial-body matching


@dataclass(frozen=True)
class View:
    """One crop of the person who is searched for, with its embedding and its origin."""

    label: str  # as given
    embedding: Floats
    jpeg: bytes
    sha256: str | None
    frame: int | None
    box: Box
    grey: bool = False
    cut: float = 0  # the share of the person's height that is missing below the crop
    crop: Pixels | None = None
    pictured: bool = True  # False for a bare embedding
    # Only for a detection in the store:
    found: Detection | None = None
    camera_key: int | None = None
    # More than `embedding` alone, for the default score: its sighting's embedding, or else both embedders' together.
    whole: Floats | None = None
    frames: Floats | None = None  # the embeddings of a few of its sighting's views

    @property
    def track_id(self) -> int | None:
        return self.found.track_id if self.found else None

    def pixels(self) -> Pixels:
        return decode_thumbnail(self.jpeg) if self.crop is None else self.crop

    def for_log(self) -> dict[str, Any]:
        return {"query": self.label, "sha256": self.sha256, "frame": self.frame, "box": self.box}


@dataclass(frozen=True)
class Query:
    """One person to search for, by one or more views, or by words alone."""

    views: Sequence[View]
    subject: str | None = None
    rejected: Sequence[View] = ()
    reviewed: frozenset[int] = frozenset()  # rows that are marked already, and so are not listed
    words: str | None = None  # the description, as it was understood

    @property
    def label(self) -> str:
        if self.words:
            return f'--words "{self.words}"'
        return f"--subject {self.subject}" if self.subject else " + ".join(view.label for view in self.views)

    @property
    def grey(self) -> bool:
        return all(view.grey for view in self.views)

    @property
    def cut(self) -> float:
        return min(view.cut for view in self.views)


@dataclass(frozen=True)
class QueryLocation:
    """Where in a query file the person is, as far as the user says."""

    box: Box | None = None
    frame: int | None = None
    seconds: float | None = None

    @classmethod
    def of(cls, box: Sequence[float] | Floats | None, frame: int | None, seconds: float | None) -> "QueryLocation":
        return cls(None if box is None else checked_box(box, "--box"), frame, seconds)


@dataclass(frozen=True)
class Ambiguity:
    """A query picture with several people to choose from."""

    label: str
    jpeg: bytes
    choices: list[tuple[bytes, Box]]


def _rounded(box: Floats) -> Box:
    x1, y1, x2, y2 = (round(value, 1) for value in box.tolist())
    return x1, y1, x2, y2


def _locate(picture: Pixels, frame: Floats, drawn: Floats, encoder: Encoder) -> Box | None:
    boxes, confidences = encoder.detect(cut(picture, frame))
    chosen = choose_person(
        boxes + np.tile(frame[:2], 2), confidences, encoder.info.inference.sure_confidence, frame, drawn
    )
    return None if chosen is None else _rounded(chosen)


def refined(query: Query, full: FullEmbeddings) -> Query:
    """The query, with each stored detection's quick embedding replaced by its full one."""

    def both(view: View, new: Floats) -> View:
        whole = query_embedding(new, view.embedding) if view.whole is None else view.whole
        return replace(view, embedding=new, whole=whole)

    def each(views: Sequence[View]) -> list[View]:
        stored = iter(full.of([view.found.rowid for view in views if view.found]))
        return [both(view, next(stored)) if view.found else view for view in views]

    return replace(query, views=each(query.views), rejected=each(query.rejected)) if full.in_use else query


def _stored_views(reader: Reader, numbers: Sequence[int]) -> list[View]:
    """Stored detections as views, with their sightings' embeddings. A subject may have hundreds."""
    detections, store = list(map(reader.detection, numbers)), reader.store
    wholes = Sightings(store).embeddings(found.track_id for found in detections)
    wanted = [[x.rowid, *(reader.spread_over(x.row, SOME_VIEWS) if x.row in wholes else ())] for x in detections]
    embeddings = np.split(embeddings_of(store, list(chain(*wanted))), np.cumsum(list(map(len, wanted)), dtype=int))
    return [
        View(
            f"--id {found.id}",
            own[0],
            reader.thumbnail(found.rowid),
            found.file.sha256,
            found.frame,
            found.box,
            is_grey_detection(store, found.rowid),
            found=found,
            camera_key=found.file.camera_key,
            whole=wholes.get(found.row),
            frames=own[1:] if found.row in wholes else None,
        )
        for found, own in zip(detections, embeddings[:-1], strict=True)
    ]


def view_of(reader: Reader, number: int) -> View:
    return _stored_views(reader, [number])[0]


def _subject_view(store: Store, picture: SubjectPicture) -> View:
    facts, crop = picture.facts, decode_thumbnail(picture.jpeg)
    embedding = unpack(store, [0], [picture.vector])[0]
    where = picture.sha256, facts["frame"], tuple(facts["box"])
    return View(facts["label"], embedding, thumbnail(crop), *where, facts["grey"], facts["cut"], crop)


def subject_query(reader: Reader, name: str) -> Query:
    """A subject's pictures and accepted sightings as one query, with its rejected ones as negatives."""
    name, subject = Marks(reader.store).named(checked_name(name))
    marks, pictures = marks_of(reader.store, name), Marks(reader.store).pictures(subject)
    accepted, rejected = (_stored_views(reader, [y.id for y in marks if y.accepted == x]) for x in (True, False))
    views = [*(_subject_view(reader.store, picture) for picture in pictures), *accepted]
    return Query(views, name, rejected, frozenset(each.row for each in marks))


class QueryBuilder:
    """Makes views from pictures and ids, and collects the ones that could not be used."""

    def __init__(self, reader: Reader, location: QueryLocation, encoder: Callable[[], QueryEncoder]) -> None:
        self.reader, self.location, self.encoder = reader, location, encoder
        self.failed: list[tuple[str, str]] = []  # each label, with the cause
        self.ambiguities: list[Ambiguity] = []

    def views(self, pictures: Sequence[Picture], ids: Sequence[int], vectors: Sequence[ArrayLike] = ()) -> list[View]:
        makers: list[tuple[str, Callable[[], View]]] = []
        makers += [(label_of(given), partial(self.of_picture, given)) for given in pictures]
        makers += [(f"--id {number}", partial(view_of, self.reader, number)) for number in ids]
        makers += [(label := f"<vector {n}>", partial(self.of_vector, label, x)) for n, x in enumerate(vectors, 1)]
        views = []
        for label, make in makers:
            try:
                views.append(make())
            except AbosError as error:
                self.failed.append((label, str(error)))
        return views

    def of_vector(self, label: str, given: ArrayLike) -> View:
        """A view of a bare embedding. Sheets and reports show a blank picture, and the log has the vector's hash."""
        vector, size = np.asarray(given, np.float32), self.reader.store.dimensions
        if vector.shape != (size,) or not np.isfinite(vector).all() or not vector.any():
            raise AbosError(f"give each vector as {size} finite numbers that are not all zero")
        blank, sha256 = thumbnail(np.full((64, 32, 3), 128, np.uint8)), hashlib.sha256(vector.tobytes()).hexdigest()
        return View(label, unit(vector), blank, sha256, None, (0, 0, 0, 0), pictured=False)

    def of_picture(self, given: Picture) -> View:
        """Find the person in a picture, unless the location gives a box, and embed them."""
        frame, sha256 = read_picture(given, self.location.frame, self.location.seconds)
        picture, drawn = without_boxes(rotated(frame.pixels, self.reader.rotation_of(sha256)))
        box, encoder = self.location.box, self.encoder()
        if box:
            check_box_fits(box, picture.shape)
        inside = np.array(inside_bars(picture), np.float32)
        try:
            box = box or _locate(picture, inside, drawn, encoder)
        except AmbiguousQueryError as ambiguity:
            choices = [(thumbnail(cut(picture, each)), _rounded(each)) for each in ambiguity.boxes]
            self.ambiguities.append(Ambiguity(label_of(given), thumbnail(picture), choices))
            raise
        crop = cut(picture, box or inside)
        embedding, lacks = encoder.embed_query(picture, np.array(box or inside, np.float32), tight=not box)
        grey = is_grey(cut(picture, inside))
        origin = sha256, frame.number, box or _rounded(inside)
        return View(label_of(given), embedding, thumbnail(crop), *origin, grey, lacks * (lacks >= HALF), crop)
