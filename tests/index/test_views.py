"""Every view of a video has an embedding and a thumbnail of its own."""

from pathlib import Path

import toys
from conftest import abos, count


def test_no_view_borrows_from_another(toy):
    abos("index", toys.write_video(Path("v.mp4"), toys.passers_by()), *toy)
    assert count("embeddings") == count("thumbnails") == count("detections") == 31


def test_someone_who_takes_anothers_place_from_one_frame_to_the_next_is_not_taken_for_them(toy):
    frames = ((n / 10, toys.scene({int(n > 17): (20 + n, 30)})) for n in range(50))
    abos("index", toys.write_video(Path("v.mp4"), frames), *toy)
    rows = abos("search", toys.save_crop(Path("q.png"), 0), "--every-detection", "--json").rows
    assert sorted(row["frame"] for row in rows if row["cosine"] > 0.7) == [0, 5, 10, 15]
