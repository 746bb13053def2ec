"""Reading a detection's full frame from its source file."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from typing import BinaryIO

from abos.media import NotMediaError, Still, UnreadableError, open_media, signature
from abos.store.reader import Reader
from abos.store.records import Detection, File
from abos_models.errors import AbosError
from abos_models.files import sha256_of
from abos_models.pictures import Pixels


class SourceError(AbosError):
    """Its message is "missing", "changed" or "unreadable"."""


@contextmanager
def opened_source(source: File, rehash: bool) -> Iterator[BinaryIO]:
    """Open a source, if it is unchanged. With the same size and dates, it is hashed again only if `rehash` is set."""
    if not source.path.is_file():
        raise SourceError("missing")
    with ExitStack() as stack:
        try:
            file = stack.enter_context(source.path.open("rb"))
            trusted = not rehash and not source.replaced and signature(os.fstat(file.fileno())) == source.signature
            if not trusted and sha256_of(file) != source.sha256:
                raise SourceError("changed")
        except OSError as error:
            raise SourceError("unreadable") from error
        try:
            yield file
        except (UnreadableError, NotMediaError) as error:
            raise SourceError("unreadable") from error


def original_frames(
    reader: Reader, detections: list[Detection], rehash: bool
) -> Iterator[tuple[Detection, Pixels | str]]:
    """Each detection, file by file, with its frame, or with a `SourceError`'s message if there is none."""
    ordered = sorted(detections, key=lambda found: (found.file.id, found.frame or 0))
    for source, group in groupby(ordered, key=lambda found: found.file):
        waiting, problem = list(group), "unreadable"
        try:
            with suppress(OSError), opened_source(source, rehash) as file:
                media = open_media(file, source.path)
                if isinstance(media, Still) or waiting[0].frame is None:
                    pixels = (media if isinstance(media, Still) else Still(file)).read(source.rotation or 0).pixels
                    while waiting:
                        yield waiting.pop(0), pixels
                else:
                    for frame in media.find({found.frame or 0: reader.frame_ref(found) for found in waiting}):
                        while waiting and waiting[0].frame == frame.number:
                            yield waiting.pop(0), frame.pixels
        except SourceError as error:
            problem = str(error)
        yield from ((found, problem) for found in waiting)
