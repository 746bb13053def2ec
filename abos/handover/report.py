"""The report: one HTML page that holds all it shows, and asks the network for nothing."""

import base64
import hashlib
import io
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files

import jinja2
from markupsafe import Markup
from PIL import Image, ImageDraw

from abos.handover.own_files import PAGE_MARK
from abos.media.clocks import seconds_between, time_origin
from abos.media.frames import pace
from abos.search.results import Answer, Candidate
from abos.store.originals import original_frames
from abos.store.reading import Detection, Reader
from abos.text import candidate_cells, inert, position, shell_word
from abos_models.errors import AbosError
from abos_models.pictures import Pixels

MOST_CANDIDATES = 500
MOST_GAPS = 200
NARROWEST_MARK = 3.2  # percent of a lane
SCENE = (640, 420)


@dataclass(frozen=True)
class Mark:
    candidate: Candidate
    left: float  # percent of the lane
    width: float
    row: int  # marks that would overlap stand under each other


@dataclass(frozen=True)
class Lane:
    name: str
    start: str
    end: str
    marks: list[Mark]


def _data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def _scene(found: Detection, pixels: Pixels) -> str:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail(SCENE)
    x1, y1, x2, y2 = (value * image.width / pixels.shape[1] for value in found.box)
    draw = ImageDraw.Draw(image)
    draw.rectangle((x1 - 4, y1 - 4, x2 + 4, y2 + 4), outline="black", width=4)
    draw.rectangle((x1 - 3, y1 - 3, x2 + 3, y2 + 3), outline="#ffd400", width=2)
    image.save(file, "JPEG", quality=80)
    return _data_url(file.getvalue())


def _extent(candidate: Candidate) -> tuple[float, float]:
    """When the person came and went, in seconds from the start of the file."""
    if walk := candidate.sighting:
        return pace(walk.first_frame, walk.first_seconds), pace(walk.last_frame, walk.last_seconds)
    moment = pace(candidate.frame or 0, candidate.seconds)
    return moment, moment


def _marks(spans: list[tuple[Candidate, float, float]], first: float, last: float) -> list[Mark]:
    scale = 100 / max(last - first, 1e-9)
    marks: list[Mark] = []
    for candidate, start, end in sorted(spans, key=lambda span: span[1]):
        left = (start - first) * scale
        taken = {mark.row for mark in marks if mark.left + max(mark.width, NARROWEST_MARK) > left}
        marks.append(Mark(candidate, left, (end - start) * scale, min(set(range(len(taken) + 1)) - taken)))
    return marks


def timeline(candidates: list[Candidate]) -> list[Lane]:
    """A lane per camera, all on one clock; then one for each video whose time is not known, on its own."""
    timed, untimed = defaultdict(list), defaultdict(list)
    ends = []
    origin = time_origin(filter(None, (c.time for c in candidates)))
    for candidate in candidates:
        file, (start, end) = candidate.file, _extent(candidate)
        if origin and file.began and candidate.time:
            began = seconds_between(origin, file.began)
            timed[file.camera or "no camera named"].append((candidate, began + start, began + end))
            ends += [(began + seconds, f"{file.time_at(seconds):%Y-%m-%d %H:%M:%S %z}") for seconds in (start, end)]
        elif candidate.frame is not None:
            untimed[file].append((candidate, start, end))
    lanes = [
        Lane(name, min(ends)[1], max(ends)[1], _marks(spans, min(ends)[0], max(ends)[0]))
        for name, spans in sorted(timed.items())
    ]
    for file, spans in untimed.items():
        last = max(end for _, _, end in spans)
        ending = "last sighting" if spans[0][0].seconds is None else position(None, last)
        name = f"{file.camera}: {file.path.name}" if file.camera else file.path.name
        lanes.append(Lane(name, "start of the file", ending, _marks(spans, 0, last)))
    return lanes


def render_report(reader: Reader, answers: list[Answer], filters: dict[str, object]) -> bytes:
    if (count := sum(len(answer.candidates) for answer in answers)) > MOST_CANDIDATES:
        raise AbosError(f"a report holds at most {MOST_CANDIDATES} candidates, and these are {count}; lower --top")
    detections = {c.id: c for answer in answers for c in answer.candidates}
    scenes, absent = {}, {}
    for found, pixels in original_frames(reader, list(detections.values()), rehash=False):
        if isinstance(pixels, str):
            absent[found.id] = pixels
        else:
            scenes[found.id] = _scene(found, pixels)
    assets = files("abos.handover")
    script = assets.joinpath("report.js").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else inert(value),
    )
    page = environment.from_string(assets.joinpath("report.html").read_text("utf-8")).render(
        mark=Markup(PAGE_MARK),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        model=reader.store.model(),
        store=shell_word(reader.store.folder),
        filters=filters,
        answers=answers,
        scenes=scenes,
        absent=absent,
        coverage=reader.coverage(),
        gaps=reader.gaps(),
        most_gaps=MOST_GAPS,
        timeline=timeline,
        cells=candidate_cells,
        data_url=_data_url,
        thumbnail=reader.thumbnail,
    )
    return page.encode()
