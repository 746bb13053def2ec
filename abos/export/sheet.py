"""The contact sheet: each query beside its candidates. It needs the store alone."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw, ImageOps

from abos.export.fonts import draw_text, wrapped
from abos.export.own_files import marked_png
from abos.export.wording import copies, corrections, look_alikes
from abos.media import thumbnail
from abos.search import Ambiguity, Answer, Candidate, View
from abos.store import Detection, name_of
from abos.text import format_box, position
from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos.export.row_pictures import RowPictures
    from abos_models.datasets.records import Crop
    from abos_models.evaluation.scoring import Result

MOST_TILES = 1000
MOST_VIEWS = 3  # of a query
IDS = '"id 7 in S3" is a view of sighting S3.'
MOSTLY_HIDDEN = "Most of this picture is hidden, since it may be of someone else. --whole-scenes shows it."
WORST = 10
COLUMNS = 10
NOBODY = "no candidate", "stands out"
WIDTH, PICTURE, LINE, GAP, LETTERS = 104, 192, 15, 8, 12
HEIGHT = PICTURE + 8 * LINE + 2 * GAP
INK, FAINT, PAPER, QUERY = "#1c2128", "#59636e", "#ffffff", "#e3ecfa"

Tile = tuple[bytes, Sequence[str]]  # a JPEG, which may be empty, and the lines under it
Group = tuple[Sequence[Tile], Sequence[Tile]]  # a query's views, and its candidates


def _draw_tile(sheet: Image.Image, left: int, top: int, tile: Tile) -> None:
    if tile[0]:
        picture = ImageOps.contain(Image.open(io.BytesIO(tile[0])), (WIDTH, PICTURE))
        sheet.paste(picture, (left + (WIDTH - picture.width) // 2, top + PICTURE - picture.height))
    for row, line in enumerate(tile[1]):
        corner = left, top + PICTURE * bool(tile[0]) + 4 + row * LINE
        draw_text(sheet, line, corner, LETTERS, FAINT if row else INK, WIDTH, centred=True, keep="end")


def _draw_groups(groups: Sequence[Group], *footer: str) -> bytes:
    """A PNG."""
    heights = [max(len(views), -(-len(tiles) // COLUMNS)) * HEIGHT + GAP for views, tiles in groups]
    margin = any(views for views, _ in groups)  # a column for the queries
    columns = max([5, *(min(COLUMNS, len(tiles)) for _, tiles in groups)])
    width = (columns + margin) * (WIDTH + GAP) + 2 * GAP
    lines = [line for text in footer for line in wrapped(text, LETTERS, width - 2 * GAP)]
    sheet = Image.new("RGB", (width, sum(heights) + (len(lines) + 1) * LINE), PAPER)
    draw, top = ImageDraw.Draw(sheet), 0
    for (views, tiles), height in zip(groups, heights, strict=True):
        if margin:
            draw.rectangle((0, top, WIDTH + 2 * GAP - 1, top + height - GAP), QUERY)
        for row, view in enumerate(views):
            _draw_tile(sheet, GAP, top + GAP + row * HEIGHT, view)
        for index, tile in enumerate(tiles):
            row, column = divmod(index, COLUMNS)
            _draw_tile(sheet, 2 * GAP + (column + margin) * (WIDTH + GAP), top + GAP + row * HEIGHT, tile)
        top += height
    for row, line in enumerate(lines):
        draw_text(sheet, line, (GAP, top + 4 + row * LINE), LETTERS, FAINT, width - GAP)
    return marked_png(sheet)


class _Tiles:
    """Makes the rows' tiles, and keeps the numbered notes that they refer to."""

    def __init__(self, pictures: "RowPictures") -> None:
        self.pictures, self.reader, self._notes = pictures, pictures.reader, dict[str, int]()

    @property
    def notes(self) -> list[str]:
        return [f"{number}. {text}" for text, number in self._notes.items()]

    def of(self, found: Detection, *heading: str) -> Tile:
        ids = f"id {found.id}" + (f" in {name_of(found)}" if found.sighting_id else "")
        when = [f"{time:%Y-%m-%d}", f"{time:%H:%M:%S}"] if (time := found.time) else []
        when = when or ([] if found.frame is None else [position(found.frame, found.seconds)])
        sighting, (jpeg, view, legible) = self.reader.sighting(found), self.pictures.legible_thumbnail(found)
        source = self.reader.thumbnail_source(view)
        notes = [*corrections(self.reader, found).sentences, *copies(self.reader, found, named=True)]
        notes += [f"The picture of id {found.id} is that of id {source.id}, from another frame."] * (
            source.id != found.id
        )
        notes += [] if legible else [MOSTLY_HIDDEN]
        notes += [f"This sighting runs through {sighting.files} files."] if sighting and sighting.files > 1 else []
        notes += [f"These sightings look alike: {alike}."] if (alike := look_alikes(found)) else []
        numbers = [str(self._notes.setdefault(text, len(self._notes) + 1)) for text in notes]
        ended = (
            sighting
            and sighting.ended
            and {"recording stopped": "recording ends"}.get(sighting.ended, f"ended: {sighting.ended}")
        )
        lines = [
            *heading,
            ids,
            found.camera,
            *when,
            found.path.name,
            ended,
            numbers and f"see note {', '.join(numbers)}",
        ]
        return jpeg, [str(line) for line in lines if line]


