"""What the receiver gets: the film, the PDF report, the originals, and names in any script."""

import hashlib
import json
import logging
from pathlib import Path

import av
import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import Image, ImageOps
from pypdf import PdfReader

import toys
from abos import Case, verify
from abos.export import fonts
from abos.export.film import HELD
from abos.export.mp4 import playable_size, read_mp4
from abos.export.pdf import Document
from conftest import abos, refused


def text_of(path):
    return " ".join(" ".join(page.extract_text() for page in PdfReader(path).pages).split())


def test_the_film_and_the_report_give_one_subjects_route_with_its_notes_gaps_and_corrections(two_cameras):
    Path("s.csv").write_text(
        "path,camera,start,offset\nyard_20260314_140100.mp4,Двор,2026-03-14 14:01:00+01:00,-20", "utf-8"
    )
    Path("drive/secret.jpg").touch()
    abos("index", "drive", "--sources", "s.csv", code=3)
    abos("search", "q.png")
    abos("mark", "her", "--accept", two_cameras[3]["id"], "--note", "**bag** <b>left</b> {nb}")
    abos("mark", "her", "--accept", two_cameras[0]["id"])
    abos("mark", "neighbour", "--accept", two_cameras[1]["id"], "--note", "his own note")
    abos("export", "--subject", "her", "--out", "out", "--whole-scenes", "--reason", "case 12")
    report, described = text_of("out/report.pdf"), json.loads(Path("out/export.json").read_text())
    clips, query = [row["clip"] for row in described["route"]], hashlib.sha256(Path("q.png").read_bytes()).hexdigest()
    said = "case 12", "Camera: Двор", "14:00:40", "Gap: 36 s", "**bag** <b>left</b> {nb}", "1 unreadable", query[:12]
    assert [text for text in (*said, described["files"]["film.mp4"]) if text not in report] == []
    assert not any(text in report for text in ("neighbour", "his own note", "secret"))
    assert sum(len(page.images) for page in PdfReader("out/report.pdf").pages) >= 2
    for text in report, Path("out/README.txt").read_text("utf-8"), Path("out/route.csv").read_text("utf-8"):
        assert "clock corrected by -20 s, which rests on the offset in the sources table" in " ".join(text.split())

    film, start = list(read_mp4(Path("out/film.mp4"))), 0
    for clip in (list(read_mp4(Path("out", name))) for name in clips):
        card, *_ = cards = [pixels for seconds, pixels in film[start:] if seconds < film[start][0] + HELD - 0.01]
        assert np.median(card) < 40 and card.max() > 200
        padded = np.asarray(ImageOps.pad(Image.fromarray(clip[10][1]), (640, 480)), int)
        assert np.abs(film[start + len(cards) + 10][1] - padded).mean() < 4
        start += len(cards) + len(clip)
    assert start == len(film) and np.abs(film[0][1] - card.astype(int)).max() > 150


def test_originals_are_unaltered_and_said_to_show_everyone(drive):
    odd = (drive / "a.png").rename(drive / "a\\\n.png")
    abos("index", "drive")
    chosen = [row["id"] for row in abos("list", "--json").rows if row["path"] == str(odd)]
    done = abos("export", "--id", ",".join(map(str, chosen)), "--out", "out", "--originals", "--whole-scenes")
    (copy,) = Path("out/originals").iterdir()
    assert copy.read_bytes() == odd.read_bytes() and copy.stat().st_mode & 0o077 == 0 and verify("out")
    assert "show everyone" in done.err and Case().log()[-1]["originals"]
    assert all("THEY SHOW EVERYONE" in text for text in (text_of("out/report.pdf"), Path("out/README.txt").read_text()))
    assert "--originals" in refused("export", "--labels", "--originals", "--out", "other")


