"""Frames on their way in and out: reading those of a background, and cutting and joining clips."""

from pathlib import Path

import numpy as np
import pytest
from test_clips import SHOWN, area_of, clip

import toys
from abos import Case
from abos.export.background import _masked_median
from abos.export.background_frames import frames_near
from abos.export.mp4 import GROUP, packets_of, read_mp4
from abos.export.prefetch import prefetched, read_ahead
from abos.export.redactor import Redactor
from abos.store import Reader, open_store
from conftest import abos


@pytest.mark.parametrize(
    ("name", "codec"), [("v.mp4", "libx264"), ("v.ts", "libx264"), ("v.h264", "libx264"), ("v.avi", "mpeg4")]
)
def test_a_background_gets_a_frame_of_its_own_near_each_pick(toy, name, codec):
    source = [toys.scene({0: (8 + 2 * n, 30)}) for n in range(70)]
    abos("index", toys.write_video(Path(name), ((n / 10, x) for n, x in enumerate(source)), codec), *toy)
    with open_store(Case().folder) as store:
        file = (reader := Reader(store)).detection(1).file
        refs = reader.examined(file.content, 0, 70, 0)
    for picks in list(refs), list(refs)[1::4]:
        frames = list(frames_near(file, refs, picks))
        assert all(a < x.number <= b for x, a, b in zip(frames, [-1, *picks[:-1]], picks, strict=True))
        for frame in frames:
            assert np.argmin([np.abs(frame.pixels.astype(int) - x).mean() for x in source]) == frame.number


def test_the_masked_median_is_that_of_sorting():
    random = np.random.default_rng(0)
    stack, clear = random.integers(0, 256, (24, 9, 9, 3), np.uint8), random.random((24, 9, 9)) < 0.5
    median = _masked_median(stack, clear)
    for y, x in np.ndindex(9, 9):
        assert (median[y, x] == np.sort(own := stack[clear[:, y, x], y, x], 0)[len(own) // 2]).all()


def test_prefetching_keeps_the_order_stays_near_and_passes_on_errors():
    taken = []
    for number, square in prefetched(lambda n: n * n, read_ahead(taken.append(n) or n for n in range(100))):
        assert square == number**2 and number < len(taken) <= number + 20
    assert number == 99
    with pytest.raises(ZeroDivisionError):
        list(prefetched(lambda n: 1 / n, read_ahead(iter([1, 0, 2]))))


def test_only_the_group_with_a_failing_frame_is_written_again_and_the_film_copies_the_clip(toy, monkeypatch):
    scenes = ((n / 10, toys.scene({0: (8 + n, 30)})) for n in range(90))
    abos("index", toys.write_video(Path("v.mp4"), scenes), *toy)
    monkeypatch.setattr("abos.export.film.SMALLEST", (2, 2))
    number, failed = abos("list", "--json").rows[0]["id"], []

    def fails_once(self, results):
        if failed or not (keys := [key for key, _ in results if key[1] == GROUP + 5]):
            return set()
        failed.extend(keys)
        self.seen[keys[0]] = type(self.seen[keys[0]])(None)
        return set(keys)

    for folder, check in ("plain", lambda *_: set()), ("out", fails_once):
        monkeypatch.setattr(Redactor, "failing", check)
        abos("export", "--id", number, "--out", folder)
    (path,) = Path("out/clips").iterdir()
    before, after, film = (
        [bytes(packet) for _, packet in packets_of(Path(name))]
        for name in (f"plain/clips/{number}.mp4", path, "out/film.mp4")
    )
    assert before[:GROUP] == after[:GROUP] and before[2 * GROUP :] == after[2 * GROUP :] and film[-90:] == after
    assert [time for time, pixels in clip(path).items() if area_of(pixels, 0) < SHOWN] == [(GROUP + 5) / 10]
    assert all((a == b).all() for a, b in zip([*clip("out/film.mp4").values()][-90:], clip(path).values(), strict=True))
    assert [seconds for seconds, _ in read_mp4(path, {2})] == [n / 10 for n in range(2 * GROUP, 90)] and abos(
        "verify", "out"
    )
