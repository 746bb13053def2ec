"""A video's own clock: each frame's seconds since the file's start, and the intervals in which it was recording."""

import av

from abos.media.decoding import LEAP, Decoding
from abos.media.intervals import MAX_SEAM, Seconds
from abos.text import position

JITTER, BACK = 0.25, 1  # seconds for which timestamps may stall, and by which they may go back
LONGEST_LEAD = 120  # seconds by which sound may begin before the video. If it is earlier, it has another clock
# The longest leap forward that is taken for a pause, in seconds. In these containers timestamps may restart anywhere.
# A transport stream shows where they do; but its clock wraps after 26 hours, so a longer leap may be one backwards.
LONGEST_PAUSE, LONGEST_PAUSES = 366 * 86400, {"mpegts": 13 * 3600, "mpeg": LEAP, "hxvs": LEAP}
NO_STAMPS = "its frames have no timestamps"


class Timestamps:
    """Converts pts to seconds, for as long as the stream's timestamps are plausible. Give it every frame, in order."""

    def __init__(self, decoding: Decoding) -> None:
        self.decoding = decoding
        self.origin: int | None = None  # the first pts
        self.before = 0.0  # the seconds at that pts
        self.last = -decoding.step  # the latest seconds that were trusted
        self.sample_time = self.last  # the latest frame's seconds, or an estimate of them
        self.stalled, self.lost = 0, False
        self.fault: str | None = None  # why some frames have no time
        self.recorded: list[Seconds] = []  # the intervals that have frames, with the pauses between them

    def tell(self, stamp: int | None) -> float | None:
        """The next frame's seconds, or None if its timestamp is missing or implausible."""
        step = self.decoding.step
        if (seconds := None if self.lost else self._counted() if stamp is None else self._stamped(stamp)) is None:
            self.sample_time += step
            return None
        self.sample_time = self.last = seconds
        goes_on = self.recorded and seconds - self.recorded[-1][1] <= max(MAX_SEAM, step)
        self.recorded.append((self.recorded.pop()[0] if goes_on else round(seconds, 6), round(seconds + step, 6)))
        return round(seconds, 6)

    def _counted(self) -> float | None:
        """Seconds for a frame without a pts. An MPEG program stream stamps only some, and has a fixed rate."""
        if self.decoding.form == "mpeg" and self.decoding.stream.codec_context.framerate:
            return self.last + 1 / float(self.decoding.stream.codec_context.framerate) if self.last >= 0 else 0
        self.fault = self.fault or (NO_STAMPS if self.origin is None else "some of its frames have no timestamp")
        return None

    def _lead(self, stamp: int) -> float:
        """How long the file has run at its first frame: it may begin between key frames, or with sound alone."""
        container, stream = self.decoding.container, self.decoding.stream
        first = self.decoding.seconds(stamp)
        video = first if stream.start_time is None else self.decoding.seconds(stream.start_time)
        sound = video if container.start_time is None else container.start_time / av.time_base
        lead = first - (sound if video - sound <= LONGEST_LEAD else video)
        return lead if lead > JITTER else 0

    def _stamped(self, stamp: int) -> float | None:
        if self.origin is None:
            counted = self.sample_time + self.decoding.step
            self.origin, self.before = stamp, counted or self._lead(stamp)
        seconds, at = self.before + self.decoding.seconds(stamp - self.origin), position(None, max(0, self.last))
        longest = LEAP if self.decoding.spliced else LONGEST_PAUSES.get(self.decoding.form, LONGEST_PAUSE)
        if not -BACK <= seconds - max(0, self.last) <= longest:
            self.lost, self.fault = True, f"its timestamps jump after {at}, so later frames have no time"
            return None
        self.stalled = 0 if seconds > self.last else self.stalled + 1
        if self.stalled > 1 and self.stalled * self.decoding.step > JITTER:
            self.fault = self.fault or f"its timestamps stand still from {at}, so frames there have no time"
            return None
        return max(seconds, self.last)
