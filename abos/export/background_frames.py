"""Reading the frames that a background is made of. They are spread over minutes, so most of the cost is in seeking."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from av import FFmpegError

from abos.export.sequence import opened_part
from abos.media import Decoded, Frame, FrameRef, Video, open_video
from abos.store import File


def _keyframes_before(video: Video, track: int, stamps: Sequence[int]) -> list[int | None]:
    """The pts at which a seek to each of these lands. None where that is not a keyframe at or before it."""
    landings = list[int | None]()
    with video.decoding(track=track) as decoding:
        for pts in stamps:
            packet = None
            with suppress(FFmpegError):
                next(decoding.seeks(pts))
                packet = next(decoding.packets(), None)
            usable = packet is not None and packet.is_keyframe and packet.pts is not None and packet.pts <= pts
            landings.append(packet.pts if packet is not None and usable else None)
    return landings


def _from_keyframe(video: Video, keyframe: int, refs: dict[int, FrameRef]) -> Iterator[Frame]:
    """Frames of one group of pictures, in one pass."""
    wanted = {ref.pts: number for number, ref in refs.items()}
    last = refs[max(refs)]
    with video.decoding(track=last.track) as decoding, suppress(FFmpegError):
        next(decoding.seeks(keyframe))
        for picture, pts in decoding:
            if (number := wanted.pop(pts, None)) is not None:
                yield Decoded(picture, decoding.transforms(picture), number).shown(refs[number].rotation)
            if pts is None or pts >= (last.pts or 0):
                return


def frames_near(file: File, refs: dict[int, FrameRef], picks: Sequence[int]) -> Iterator[Frame]:
    """One of a track's examined frames for each pick: the first after a keyframe, if one lies since the pick before."""
    with opened_part(file) as source:
        video = open_video(source, file.path)
        stamps = {number: ref.pts for number, ref in refs.items() if ref.pts is not None}
        if len(stamps) < len(refs):
            yield from video.find({number: refs[number] for number in picks})
            return
        keyframes, moved = _keyframes_before(video, refs[picks[0]].track, [stamps[n] for n in picks]), []
        for before, pick, keyframe in zip([picks[0] - 1, *picks], picks, keyframes, strict=False):
            following = (n for n in stamps if keyframe is not None and stamps[n] >= keyframe)
            moved.append((keyframe, first if before < (first := next(following, pick)) < pick else pick))
        for keyframe, group in groupby(moved, lambda pair: pair[0]):
            left = {number: refs[number] for _, number in group}
            for frame in _from_keyframe(video, keyframe, dict(left)) if keyframe is not None else ():
                del left[frame.number or 0]
                yield frame
            # `run` tries harder to reach a frame, and needs no checksum for it.
            yield from filter(None, (next(video.run({n: ref}, (n, 0)), None) for n, ref in left.items()))
