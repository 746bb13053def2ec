"""A search's answers on the terminal: as tables, JSON Lines or paths, with notes on stderr."""

import os
import sys
from pathlib import Path

from abos_cli.output.rows import candidate_cells, candidate_json, verdict
from abos_cli.output.terminal import counted, inert, print_json_lines, print_table, say, shell_word
from abos_cli.searching import Answer
from abos_models.errors import AbosError


def _say_verdicts(answers: list[Answer]) -> None:
    sys.stdout.flush()
    for answer in answers:
        for note in verdict(answer):
            say(f"{answer.query.label}: {note}" if answers[1:] else note)


def print_json(answers: list[Answer]) -> None:
    print_json_lines(candidate_json(answer, candidate) for answer in answers for candidate in answer.candidates)
    _say_verdicts(answers)


def print_paths(answers: list[Answer], null: bool) -> None:
    """A file whose path holds other content now is left out, since the next program would get the wrong file."""
    files = list(dict.fromkeys(c.detection.file for answer in answers for c in answer.candidates))
    if replaced := sum(file.replaced for file in files):
        say(f"Left out {counted(replaced, 'path')} that other content has taken.")
    names = [str(file.path) for file in files if not file.replaced]
    if sys.stdout.isatty():
        names = [inert(name) for name in names]
    elif not null and any("\n" in name for name in names):
        raise AbosError("a path has a line break in it; use --paths -0")
    sys.stdout.buffer.write(b"".join(os.fsencode(name) + (b"\0" if null else b"\n") for name in names))
    _say_verdicts(answers)


def print_tables(answers: list[Answer], store: Path | None) -> None:
    for answer in answers:
        if answer.candidates:
            print_table(map(candidate_cells, answer.candidates), f"Candidates for {answer.query.label}")
            _say_verdicts([answer])
    if any(answer.candidates for answer in answers):
        where = f" --store {shell_word(store)}" if store else ""
        say(f"To find more, search from the candidates that you accept: abos search --id N --id M --combine{where}")
