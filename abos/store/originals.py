"""Going back to a detection's source, for its whole frame."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from typing import BinaryIO

from abos.media.frames import NotMediaError, UnreadableError
from abos.media.opening import open_media
from abos.media.stills import Still
from abos.media.walking import signature
from abos.store.reading import Reader
from abos.store.records import Detection, File
from abos_models.errors import AbosError
from abos_models.files import sha256_of
from abos_models.pictures import Pixels


class SourceError(AbosError):
    """Its message is "missing", "changed" or "unreadable"."""


@contextmanager
def opened_source(source: File, rehash: bool) -> Iterator[BinaryIO]:
    """A file whose size and dates are as they were is hashed again only if `rehash` is set."""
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
    """Each detection, file by file, with its frame or with why there is none, as a `SourceError` has it."""
    ordered = sorted(detections, key=lambda found: (found.file.id, found.frame or 0))
    for source, group in groupby(ordered, key=lambda found: found.file):
        waiting, problem = list(group), "unreadable"
        try:
            with suppress(OSError), opened_source(source, rehash) as file:
                media = open_media(file, source.path)
                if isinstance(media, Still) or waiting[0].frame is None:
                    pixels = (media if isinstance(media, Still) else Still(file)).read(source.turn or 0).pixels
                    while waiting:
                        yield waiting.pop(0), pixels
                else:
                    for frame in media.find({found.frame or 0: reader.mark_of(found) for found in waiting}):
                        while waiting and waiting[0].frame == frame.number:
                            yield waiting.pop(0), frame.pixels
        except SourceError as error:
            problem = str(error)
        yield from ((found, problem) for found in waiting)
