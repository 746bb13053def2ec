"""A long video's spans, decoded apart, give the frames of one pass."""

from pathlib import Path

import pytest

import toys
from abos.media.spans import SpanReader, split_into_spans
from abos.media.video import Video

FORMS = [("v.mp4", "libx264"), ("v.mkv", "libx265"), ("v.ts", "libx264"), ("v.avi", "mpeg4"), ("b.avi", "libx264")]


@pytest.mark.parametrize(("name", "codec"), FORMS)
def test_spans_give_the_frames_of_one_pass(name, codec):
    uneven = (pair for number, pair in enumerate(toys.passers_by(9)) if number % 7 != 3 or name == "b.avi")
    with toys.write_video(Path(name), uneven, codec).open("rb") as file:
        video = Video(file)
        whole = [(f.number, f.seconds, f.pts, f.checksum) for f in video.frames()]
        readers = [SpanReader(video, span) for span in split_into_spans(video, fps=2, seconds=2)]
        frames = [f.shown(0) for each in readers for f in each.decoded() if f.number != each.span.beyond]
    parts = [(f.number, f.seconds, f.pts, f.checksum) for f in frames]
    assert len(readers) == 5 and parts == whole
    assert [each.ends[1] for each in readers[:-1]] == [each.ends[0] for each in readers[1:]]


def test_a_video_without_a_sound_clock_is_not_split():
    raw, stream = (toys.write_video(Path(name), toys.passers_by(5)) for name in ("v.h264", "v.ts"))
    stream.write_bytes(stream.read_bytes() * 2)  # two recordings, joined
    for path in raw, stream:
        with path.open("rb") as file:
            assert split_into_spans(Video(file), fps=2, seconds=2) == []
