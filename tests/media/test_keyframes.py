"""A keyframe that is decoded alone is the same frame, under the same number and time, as in a whole pass."""

import hashlib
import io
from pathlib import Path

import av
import numpy as np
import pytest

import toys
from abos.media import HashingReader, KeyframeReader, SkimSampler, open_video

OPEN_GOP = {"options": {"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}}
KINDS = {
    "a.mp4": {},
    "a.mkv": {"colorspace": 1, "color_range": 2},
    "a.ts": {},
    "a.flv": {},
    "open.mp4": OPEN_GOP,
    "open.ts": OPEN_GOP,
    "turned.mp4": {"rotation": 90},
    "hevc.mp4": {"codec": "libx265"},
    "a.mpg": {"codec": "mpeg2video", "rate": 25, "max_b_frames": 2},
    "a.avi": {"codec": "mpeg4"},
    "divx.avi": {"codec": "msmpeg4"},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "a.wmv": {"codec": "wmv2"},
    "a.webm": {"codec": "libvpx"},
    "a.h264": {"max_b_frames": 0},
}


def write(name, codec="libx264", rate=10, rotation=0, **coding):
    with av.open(name, "w") as container:
        stream = container.add_stream(codec, rate=rate, width=192, height=128, gop_size=12)
        stream.set_display_rotation(rotation, hflip=bool(rotation))
        for setting, value in coding.items():
            setattr(stream.codec_context, setting, value)
        for _, pixels in toys.passers_by(7):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode(None))
    return Path(name)


def facts(decoded):
    return decoded.number, decoded.seconds, decoded.pts, decoded.shown(0).checksum


def skimmed(path):
    """The keyframes' facts, the sampler, and the video."""
    with path.open("rb") as file, (video := open_video(file, path)).decoding() as decoding:
        reader, sampler = KeyframeReader(video, decoding), SkimSampler(1)
        return reader.decoder and list(map(facts, reader.decoder.decoded(reader.keyframes(sampler)))), sampler, video


def check(path):
    found, sampler, video = skimmed(path)
    with path.open("rb") as file:
        whole = open_video(file, path)
        frames = [(facts(each), each.picture.key_frame, each.sample_time) for each in whole.decoded()]
    times = {int(time + 1e-6): time for _, key, time in reversed(frames) if key}
    assert found == [each for each, _, time in frames if time in times.values()] and len(found) > 1
    assert (video.recorded, video.gap, video.untimed) == (whole.recorded, whole.gap, whole.untimed)
    return sampler.spacing


@pytest.mark.parametrize("name", KINDS)
def test_a_keyframe_is_the_frame_of_a_whole_pass(name):
    assert 1 <= check(write(name, **KINDS[name])) <= 1.5


@pytest.mark.parametrize("kind", [{}, OPEN_GOP])
def test_a_stream_that_begins_between_keyframes_or_is_joined_to_another(kind):
    with av.open(str(write("whole.ts", **kind))) as source, av.open("late.ts", "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in [each for each in source.demux() if each.size][5:]:
            packet.stream = stream
            target.mux(packet)
    check(Path("late.ts"))
    Path("twice.ts").write_bytes(Path("whole.ts").read_bytes() * 2)
    check(Path("twice.ts"))


def test_a_pause_is_no_part_of_the_spacing():
    frames = ((now + 60 * (now >= 3), pixels) for now, pixels in toys.passers_by(7))
    assert check(toys.write_video(Path("a.mkv"), frames)) == 1.2


@pytest.mark.parametrize("name", ["b.avi", "b.h264"])
def test_reordered_frames_without_timestamps_of_their_own_are_declined(name):
    assert skimmed(write(name, **OPEN_GOP))[0] is None


@pytest.mark.parametrize("seed", range(10))
def test_the_hash_is_the_whole_files_whatever_is_read(seed):
    rng = np.random.default_rng(seed)
    reader = HashingReader(io.BytesIO(content := rng.bytes(3_000_000)))
    for offset, size in rng.integers(0, (3_100_000, 500_000), (seed, 2)).tolist():
        reader.seek(offset)
        assert reader.read(size) == content[offset : offset + size]
    assert reader.sha256() == hashlib.sha256(content).hexdigest()
