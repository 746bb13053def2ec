"""Recognising a recording that has grown since it was indexed, so that it keeps its detections, ids and marks.

A recorder that only appends leaves the earlier file as a prefix of the new one. One that rewrites its header on
closing, as for Matroska, does not. Then the frames decide: all that were examined must be there, with the same pixels.
"""

from collections.abc import Collection
from contextlib import suppress

from abos.media import MOST_REORDERED, NOT_CONVERTED, FrameRef, UnreadableError, Video
from abos.store import Content


def has_frames_of(video: Video, earlier: Content, refs: dict[int | None, FrameRef]) -> bool:
    """Whether a video begins with an earlier content's examined frames. It stops at the first that differs."""
    if earlier.taken and video.taken and earlier.taken != video.taken.isoformat():
        return False
    frames = {number: ref for number, ref in refs.items() if number is not None and ref.checksum is not None}
    if earlier.damaged:  # it may have been read in the middle of a frame, which others near it refer to
        sound = max(frames, default=0) - MOST_REORDERED
        frames = {number: ref for number, ref in frames.items() if number <= sound}
    return any(ref.checksum != NOT_CONVERTED for ref in frames.values()) and _holds(video, frames.items())


def _holds(video: Video, frames: Collection[tuple[int, FrameRef]]) -> bool:
    # By timestamp where there is one: B-frames that were not written yet shift the numbers of the last frames.
    waiting = {(ref.track, ref.pts, number if ref.pts is None else None): ref for number, ref in frames}
    last = max(number for number, _ in frames) + MOST_REORDERED
    with suppress(UnreadableError):
        for decoded in video.decoded():
            ref = waiting.pop((decoded.track, decoded.pts, decoded.number if decoded.pts is None else None), None)
            if ref and ref.checksum != NOT_CONVERTED and ref.checksum != decoded.shown(ref.rotation).checksum:
                return False
            if not waiting or decoded.number > last:
                break
    return not waiting
