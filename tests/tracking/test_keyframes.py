"""Embedding only keyframes loses nobody."""

from pathlib import Path
from unittest.mock import patch

import pytest

import toys
from conftest import abos, count


def test_only_keyframes_are_embedded_and_every_detection_is_found_and_shown(toy):
    toys.write_video(Path("v.mp4"), toys.passers_by())
    abos("index", "v.mp4", *toy, "--examine-unchanged", "--store", "all")
    abos("index", "v.mp4", *toy)
    assert count("embeddings") == count("thumbnails") <= 14 and count("detections") == 31
    quick, whole = (
        abos("search", toys.save_crop(Path("q.png"), 0), "--every-detection", "--top", 99, "--json", *options).rows
        for options in (("--sheet", "s.png"), ("--store", "all"))
    )
    for ours, theirs in zip(
        *(sorted(rows, key=lambda r: (r["frame"], r["box"][1])) for rows in (quick, whole)), strict=True
    ):
        assert (ours["cosine"], ours["box"]) == (
            pytest.approx(theirs["cosine"], abs=0.1),
            pytest.approx(theirs["box"], abs=4),
        )


def test_someone_who_takes_anothers_place_from_one_frame_to_the_next_is_embedded_too(toy):
    with patch("abos.tracking.keyframes.UNLIKE", 1000):  # as if their colours could not be told apart
        abos(
            "index",
            toys.write_video(Path("v.mp4"), ((n / 10, toys.scene({int(n > 17): (20 + n, 30)})) for n in range(50))),
            *toy,
        )
    rows = abos("search", toys.save_crop(Path("q.png"), 0), "--every-detection", "--json").rows
    assert sorted(row["frame"] for row in rows if row["cosine"] > 0.7) == [0, 5, 10, 15]
