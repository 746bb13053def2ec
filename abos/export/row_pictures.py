"""The pictures on a sheet or in an HTML report. Each shows its own row's person, unless whole scenes are asked for."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np

from abos.export.appearance import checked_views, spread
from abos.export.background import Background
from abos.export.redaction import outlined
from abos.export.redactor import AROUND, Networks, Redactor
from abos.export.stills import redacted_crop, redacted_still, redacted_thumbnail
from abos.media import decode_thumbnail, thumbnail
from abos.model import StoredModel
from abos.store import Detection, Reader, SourceError
from abos_models.outlines.segmenter import Segmenter
from abos_models.pictures import Pixels

LEGIBLE = 0.25  # the least share of a thumbnail's upper half that is sharp, for a reviewer to judge it
OTHER_VIEWS = 8


class RowPictures:
    def __init__(self, reader: Reader, whole_scenes: bool) -> None:
        self.reader, self.whole_scenes = reader, whole_scenes
        self._background: tuple[object, Background | None] = None, None  # the latest, after its file and its minutes

    @cached_property
    def _segmenter(self) -> Segmenter:
        return Segmenter()

    @cached_property
    def _networks(self) -> Networks:
        return Networks.of(self.reader.store, StoredModel().encoder(self.reader.store))

    def crop(self, jpeg: bytes) -> bytes:
        return jpeg if self.whole_scenes else thumbnail(redacted_crop(self._segmenter, decode_thumbnail(jpeg))[0])

    def thumbnail(self, found: Detection) -> bytes:
        if self.whole_scenes:
            return self.reader.thumbnail(found.rowid)
        return thumbnail(redacted_thumbnail(self._segmenter, self.reader, found)[0])

    def legible_thumbnail(self, found: Detection) -> tuple[bytes, Detection, bool]:
        """Of another of its views, if redaction leaves little of this. Also that view, and whether enough shows."""
        if self.whole_scenes:
            return self.thumbnail(found), found, True

        def views() -> Iterator[Detection]:
            yield found
            yield from spread(checked_views(self.reader, found), OTHER_VIEWS)

        own = None
        for view in views():
            pixels, sharp = redacted_thumbnail(self._segmenter, self.reader, view)
            if sharp[: len(sharp) // 2].mean() >= LEGIBLE:
                return thumbnail(pixels), view, True
            own = own or thumbnail(pixels)
        return own or b"", found, False

    def scene(self, found: Detection, pixels: Pixels) -> Pixels:
        """Rows that follow each other in a video share a background. The frames around a row's are not watched."""
        if self.whole_scenes:
            return outlined(pixels, np.array(found.box, np.float32))
        redactor = Redactor(self._networks, self.reader, found)
        if found.frame is not None:
            if self._background[0] != (period := (found.file.content, (found.seconds or 0) // AROUND)):
                with suppress(SourceError):
                    redactor.learn_background([(found.file, found.frame, found.frame)], lambda: None)
                self._background = period, redactor.background
            redactor.background = self._background[1]
        redactor.watch_still(found, pixels)
        return redacted_still(redactor, found, pixels)[0]
