"""Does memory stay flat over a long video? Writes one, indexes it, and samples the process's memory (Linux).

usage: python benchmarks/long_video.py PICTURE HOURS [arguments for abos index]

The video is PICTURE, sliding sideways at two frames a second.
"""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from PIL import Image


def write_video(path: Path, picture: Path, hours: float) -> None:
    """One minute is encoded, and its packets are repeated."""
    pixels = np.asarray(Image.open(picture).convert("RGB"))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=2)
        stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
        frames = (av.VideoFrame.from_ndarray(np.roll(pixels, 4 * shift, 1), "rgb24") for shift in range(120))
        minute = [packet for frame in (*frames, None) for packet in stream.encode(frame)]
        for number in range(round(hours * 7200)):
            original = minute[number % len(minute)]
            packet = av.Packet(bytes(original))
            packet.pts = packet.dts = number
            packet.stream, packet.time_base, packet.is_keyframe = stream, original.time_base, original.is_keyframe
            container.mux(packet)


def main(picture: Path, hours: float, arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_video(video := Path(scratch, "long.mkv"), picture, hours)
        command = [sys.executable, "-m", "abos_cli", "index", str(video), "--store", f"{scratch}/store", *arguments]
        samples = []
        with subprocess.Popen(command) as process:
            while process.poll() is None:
                with suppress(OSError):
                    samples += re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                time.sleep(0.05)
    for share in 10, 50, 90, 100:
        print(f"peak after {share}% of the run: {int(samples[len(samples) * share // 100 - 1]) / 1024:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3:])
