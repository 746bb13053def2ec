"""A phone's motion photo: a still, and a few seconds of video around it in the same file."""

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

import av

from abos.media.decoding import Decoded, Decoding
from abos.media.display import DisplayTransform
from abos.media.frames import TRACK_OFFSET, UnreadableError
from abos.media.stills import Still
from abos.media.video import Video

UNTIMED = "a motion photo: the frames of the video inside it have no time"


class MotionPhoto(Video):
    """A video of two tracks. The first is the still alone, as frame 0, and has the file's time."""

    def __init__(self, still: Still, inner: Video) -> None:
        self.still, self.inner, self.file = still, inner, still.file
        self.tracks, self.has_header, self.own = 2, False, still.own
        self.gap, self.untimed, self.recorded, self.taken = None, UNTIMED, [(0, 0)], still.taken()

    @classmethod
    def around(cls, still: Still) -> "MotionPhoto | None":
        """None if the still's video cannot be opened."""
        with suppress(UnreadableError):
            if inner := Video.open(io.BytesIO(still.content[still.video_offset :])):
                return cls(still, inner)
        return None

    def decoding(self, strict: bool = False, track: int = 0) -> AbstractContextManager[Decoding]:  # type: ignore[override]
        return self.inner.decoding(strict)

    def decoded(self) -> Iterator[Decoded]:
        still = Still(self.file)
        picture = av.VideoFrame.from_ndarray(still.read().pixels, "rgb24")
        yield Decoded(picture, (shown := DisplayTransform(picture.width, picture.height), shown), 0, 0)
        try:
            for frame in self.inner.decoded():
                later = frame.sample_time + TRACK_OFFSET
                yield replace(frame, number=frame.number + 1, seconds=None, sample_time=later, pts=None, track=1)
        except UnreadableError as error:
            self.inner.gap = f"it holds {error}"
        self.gap = still.gap if still.damaged else self.inner.gap
