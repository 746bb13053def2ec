"""However the work is shared out, the store is the same; and frames in which nothing changes lose nobody."""

from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
import pytest

import toys
from abos.index.workers import Workers
from abos.media.spans import SpanMismatchError
from abos_models.encoder import Encoder
from conftest import EXAMPLES, abos, everything


@pytest.mark.parametrize("trouble", [None, "misfit", "other pixels", "damage"])
def test_one_core_many_cores_and_spans_make_the_same_store(toy, trouble, monkeypatch):
    path = toys.write_video(Path("d/long.mp4"), toys.passers_by(35))
    toys.save_scene(Path("d/z.png"), toys.crowd(1))
    if trouble == "damage":
        with av.open(str(path)) as container:
            place = [packet.pos for packet in container.demux()][230]
        content = np.fromfile(path, np.uint8)
        content[place : place + 4] = 255  # which only decoding shows
        content.tofile(path)
    examine, spans, code = Workers.examine, [], 3 * (trouble == "damage")

    def troubled(workers, job, span):
        spans.append(span)
        piece = examine(workers, job, span)
        if span and span.number == 200 and trouble == "misfit":
            raise SpanMismatchError
        if span and span.number == 200 and trouble == "other pixels":
            piece.events.clear()
            piece.ends[0] += 1
        return piece

    monkeypatch.setattr("abos.media.motion.FULL_PASS_INTERVAL", 10)
    with patch("abos.model.store_model.cores", lambda: 1):
        abos("index", "d", *toy, "--store", "one", code=code)
    with (
        patch("abos.model.store_model.cores", lambda: 5),
        patch.multiple("abos.index.workers", SPAN=10, SPANS_EACH=0.5),
        patch.object(Workers, "examine", troubled),
    ):
        abos("index", "d", *toy, code=code)
        assert sum(map(bool, spans)) >= 3 and everything(".abos") == everything("one")
        abos("index", "d", "--fps", 3, code=code)
    abos("index", "d", "--fps", 3, "--store", "one", code=code)
    assert everything(".abos") == everything("one")


def test_one_thread_salvaging_a_picture_hides_no_damage_from_another(toy):
    whole = (EXAMPLES / "gallery/frame-040.jpg").read_bytes()
    Path("d").mkdir()
    for number in range(40):
        Path(f"d/{number}.jpg").write_bytes(whole[: -1000 - number])
    with patch("abos.model.store_model.cores", lambda: 6):
        assert "40 files: 40 partial" in abos("index", "d", *toy, code=3).err


def test_unchanged_frames_spare_the_detector_and_lose_no_sighting(toy):
    def footage():
        """Someone stands still for a while, and someone else shows in a single sampled frame."""
        for tenth in range(400):
            people = {0: (30, 20)} if 72 <= tenth < 190 else {1: (120, 60)} if 312 <= tenth < 317 else {}
            yield tenth / 10, toys.scene(people)

    toys.write_video(Path("v.mp4"), footage())
    looks = []
    for store, *options in (".abos",), ("all", "--examine-unchanged"):
        with patch.object(
            Encoder, "detect_for_tracking", autospec=True, side_effect=Encoder.detect_for_tracking
        ) as find:
            abos("index", "v.mp4", *toy, "--store", store, *options)
        looks.append(find.call_count)
    assert looks[0] <= 20 and looks[1] >= 80
    quick, whole = (everything(store) for store in (".abos", "all"))
    assert [row["frame"] for row in quick[0]] == [row["frame"] for row in whole[0]] == [*range(75, 190, 5), 315]
    assert [row["sighting"] for row in quick[2]] == [row["sighting"] for row in whole[2]]
