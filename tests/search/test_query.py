"""The query is the person, and not the picture."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from abos.media.display import is_grey
from abos.search.query_person import AmbiguousQueryError, choose_person, inside_bars, without_boxes
from abos_models.boxes import iou
from conftest import EXAMPLES, abos

QUERY, SCENE = EXAMPLES / "query.jpg", EXAMPLES / "gallery/frame-488.jpg"
HER = 368, 196, 395, 273


@pytest.mark.parametrize(
    ("size", "boxes", "expected"),
    [
        ((100, 40), [], None),  # nobody detected
        ((100, 40), [[2, 2, 38, 98], [20, 0, 40, 100]], None),  # a crop of someone who is partly hidden
        ((100, 40), [[2, 2, 38, 55]], None),  # of whom the detector sees the upper half
        ((100, 40), [[8, 20, 32, 80]], 0),  # a margin all round
        ((100, 80), [[20, 5, 58, 95], [60, 0, 80, 100]], 0),  # a companion at the edge
        ((100, 80), [[20, 5, 58, 95], [60, 10, 70, 35]], 0),  # someone far behind
        ((100, 100), [[38, 15, 62, 85], [60, 12, 86, 88]], 0),  # a snapshot of one of two who walk together
        ((100, 180), [[78, 15, 102, 85], [20, 12, 46, 88]], "several"),
        ((100, 80), [[0, 0, 39, 100], [41, 0, 80, 100]], "several"),  # two side by side
        ((100, 300), [[20, 5, 58, 95]], 0),  # a wide picture with one tall person
        ((100, 300), [[20, 5, 58, 95], [200, 10, 210, 35]], "several"),
        ((100, 300), [[20, 5, 58, 95], [200, 40, 240, 95, 0.6]], 0),  # a chair
    ],
)
def test_the_querys_person_is_the_prominent_one_or_else_it_asks(size, boxes, expected):
    rows = np.array([[*box, 0.8][:5] for box in boxes], np.float32).reshape(-1, 5)
    arguments = rows[:, :4], rows[:, 4], 0.55, np.array([0, 0, *size[::-1]], np.float32), np.empty((0, 4))
    if expected == "several":
        with pytest.raises(AmbiguousQueryError, match="2 people"):
            choose_person(*arguments)
    else:
        chosen = choose_person(*arguments)
        assert chosen is None if expected is None else chosen.tolist() == boxes[expected]


def around(heights, picture=None):
    x, y, half = (HER[0] + HER[2]) // 2, (HER[1] + HER[3]) // 2, round((HER[3] - HER[1]) * heights / 2)
    return (picture or Image.open(SCENE)).crop((x - half, y - half, x + half, y + half))


def boxed(colour, width=2):
    picture = Image.open(SCENE)
    ImageDraw.Draw(picture).rectangle(HER, outline=colour, width=width)
    ImageDraw.Draw(picture).rectangle((HER[0], HER[1] - 12, HER[0] + 60, HER[1]), fill=colour)
    return picture


def test_margins_bars_and_drawn_boxes_do_not_change_the_answer(example_store):
    tight = Image.open(SCENE).crop(HER)
    pictures = [tight, around(1.2), around(2), around(1.5).resize((460, 460)), boxed("yellow", 1)]
    pictures += [
        ImageOps.pad(tight, size, color=colour) for size, colour in (((137, 77), "black"), ((27, 160), "white"))
    ]
    pictures += [around(1.4, boxed(colour)) for colour in ("blue", "lime", "white")]
    for number, picture in enumerate(pictures):
        picture.save(f"{number}.png")
    for row in abos("search", *(f"{n}.png" for n in range(len(pictures))), "--json", "--top", 1).rows:
        assert row["path"] == str(SCENE) and iou(np.array(row["box"]), np.array(HER)) > 0.5, row
        assert row["cosine"] > 0.85, row


def test_plain_pictures_have_no_bars_and_no_drawn_boxes():
    for path in QUERY, *(EXAMPLES / "gallery").iterdir():
        pixels = np.asarray(Image.open(path))
        assert inside_bars(pixels) == (0, 0, *pixels.shape[1::-1]) and not len(without_boxes(pixels)[1])
        grey = np.asarray(Image.open(path).convert("L"))[..., None]
        assert not is_grey(pixels) and is_grey(grey.repeat(3, 2)) and is_grey((grey * (1, 0.8, 0.95)).astype(np.uint8))


def test_half_a_body_is_compared_with_half(example_store):
    whole = abos("search", QUERY, "--json", "--top", 6).rows
    picture = Image.open(QUERY)
    for share in 0.4, 0.6:
        picture.crop((0, 0, picture.width, round(share * picture.height))).save("half.png")
        rows = abos("search", "half.png", "--json", "--top", 3).rows
        assert {row["id"] for row in rows} <= {row["id"] for row in whole}
        assert rows[0]["cosine"] > 0.8 * whole[0]["cosine"]


def test_colour_meets_a_grey_camera_in_grey_and_the_other_way_round():
    for name in "040", "104", "168":
        abos("index", EXAMPLES / f"gallery/frame-{name}.jpg")
    Image.open(SCENE).convert("L").save("night.png")
    Image.open(QUERY).convert("L").save("grey.png")
    abos("index", "night.png")
    by_colour, by_grey = (abos("search", query, "--json").rows[0] for query in (QUERY, "grey.png"))
    assert by_colour["id"] == by_grey["id"] and Path(by_colour["path"]).name == "night.png"
    assert by_colour["cosine"] == pytest.approx(by_grey["cosine"], abs=0.01)
    abos("index", SCENE)
    rows = abos("search", "--id", by_grey["id"], "--json").rows
    assert rows[1]["path"] == str(SCENE) and rows[1]["cosine"] > 0.85


def test_where_there_is_doubt_the_sheet_draws_the_choices(example_store):
    said = abos("search", SCENE, "--sheet", "s.png", code=2).err
    sheet = np.asarray(Image.open("s.png"))
    assert sum((sheet[150, x] != 255).any() for x in range(180, sheet.shape[1], 112)) == said.count("--box") > 1
