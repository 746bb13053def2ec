"""report.pdf: one subject's route, for a reader who has never heard of abos. It names no other subject or file."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from abos import __version__
from abos.casework import coverage_of
from abos.export.film import FILM
from abos.export.folder import hashes_in
from abos.export.manifest import DESCRIPTION, MANIFEST
from abos.export.pdf import Document
from abos.export.statement import CAUTION, TO_CHECK, WITH_ORIGINALS, Statement
from abos.export.stops import Stop, corrections_along
from abos.export.wording import ending
from abos.store import Reader
from abos.text import clock, counted, listed

TITLE = "Where a person may appear in recorded footage"
MOST_SPANS, MOST_SEARCHES, MOST_PICTURES, MOST_STILLS = 100, 10, 6, 4
STILL, CROP = 80, 40  # heights in millimetres
STATES = {
    "indexed": "examined",
    "partial": "examined only in part",
    "failed": "unreadable",
    "skipped": "passed over",
    "missing": "no longer where they were read",
}
METHOD = [
    "A program named abos found the people in the footage, and ranked them by how much their clothes and build look "
    "like the query. It does not recognise faces. A person, called the reviewer here, chose the sightings in this "
    "report. A sighting is one passage through one camera's view, and a name such as S12 is the program's number "
    "for it.",
    "People in similar clothes can be confused, by the program and by the reviewer. The program misses people, above "
    "all those who are small, hidden or in the dark, and it looks at only some frames of a video. So the lack of a "
    "sighting does not show that the person was absent, and nothing is known of the gaps between sightings.",
    "Times come from the recordings, their names, or a table that the user gave. The program cannot tell whether a "
    "camera's clock was right. A time such as 14:00:00+01:00 is one hour ahead of UTC; one without such an ending is "
    "local time as the camera had it.",
]
HASHES = (
    "A SHA-256 hash is a fingerprint of a file: any change to the file changes it. The hashes of this report and of "
    f"{DESCRIPTION} are in {MANIFEST}. Ask the sender for the hash of {MANIFEST} by another route."
)


def _query(page: Document, pictures: Sequence[Image.Image], searches: Sequence[dict[str, Any]]) -> None:
    page.heading("The query")
    if pictures:
        page.paragraph("The person who was looked for, as the reviewer gave them:")
        page.pictures(pictures[:MOST_PICTURES], CROP)
    if not searches:
        page.paragraph("No logged search listed these sightings. The reviewer chose them without one.")
    for search in searches[-MOST_SEARCHES:]:
        hashes = list(dict.fromkeys(str(view["sha256"])[:12] for query in search["queries"] for view in query["views"]))
        words = [f'"{query["words"]}"' for query in search["queries"] if "words" in query]
        limits = [name.replace("_", " ") for name, value in search["filters"].items() if value]
        page.paragraph(
            f"A search on {search['time'][:10]} listed one or more of them."
            + (f" Its query came from files whose SHA-256 begins {listed(hashes)}." if hashes else "")
            + (f" It asked for the description {listed(words)}." if words else "")
            + (f" It was limited by {listed(limits, len(limits))}." if limits else "")
        )
    if searches:
        page.paragraph(f"{DESCRIPTION} gives {counted(len(searches), 'search', 'searches')} in full.", faint=True)


def _stop(page: Document, folder: Path, stop: Stop) -> None:
    page.heading(stop.title, 1, room=STILL + 45 + (CROP + 3) * (len(stop.parts) > 1))
    files, found, note = stop.files, stop.found, stop.found.note
    lines = [stop.where, stop.when, ending(found.sighting), stop.gap, *stop.remarks]
    lines += [found.time_reason and f"There is no time because {found.time_reason}."]
    for line in filter(None, [*lines, note and f"The reviewer's note: {note}"]):
        page.paragraph(line, gap=0.5)
    page.ln(1.5)
    page.pictures([Image.open(folder / str(files["still"]))], STILL)
    if others := [row for row in stop.parts if row is not files]:
        shown = others[:: -(-len(others) // MOST_STILLS)]
        page.pictures([Image.open(folder / str(row["still"])) for row in shown], CROP)
    sources = list(dict.fromkeys(Path(str(row["path"])).name for row in stop.parts))
    origin = sources[0] if len(sources) == 1 else f"{len(sources)} files, {sources[0]} to {sources[-1]}"
    names = " and ".join(map(str, filter(None, [files["still"], stop.clip])))
    rate = f", of which {found.file.fps:g} frames a second were searched" if found.file.fps else ""
    page.paragraph(" ".join([f"{names}, from {origin}{rate}.", *stop.copies]), size=8, faint=True)


def _not_examined(page: Document, reader: Reader) -> None:
    page.heading("What was not examined")
    counts = [f"{count:,} {STATES.get(state, state)}" for state, count in reader.coverage().items() if count]
    page.paragraph(f"Only the files that were given to the program were searched. Of those: {', '.join(counts)}.")
    coverage = coverage_of(reader, MOST_SPANS + 1)
    if coverage.spans:
        page.paragraph("These are the periods that they cover. Nothing before or after them was examined.")
    for span in coverage.spans[:MOST_SPANS]:
        period = f"{clock(span.start)} to {clock(span.end)}, {'NOT examined' if not span.examined else span.state}"
        page.paragraph(f"{span.camera or 'No camera named'}: {period}", size=9, bold=span.state != "examined", gap=0)
    page.ln(2)
    if any(span.skimmed for span in coverage.spans):
        page.paragraph("Where a period was skimmed, someone who passed between two examined frames was missed.")
    if coverage.spans[MOST_SPANS:]:
        page.paragraph(f"Only the first {MOST_SPANS} periods are listed. The sender has the rest.")
    if coverage.untimed:
        page.paragraph(f"No period is known for {counted(coverage.untimed, 'examined file')}.")


def _summary(page: Document, said: Statement) -> None:
    page.paragraph(TITLE, size=18, bold=True, gap=4)
    for name, text in said.heading.items():
        page.paragraph(f"{name}: {text}", gap=0.5)
    page.paragraph(f"Made: {page.creation_date:%Y-%m-%d} (UTC)", gap=3)
    for text in CAUTION, *[WITH_ORIGINALS] * said.originals:
        page.paragraph(text, bold=True)
    page.paragraph(f"This report gives {counted(len(said.stops), 'sighting')} in order of time, and {FILM} shows them.")


def _hashes(page: Document, folder: Path, said: Statement, model: dict[str, str]) -> None:
    page.heading("Hashes")
    page.paragraph(HASHES)
    hashes = [(f"The source {name}", sha256) for sha256, name in said.sources.items()]
    hashes += [*hashes_in(folder).items(), (f"The model {model['name']}, in abos {__version__}", model["sha256"])]
    for name, sha256 in hashes:
        page.paragraph(name, size=8, gap=0)
        page.paragraph(sha256, size=8, faint=True, gap=1)


def render_pdf(
    reader: Reader, folder: Path, said: Statement, pictures: Sequence[Image.Image], searches: Sequence[dict[str, Any]]
) -> bytes:
    """The report on the files that are in `folder` by now. `pictures` are the subject's own."""
    with TemporaryDirectory() as scratch:
        _summary(page := Document(TITLE, Path(scratch)), said)
        _query(page, pictures, searches)
        page.heading("The route", room=STILL + 55)
        for stop in said.stops:
            _stop(page, folder, stop)
        page.heading("Corrections")
        for text in corrections_along(said.stops) or ["No correction was made to these sightings, or to their clocks."]:
            page.paragraph(text)
        _not_examined(page, reader)
        page.heading("The method and its limits")
        doubts = [f"{TO_CHECK} lists {counted(len(said.to_check), 'run')} of frames in doubt."] * bool(said.to_check)
        for text in *METHOD, *said.treatment, *doubts:
            page.paragraph(text)
        _hashes(page, folder, said, reader.store.model())
        return bytes(page.output())
