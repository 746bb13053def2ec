"""What a sources table makes of files, worked out from their names and headers, before anything is indexed."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from abos.index.plan import Scan, regular_files, suggest_rows
from abos.index.rules import FileRules, Rulebook
from abos.media import FileListing, case_zone, later
from abos.store import Clock, Files, Store, Timing, rehearsal
from abos.text import iso


@dataclass(frozen=True)
class FilePreview:
    """How a file would be dated. The attributes are the keys of `abos index --dry-run --json`."""

    path: Path
    camera: str | None
    time: datetime | None
    end: datetime | None
    time_from: str | None
    time_reason: str | None


@dataclass(frozen=True)
class Header:
    """What is known of a picture or a video before it is examined."""

    camera: str | None
    clock: Clock

    @property
    def length(self) -> float | None:
        """The seconds of the clock that it covers."""
        return self.clock.source.stated_length(self.clock.taken) or self.clock.length

    @property
    def zone(self) -> tuple[str, bool] | None:
        """As `case_zone` counts it."""
        if not ((began := self.clock.began) and began.tzinfo):
            return None
        return self.clock.zone or began.isoformat()[-6:], bool(self.clock.zone)


def _read_header(store: Store, path: Path, signature: str, file_rules: FileRules | None) -> Header | None:
    """None if it is not media, or cannot be opened. What the store knows of an unchanged file comes first."""
    from abos.media import NotMediaError, Still, UnreadableError, open_media

    row = Files(store).at(path)
    if row and row.signature == signature:
        camera, clock = row.camera, Timing(store).clock_of(row.id)._replace(case_zone=None)
    else:
        row, camera, clock = None, None, Clock._make([None] * len(Clock._fields))
    for name, rule in file_rules.rules.items() if file_rules else ():
        if name == "camera":
            camera = str(rule.value)
        elif name in ("zone", "offset", "end"):
            clock = clock._replace(**{name: rule.value})  # type: ignore[arg-type]
        elif name == "start" and rule.spent_on in (None, row and row.sha256):
            clock = clock._replace(start=str(rule.value), start_from=rule.origin)
    if (corrected := Timing(store).corrected_offset(camera)) is not None:
        clock = clock._replace(offset=corrected)
    with suppress(OSError, NotMediaError, UnreadableError), path.open("rb") as file:
        if isinstance(media := open_media(file, path), Still):
            return Header(camera, clock._replace(taken=iso(media.taken())))
        with media.decoding() as decoding:
            # Only a length from a header is trusted, since timestamps may jump.
            length = clock.length or (media.has_header and decoding.stated) or media.length
        return Header(camera, clock._replace(video=True, taken=iso(media.taken), length=length))
    return None


def read_headers(store: Store, listing: FileListing, file_rules: dict[Path, FileRules]) -> dict[Path, Header]:
    """Those of the listed files that are media."""
    paths = regular_files(listing)
    headers = (
        (path, _read_header(store, path, str(listing[os.fsencode(path)]), file_rules.get(path))) for path in paths
    )
    return {path: header for path, header in headers if header}


def in_case_zone(headers: dict[Path, Header], known: Counter[tuple[str, bool]]) -> dict[Path, Header]:
    """The same, with the zone that the case will have once they have joined the files that are `known`."""
    zone = case_zone(known + Counter(filter(None, (header.zone for header in headers.values()))))
    return {path: Header(header.camera, header.clock._replace(case_zone=zone)) for path, header in headers.items()}


def _preview(path: Path, header: Header) -> FilePreview:
    clock = header.clock
    if not (began := clock.began):
        return FilePreview(path, header.camera, None, None, None, clock.undated)
    end = later(began, header.length) if header.length else None
    return FilePreview(path, header.camera, began, end, clock.evidence, clock.untimed)


def preview_files(store: Store | None, found: Scan) -> list[FilePreview]:
    """By the scan's table, and by the rules of the store if there is one. Nothing is written."""
    found.check_any(None)
    with rehearsal(store) as scratch:
        known = store or scratch
        file_rules = Rulebook(scratch, found.table, found.roots).of(regular_files(found.listing), Files(known))
        headers = in_case_zone(read_headers(known, found.listing, file_rules), Timing(known).zones())
    suggest_rows(path for path, header in headers.items() if not header.clock.evidence)
    return [_preview(path, header) for path, header in headers.items()]