def _heading(candidate: Candidate) -> str:
    return f"#{candidate.rank}   {candidate.similarity:.2f}" + " *" * bool(candidate.stands_out)


def _check_count(count: int) -> None:
    if count > MOST_TILES:
        raise AbosError(f"a sheet holds at most {MOST_TILES} rows, and these are more; lower --top, or give a filter")


def draw_list(pictures: "RowPictures", rows: Sequence[Detection], title: str, remarks: Sequence[str]) -> bytes:
    _check_count(len(rows))
    tiles = _Tiles(pictures)
    drawn = [tiles.of(row) for row in rows]
    return _draw_groups([([], drawn)], f"{title}. {IDS}", *remarks, *tiles.notes) if rows else b""


def _taken_as(view: View) -> str:
    return ", ".join(["query", *["upper part"] * bool(view.cut), *["grey"] * view.grey])


def _query_tiles(pictures: "RowPictures", answer: Answer) -> list[Tile]:
    """A query in words has no picture."""
    views, verdict = answer.query.views[:MOST_VIEWS], NOBODY if answer.nobody_stands_out else ()
    tiles: list[Tile] = [(pictures.crop(view.jpeg), [_taken_as(view), view.label, *verdict]) for view in views]
    return tiles or [
        (b"", ["query", *wrapped(answer.query.words or answer.query.label, LETTERS, WIDTH)[: HEIGHT // LINE - 2]])
    ]


def draw_sheet(
    pictures: "RowPictures", answers: list[Answer], ambiguities: Sequence[Ambiguity], remarks: Sequence[str]
) -> bytes:
    """`remarks` say what the search could not cover."""
    _check_count(sum(len(answer.candidates) for answer in answers))
    tiles = _Tiles(pictures)
    groups = [(_query_tiles(pictures, x), [tiles.of(row, _heading(row)) for row in x.candidates]) for x in answers]
    choices = [
        (
            [(ambiguity.jpeg, ["query", ambiguity.label, "which person?"])],
            [(jpeg, ["--box", format_box(box)]) for jpeg, box in ambiguity.choices],
        )
        for ambiguity in ambiguities
    ]
    footer = f"Candidates for review: rank, similarity, and * if it stands out. {IDS}"
    footers = [footer if answers else "Search again with one of these as --box."]
    for answer in (answer for answer in answers if answer.query.words):
        footers = [f"Candidates for the words: {answer.query.words}. {IDS}", *answer.verdict]
    return _draw_groups([*groups, *choices], *footers, *remarks, *tiles.notes)


def draw_worst(result: "Result") -> bytes:
    """The queries of an evaluation with the lowest average precision."""

    def tile(crop: "Crop", *lines: str) -> Tile:
        return thumbnail(crop.read()), [*lines, crop.path.name]

    groups = []
    for outcome in sorted(result.outcomes, key=lambda outcome: outcome.precision)[:WORST]:
        tiles = [
            tile(result.candidate(row), f"#{rank}   {'right' if row in outcome.right else 'wrong'}")
            for rank, row in enumerate(outcome.best, 1)
        ]
        if len(outcome.right) and outcome.misses >= len(tiles):
            tiles.append(tile(result.candidate(outcome.right[0]), f"#{outcome.misses + 1:.0f}   right"))
        facts = f"query, AP {100 * outcome.precision:.1f}", f"{len(outcome.right)} of {outcome.targets} found"
        groups.append(([tile(result.query(outcome.query), *facts)], tiles))
    return _draw_groups(groups, "The worst queries, their first candidates, and the first right one.")
