"""Files, detections and candidates as rows: exact for JSON, and short for tables."""

import os
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from abos_cli.output.terminal import counted, format_box
from abos_cli.store.reading import STATES, Detection, File

if TYPE_CHECKING:
    from abos_cli.searching import Answer, Candidate

Row = dict[str, object]


def iso(time: datetime | None) -> str | None:
    return time.isoformat(timespec="milliseconds" if time.microsecond else "seconds") if time else None


def short_path(path: Path) -> str:
    return str(path).removeprefix(os.path.join(os.getcwd(), ""))


def position(frame: int | None, seconds: float | None) -> str:
    """Within a video, as a player shows it."""
    if seconds is None:
        return f"frame {frame}"
    minutes, tenths = divmod(round(abs(seconds) * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return ("-" if seconds < 0 else "") + (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"


def tally(states: Counter[str], detections: int) -> str:
    if not states:
        return "The store holds no files."
    parts = ", ".join(f"{states[state]:,} {state}" for state in STATES if states[state])
    return f"{counted(states.total(), 'file')}: {parts}. {counted(detections, 'detection')}."


def file_json(file: File, detections: int) -> Row:
    return {
        "path": str(file.path),
        "state": file.state,
        "reason": file.reason,
        "sha256": file.sha256,
        "detections": detections,
        "fps": file.fps,
        "camera": file.camera,
        "time": iso(file.began),
    }


def file_cells(file: File, detections: int) -> Row:
    cells = {"state": file.state, "detections": detections, "camera": file.camera}
    return cells | {"path": short_path(file.path), "reason": file.reason}


def detection_json(found: Detection) -> Row:
    return {
        "id": found.id,
        "path": str(found.file.path),
        "box": found.box,
        "confidence": found.confidence,
        "frame": found.frame,
        "seconds": found.seconds,
        "camera": found.file.camera,
        "time": iso(found.time),
        "missing": found.file.missing,
    }


def detection_cells(found: Detection) -> Row:
    return {
        "id": found.id,
        "path": short_path(found.file.path),
        "camera": found.file.camera,
        "time": time.isoformat(" ", "seconds") if (time := found.time) else None,
        "at": None if found.frame is None else position(found.frame, found.seconds),
        "box": format_box(found.box),
        "confidence": f"{found.confidence:.2f}",
        "note": "file missing" if found.file.missing else None,
    }


def candidate_json(answer: "Answer", candidate: "Candidate") -> Row:
    row = {"query": answer.query.label, "rank": candidate.rank, "similarity": round(candidate.similarity, 6)}
    sighting = vars(candidate.sighting) if candidate.sighting else None
    return (
        row
        | detection_json(candidate.detection)
        | {"sighting": sighting, "is_query": candidate.is_query}
        | {"cosine": round(candidate.cosine, 6), "reranked": answer.reranked}
        | {"strangers": None if candidate.strangers is None else float(f"{candidate.strangers:.3g}")}
        | {"strangers_from": answer.basis, "stands_out": candidate.stands_out}
    )


def how_often(strangers: float) -> str:
    """As often as a stranger scores so high. The footage cannot vouch for anything rarer than the first."""
    if strangers < 1e-3:
        return "under 1 in 1,000 searches"
    if strangers < 2 / 3:
        return f"1 in {float(f'{1 / strangers:.1g}'):,.0f} searches"
    return f"{float(f'{strangers:.2g}'):,.0f} a search"


def verdict(answer: "Answer") -> list[str]:
    """What a reader should know about the candidates as a whole."""
    if all(candidate.is_query for candidate in answer.candidates):
        return []
    if answer.basis is None:
        return ["Too few people share a frame in this footage to tell whether any candidate stands out from strangers."]
    notes = []
    if answer.nobody_stands_out:
        notes.append(
            "No candidate stands out: strangers often score as high, so the person may not be in this footage."
        )
    if answer.basis == "model":
        notes.append(
            "Too few people share a frame in this footage to show how its strangers score; "
            "the rates are from figures stored with the model."
        )
    return notes


def candidate_cells(candidate: "Candidate") -> Row:
    cells = detection_cells(candidate.detection)
    notes = [str(note) for note in (cells.pop("note"), candidate.is_query and "the query itself") if note]
    del cells["confidence"]
    seen = None
    if walk := candidate.sighting:
        seen = f"{position(walk.first_frame, walk.first_seconds)} to {position(walk.last_frame, walk.last_seconds)}"
    head: Row = {"rank": candidate.rank, "similarity": f"{candidate.similarity:.3f}"}
    head["strangers as high"] = None if candidate.strangers is None else how_often(candidate.strangers)
    return head | cells | {"in sight": seen, "note": ", ".join(notes) or None}
