"""Going back to a detection's source, for its whole frame."""

import os
from collections.abc import Iterator
from itertools import groupby

from abos.media.opening import open_media
from abos.media.stills import Still
from abos.media.walking import signature
from abos.store.reading import Detection, Reader
from abos_models.errors import AbosError
from abos_models.files import sha256_of
from abos_models.pictures import Pixels


def original_frames(
    reader: Reader, detections: list[Detection], rehash: bool
) -> Iterator[tuple[Detection, Pixels | str]]:
    """Each detection, file by file, with its frame or with why there is none: "missing", "changed" or "unreadable".

    A file whose size and dates are as they were is hashed again only if `rehash` is set.
    """
    ordered = sorted(detections, key=lambda found: (found.file.id, found.frame or 0))
    for source, group in groupby(ordered, key=lambda found: found.file):
        waiting = list(group)
        problem = "changed"
        try:
            if not source.path.is_file():
                raise FileNotFoundError
            with source.path.open("rb") as file:
                trusted = not rehash and not source.replaced and signature(os.fstat(file.fileno())) == source.signature
                if trusted or sha256_of(file) == source.sha256:
                    media = open_media(file, source.path)
                    if isinstance(media, Still) or waiting[0].frame is None:
                        pixels = (media if isinstance(media, Still) else Still(file)).read(source.turn or 0).pixels
                        while waiting:
                            yield waiting.pop(0), pixels
                    else:
                        for frame in media.find({found.frame or 0: reader.mark_of(found) for found in waiting}):
                            while waiting and waiting[0].frame == frame.number:
                                yield waiting.pop(0), frame.pixels
                    problem = "unreadable"
        except FileNotFoundError:
            problem = "missing"
        except (OSError, AbosError):
            problem = "unreadable"
        yield from ((found, problem) for found in waiting)
