"""Files, detections and candidates on the terminal: exact as JSON, and short in tables."""

import io
import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import abos
from abos.export import candidate_cells, disclosures, write_csv
from abos.text import Row, clock, counted, inert, iso, note_some, shell_word, short_path
from abos_cli.output.terminal import print_json_lines, print_table, say
from abos_models.errors import AbosError


def tally(states: Counter[str], detections: int) -> str:
    from abos.store import STATES

    if not states.total():
        return "The store holds no files."
    parts = ", ".join(f"{states[state]:,} {state}" for state in STATES if states[state])
    return f"{counted(states.total(), 'file')}: {parts}. {counted(detections, 'detection')}."


def file_json(file: "abos.FileStatus") -> Row:
    return vars(file) | {"path": str(file.path), "time": iso(file.time)}


def file_cells(file: "abos.FileStatus") -> Row:
    cells: Row = {"state": file.state, "detections": file.detections, "camera": file.camera}
    cells |= {"start": clock(file.time), "time from": file.time_from}
    return cells | {"path": short_path(file.path), "reason": file.reason}


def detection_json(found: "abos.Detection") -> Row:
    return {
        "id": found.id,
        "path": str(found.path),
        "box": found.box,
        "confidence": found.confidence,
        "frame": found.frame,
        "seconds": found.seconds,
        "camera": found.camera,
        "time": iso(found.time),
        "time_reason": found.time_reason,
        "missing": found.missing,
        "sighting_id": found.sighting_id,
    }


def sighting_json(sighting: "abos.Sighting | None") -> Row | None:
    return (
        vars(sighting) | {"first_time": iso(sighting.first_time), "last_time": iso(sighting.last_time)}
        if sighting
        else None
    )


def listed_json(row: "abos.Listed", sightings: bool = True) -> Row:
    colours = {"upper": row.upper, "lower": row.lower} if row.upper or row.lower else {}
    whole: Row = {"sighting": sighting_json(row.sighting), "copies": list(map(str, row.copies))}
    whole |= {} if row.sighting_ids is None else {"sighting_ids": row.sighting_ids}
    return detection_json(row) | (whole if sightings else {}) | colours


def candidate_json(candidate: "abos.Candidate") -> Row:
    return {
        "query": candidate.query,
        "rank": candidate.rank,
        "similarity": round(candidate.similarity, 6),
        **detection_json(candidate),
        "sighting": sighting_json(candidate.sighting),
        "copies": list(map(str, candidate.copies)),
        "is_query": candidate.is_query,
        "beside_query": candidate.beside_query,
        "repeats": candidate.repeats,
        "cosine": None if candidate.cosine is None else round(candidate.cosine, 6),
        "reranked": candidate.reranked,
        "strangers": None if candidate.strangers is None else float(f"{candidate.strangers:.3g}"),
        "strangers_from": candidate.strangers_from,
        "stands_out": candidate.stands_out,
    }


def say_verdicts(answers: "list[abos.Answer]") -> None:
    sys.stdout.flush()
    say_corrections(disclosures(candidate for answer in answers for candidate in answer.candidates))
    for answer in answers:
        for note in answer.verdict:
            say(f"{answer.query.label}: {note}" if answers[1:] else note)


def say_corrections(sentences: Sequence[str]) -> None:
    sys.stdout.flush()
    note_some(sentences, "more corrections; `abos log` has them all", most=20)


def store_option(store: Path | None) -> str:
    """To end a suggested command with."""
    return f" --store {shell_word(store)}" if store else ""


def say_clock_hints(case: "abos.Case", store: Path | None) -> None:
    for hint in case.clock_hints():
        times = f"--shows {shell_word(clock(hint.shows))} --was {shell_word(clock(hint.was))}"
        say(f"{hint.text} To apply that: abos correct clock {shell_word(hint.camera)} {times}{store_option(store)}")


def csv_cells(row: Row) -> Row:
    cells: Row = {}
    for name, value in row.items():
        if name == "box" and isinstance(value, tuple):
            cells |= dict(zip(("x1", "y1", "x2", "y2"), value, strict=True))
        elif name == "sighting":
            cells |= value if isinstance(value, dict) else dict.fromkeys(abos.Sighting.__annotations__)
        else:
            cells[name] = value
    return {name: "; ".join(map(str, x)) if isinstance(x, list | tuple) else x for name, x in cells.items()}


def print_exactly(rows: Iterable[Row], as_csv: bool) -> None:
    """As JSON Lines; or as CSV, with a column for each corner of a box and each key of a sighting."""
    if as_csv:
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # Windows would use its code page
        write_csv(map(csv_cells, rows), sys.stdout, "\n")
    else:
        print_json_lines(rows)


def print_paths(results: "abos.Results", null: bool) -> None:
    """Print each result's path once. A path that holds other content now is left out."""
    files = list(dict.fromkeys(candidate.file for candidate in results))
    if replaced := sum(file.overwritten for file in files):
        say(f"Left out {counted(replaced, 'path')} that other content has taken.")
    names = [str(file.path) for file in files if not file.overwritten]
    if sys.stdout.isatty():
        names = [inert(name) for name in names]
    elif not null and any("\n" in name for name in names):
        raise AbosError("a path has a line break in it; use --paths -0")
    sys.stdout.buffer.write(b"".join(os.fsencode(name) + (b"\0" if null else b"\n") for name in names))
    say_verdicts(results.answers)


def print_tables(results: "abos.Results", store: Path | None) -> None:
    for answer in results.answers:
        if answer.candidates:
            print_table(map(candidate_cells, answer.candidates), f"Candidates for {answer.query.label}")
            say_verdicts([answer])
    if results:
        where = store_option(store)
        name = shell_word(results.answers[0].query.subject or "NAME")
        say(f"To find more: abos mark {name} --accept ID --reject ID{where}, then abos search --subject {name}{where}")
