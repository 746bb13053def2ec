"""Following the subject between the frames that the store knows, also in video that was only skimmed."""

from pathlib import Path

import numpy as np
import pytest
from test_clips import SHOWN, area_of, clip, table
from test_receiver import text_of
from test_redaction import sure

import toys
from abos.export.tracklets import Step, hints_for
from conftest import abos


def box(x):
    return np.float32([x, 0, x + 30, 80])


def hints(people, views, step=0.1):
    """Each frame's people, and the subject's views by frame number, are given by their x."""
    steps = [Step(n * step, sure(*map(box, xs)), box(views[n]) if n in views else None) for n, xs in enumerate(people)]
    return [
        (None if each.own is None else each.own[0], each.confirmed, each.others[:, 0].tolist())
        for each in hints_for(steps)
    ]


def test_a_view_says_who_is_who_in_the_frames_before_and_after_it():
    found = hints([[4 * n, 200 - 4 * n] if n != 4 else [] for n in range(8)], {2: 8, 6: 24})
    assert found == [(4 * n, 2 <= n <= 6, [200 - 4 * n]) if n != 4 else (None, False, []) for n in range(8)]


def test_nothing_is_known_beyond_a_crossing_or_across_frames_that_are_far_apart():
    found = hints([[4 * n, 80 - 4 * n] for n in range(20)], {0: 0})
    assert [own for own, *_ in found[:8]] == [4 * n for n in range(8)] and found[11:] == [(None, False, [])] * 9
    assert [own for own, *_ in hints([[0], [0]], {0: 0}, step=0.5)] == [0, None]


def test_a_tracklet_that_leads_from_the_subject_to_someone_else_is_nobodys():
    assert hints([[0], [4], [8], [12, 200]], {0: 0, 3: 200})[1:3] == [(None, False, [])] * 2


@pytest.mark.parametrize("seed", range(5))
def test_no_walker_in_a_crowd_is_linked_to_another(seed):
    starts, speeds = np.random.default_rng(seed).uniform((0, -6), (300, 6), (6, 2)).T
    people = [np.float32(starts + n * speeds) for n in range(60)]
    for (own, _, others), xs in zip(hints(people, {n: people[n][0] for n in (10, 50)}), people, strict=True):
        assert own is None or abs(own - xs[0]) < 9  # a box that is nearer than this is a duplicate of theirs
        assert xs[0] not in others


def test_a_clip_of_skimmed_video_follows_the_subject_between_keyframes_and_says_that_it_was_skimmed(toy):
    def scene(n):
        return toys.scene({0: (70 + round(50 * np.sin(np.pi * n / 40)), 6), 1: (150 - n, 68)})

    frames = ((n / 10, scene(n)) for n in range(90))
    toys.write_video(Path("v.mp4"), frames, gop_size=40, codec="mpeg4", bit_rate=2_000_000)
    abos("index", "v.mp4", "--skim", *toy)
    row = next(row for row in abos("list", "--sightings", "--json").rows if row["box"][1] < 30)
    assert row["sighting"]["detections"] == 3
    abos("export", "--id", row["id"], "--out", "out")
    shown = clip(f"out/clips/{row['id']}.mp4").values()
    assert len(shown) == 90 and all(area_of(pixels, 0) > SHOWN and not area_of(pixels, 1) for pixels in shown)
    said = "only skimmed, so it may begin up to 4 s earlier"
    assert said in table("out/route.csv")[0]["skimmed"] and said in text_of("out/report.pdf")
    assert said in " ".join(Path("out/README.txt").read_text().split())
    abos("index", "v.mp4")
    abos("export", "--id", row["id"], "--out", "filled", "--whole-scenes")
    assert not table("filled/route.csv")[0]["skimmed"]