@pytest.mark.parametrize("size", [(2160, 3840), (3840, 2160), (3000, 4000), (1080, 7680), (4320, 7680)])
@pytest.mark.parametrize("remarks", [0, 8])
def test_a_large_picture_with_its_caption_stays_within_level_5_1(size, remarks):
    height, width = playable_size(*size, below=remarks * 1.4 / 64)
    assert width / height == pytest.approx(size[1] / size[0], 0.01) and playable_size(1080, 1920) == (1080, 1920)
    height += 2 * round(1.4 * (width // 44)) + remarks * round(1.4 * (width // 64))
    assert height <= 2304 and width <= 4096 and -(-height // 16) * -(-width // 16) * 60 <= 983_040


def test_a_clip_of_4k_footage_is_scaled_to_play(toy):
    scene = np.asarray(Image.fromarray(toys.scene({0: (200, 100)}, (1080, 1920))).resize((3840, 2160)))
    abos("index", toys.write_video(Path("v.mp4"), ((n / 10, scene) for n in range(2))), *toy)
    abos("export", "--id", 1, "--out", "out", "--whole-scenes")
    for name, width in ("clips/1.mp4", 2512), ("film.mp4", 1920):
        with av.open(f"out/{name}") as container:
            coding = container.streams.video[0].codec_context
            assert coding.width == width and coding.extradata[3] <= 51  # the level, in the avcC box
    assert Image.open("out/stills/1.png").size == (3840, 2160)


def drawn(text):
    fonts.draw_text(image := Image.new("L", (300, 30)), text, (0, 0), 20, "white", 300)
    return np.asarray(image) > 128


def test_arabic_is_joined_and_hebrew_runs_from_right_to_left():
    assert np.diff(np.flatnonzero(drawn("سلم").any(0))).max() == 1  # no gap between its letters
    lamed = drawn("ל").any(1).argmax()  # the tallest letter
    assert drawn("לבבב")[lamed].argmax() > 25 > drawn("בבבל")[lamed].argmax()


def test_a_script_comes_from_a_system_font_or_else_is_given_as_code_points(monkeypatch, caplog):
    builder, pen = FontBuilder(1000), TTGlyphPen(None)
    pen.moveTo((0, 0))
    for point in (0, 800), (1000, 800), (1000, 0):
        pen.lineTo(point)
    pen.closePath()
    builder.setupGlyphOrder([".notdef", "gate"])
    builder.setupCharacterMap({ord("门"): "gate"})
    builder.setupGlyf(dict.fromkeys([".notdef", "gate"], pen.glyph()))
    builder.setupHorizontalMetrics(dict.fromkeys([".notdef", "gate"], (1000, 0)))
    builder.setupHorizontalHeader()
    builder.setupNameTable({"familyName": "Block", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save("block.ttf")
    Path("damaged.ttf").write_text("no font")
    monkeypatch.setattr(fonts, "FOLDERS", [str(Path.cwd())])
    for name in "_system_fonts", "font_for", "legible":
        monkeypatch.setattr(fonts, name, getattr(fonts, name).__wrapped__)
    with caplog.at_level(logging.INFO, "abos"):
        assert fonts.legible("门 院") == "门 [U+9662]" and "No font here has 院" in caplog.text
    assert drawn("门").sum() == 20 * 16
    monkeypatch.setattr("abos.export.pdf.font_for", fonts.font_for)
    monkeypatch.setattr("abos.export.pdf.legible", fonts.legible)
    page = Document("t", Path.cwd())
    page.paragraph("Camera: 门", bold=True)
    page.output("t.pdf")
    assert "门" in text_of("t.pdf")


def test_verify_names_a_file_managers_litter_and_does_not_count_it(drive):
    abos("export", "--id", 1, "--out", "out", "--whole-scenes")
    litter = [".DS_Store", "desktop.ini", "stills/._1.png", "stills/Thumbs.db"]
    for name in litter:
        Path("out", name).touch()
    assert verify("out").litter == litter and all(name in abos("verify", "out").out for name in litter)
    Path("out/Thumbs.db").symlink_to("README.txt")
    assert verify("out").differences == {"Thumbs.db": "added"}


@pytest.mark.parametrize("share", [0.3, 0.9, 1])
def test_a_cancelled_export_leaves_nothing_but_its_entry(two_cameras, share):
    before, shares = set(Path().iterdir()), []

    def cancel(progress):
        shares.append(progress.share)
        if progress.share >= share:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Case().export([1], "out", whole_scenes=True, progress=cancel)
    assert set(Path().iterdir()) == before and Case().log()[-1]["finished"] is False
    assert shares == sorted(shares) and len(set(shares)) > 3


def test_every_sheet_and_report_is_logged(drive):
    abos("mark", "her", "--accept", 1)
    for command in ["list"], ["route", "her"], ["search", "q.png"]:
        abos(*command, "--sheet", "s.png", "--report", "r.html")
        for entry, name in zip(Case().log()[-2:], ("s.png", "r.html"), strict=True):
            assert entry["sha256"] == hashlib.sha256(Path(name).read_bytes()).hexdigest() and 1 in entry["ids"]
    assert "r.html" in abos("log").out
