"""The methods of `Case` for a reviewer's decisions: marks, routes and corrections."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from abos.case.access import AnyId, AnyPath, refuse
from abos.case.finding import Finding
from abos.store import (
    Corrections,
    Files,
    Marks,
    Reader,
    audit,
)
from abos.text import checked_box, id_number

if TYPE_CHECKING:
    from abos.casework import ClockHint, Correction, Coverage, Gap, Listed, Subject
    from abos.media import Picture
    from abos.search import Candidate
    from abos.store import FullEmbeddings
    from abos_models.pictures import Floats


class Reviewing(Finding):
    def mark(
        self,
        subject: str,
        *,
        picture: Picture | None = None,
        box: Sequence[float] | Floats | None = None,
        at: float | None = None,
        accept: Iterable[AnyId] = (),
        reject: Iterable[AnyId] = (),
        clear: Iterable[AnyId] = (),
        remove_picture: Iterable[int] = (),
        note: str | None = None,
        rename: str | None = None,
        reason: str | None = None,
    ) -> Subject:
        """Give a subject a picture, or mark sightings for it by any of their ids. All or nothing is kept.

        A `note` goes on the sightings that this call accepts or rejects, or else on the subject. "" takes it away.
        """
        from abos.casework import mark
        from abos.search import QueryBuilder, QueryLocation

        refuse((picture is None and (box is not None or at is not None), "--box and --at need a --picture"))
        asked = {"accept": accept, "reject": reject, "clear": clear, "remove_picture": remove_picture}
        ids = {name: list(map(id_number, numbers)) for name, numbers in asked.items()}
        verdicts = [(n, x) for name, x in (("accept", True), ("reject", False), ("clear", None)) for n in ids[name]]
        if picture is None and note is None and rename is None and not any(ids.values()):
            return self.subject(subject)
        with self._open(log=True) as store:
            with store.transaction("DEFERRED"):  # the networks run while others may write
                location, model = QueryLocation.of(box, None, at), store.model()
                builder = QueryBuilder(Reader(store), location, partial(self._model.encoder, store))
                views = [] if picture is None else [builder.of_picture(picture)]
            with store.transaction():
                refuse((bool(views) and store.model() != model, "the store's model has just changed; try again"))
                now = mark(Reader(store), subject, views, ids["remove_picture"], verdicts, note, rename)
                pictures = [view.for_log() for view in views]
                renamed = {} if rename is None else {"renamed_from": subject}
                audit.append(store, "mark", reason, subject=now.name, pictures=pictures, note=note, **ids, **renamed)
        return now

    def subject(self, name: str) -> Subject:
        """A subject's pictures and marks."""
        from abos.casework import subject_named

        with self._reading() as reader:
            return subject_named(reader.store, name)

    def subjects(self) -> list[str]:
        """The names of all subjects, oldest first."""
        with self._reading() as reader:
            return list(Marks(reader.store).subjects())

    def route(
        self, subject: str, *, sheet: AnyPath | None = None, report: AnyPath | None = None, whole_scenes: bool = False
    ) -> list[Listed]:
        """A subject's accepted sightings, in order of time."""
        from abos.casework import route_of, subject_named
        from abos.export import Outputs

        outputs = Outputs(sheet, report, whole_scenes)
        with self._reading() as reader:
            name, rows = subject_named(reader.store, subject).name, route_of(reader, subject)
            outputs.draw_route(reader, name, rows)
        self._write(outputs)
        return rows

    def gaps(self, subject: str, *, reason: str | None = None) -> list[Gap]:
        """The gaps in a subject's route: the cameras that were recording, and the best undecided candidates in each.

        Finding those is a search, and is logged as one. So a read-only store gives none.
        """
        from abos.casework import gaps_in

        with self._open() as store:
            read_only = store.read_only

        def search(after: datetime, before: datetime, top: int) -> Sequence[Candidate]:
            return [] if read_only else self.search(subject=subject, after=after, before=before, top=top, reason=reason)

        return gaps_in(self.route(subject), self.coverage, search)

    def coverage(self) -> Coverage:
        """For each camera, the spans that were examined, and the gaps between them."""
        from abos.casework import coverage_of

        with self._reading() as reader:
            return coverage_of(reader)

    def clock_hints(self) -> list[ClockHint]:
        """The cameras whose clocks seem to be out, by the people whom they share with another. Nothing is applied."""
        with self._reading() as reader:
            if len(Files(reader.store).cameras()) < 2:
                return []
            from abos.casework import clock_hints

            return clock_hints(reader)

    def split(self, id: AnyId, *, reason: str | None = None) -> Correction:
        """Begin a new sighting at this detection."""
        from abos.casework import split

        refuse((str(id).strip().lower().startswith("s"), f"{id} is a whole sighting; give the id of one of its views"))
        return self._correct(lambda reader, full: split(reader, full, id_number(id), reason), reason)

    def join(self, one: AnyId, other: AnyId, *, reason: str | None = None) -> Correction:
        """Make one sighting of two from the same camera."""
        from abos.casework import join

        numbers = id_number(one), id_number(other)
        return self._correct(lambda reader, full: join(reader, full, numbers, reason), reason)

    def add(
        self, path: AnyPath, box: Sequence[float] | Floats, at: float | None = None, *, reason: str | None = None
    ) -> Correction:
        """Add someone whom the detector missed, in an indexed still or `at` so many seconds of a video."""
        from abos.casework import add, picture_to_add

        corners = checked_box(box, "--box")
        with self._indexing() as store:
            found = picture_to_add(Reader(store), self._model.encoder(store), Path(path), corners, at)
            return self._correct(lambda reader, full: add(reader, full, *found, reason), reason)

    def set_clock(
        self, camera: str, shows: str | datetime, was: str | datetime, *, reason: str | None = None
    ) -> Correction:
        """Say that when a camera's own clock `shows` one time, it really `was` another. This replaces any offset."""
        from abos.casework import set_clock

        with self._indexing():
            return self._correct(lambda reader, _: set_clock(reader, camera, shows, was, reason), reason)

    def undo(self, number: int | None = None, *, reason: str | None = None) -> Correction:
        """Take back the latest correction, and return it. With a `number`, only if that is still the latest."""
        from abos.casework import undo

        latest = self.corrections()[-1:]
        number = next((each.number for each in latest), None) if number is None else number
        with self._indexing() if latest and latest[0].kind in ("add", "clock") else nullcontext():
            return self._correct(lambda reader, full: undo(reader, full, number), reason, "undo")

    def corrections(self) -> list[Correction]:
        """Those in force, oldest first."""
        from abos.casework import described

        with self._reading() as reader:
            return [described(reader, stored) for stored in Corrections(reader.store).all()]

    def _correct(
        self, change: Callable[[Reader, FullEmbeddings], Correction], reason: str | None, action: str = "correct"
    ) -> Correction:
        from abos.store import FullEmbeddings

        with self._open(log=True) as store, store.transaction():
            done = change(Reader(store), FullEmbeddings(store, self._embed(store)))
            facts = {"correction": done.number, "kind": done.kind, "ids": done.ids, "remarks": done.remarks}
            audit.append(store, action, reason, text=done.text, **facts)
        return done
