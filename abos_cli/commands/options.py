"""The options and exit codes that commands share."""

import glob
import re
import sys
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from abos.text import id_number
from abos_models.errors import AbosError


class Exit(IntEnum):
    DONE = 0
    NO_ROWS = 1
    CANNOT_RUN = 2
    IN_PART = 3


Dataset = Literal["prw", "cuhk-sysu", "market1501", "cuhk03-np", "mot", "coco"]
StoreOption = Annotated[
    Path | None, Option("--store", metavar="DIR", help="The store's folder. Default: $ABOS_STORE, else ./.abos")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON Lines.")]
CsvOption = Annotated[bool, Option("--csv", help="Print CSV.")]
CameraOption = Annotated[list[str] | None, Option("--camera", metavar="NAME", help="Only this camera. Repeatable.")]
AfterOption = Annotated[
    str | None, Option("--after", metavar="TIME", help="Only from this time on: 2026-03-14 15:09, or on one day 15:09.")
]
BeforeOption = Annotated[str | None, Option("--before", metavar="TIME", help="Only up to this time.")]
PathOption = Annotated[
    list[str] | None, Option("--path", metavar="PATH", help="Only this file, folder or pattern. Repeatable.")
]
RegionOption = Annotated[
    str | None, Option("--region", metavar="X1,Y1,X2,Y2", help="Only people in this part of the picture, in pixels.")
]
ConfidenceOption = Annotated[
    float | None, Option("--min-confidence", metavar="C", help="Only boxes that the detector is this sure of, 0 to 1.")
]
SheetOption = Annotated[Path | None, Option("--sheet", metavar="FILE.png", help="Draw the rows on a contact sheet.")]
ReportOption = Annotated[Path | None, Option("--report", metavar="FILE.html", help="Write a record to read and print.")]
WholeScenesOption = Annotated[bool, Option("--whole-scenes", help="Hide nobody in the pictures that are written.")]
DeviceOption = Annotated[
    Literal["auto", "cpu", "cuda", "mps"], Option("--device", help="auto takes CUDA, then MPS, then the CPU.")
]
Float32Option = Annotated[
    bool, Option("--float32", help="Run the torch network in float32: slower, and the reference for the default.")
]
ReasonOption = Annotated[str | None, Option("--reason", metavar="TEXT", help="Why, for the store's log.")]
RootOption = Annotated[
    Path | None, Option("--root", metavar="DIR", help="The data's folder. Default: NAME under $ABOS_DATA, else ./data")
]


def expanded(names: Iterable[str]) -> list[str]:
    """Expand * and ? on Windows, whose shells leave that to the program. File names there cannot hold them."""
    if sys.platform != "win32":
        return list(names)
    return [path for name in names for path in sorted(glob.glob(name.replace("[", "[[]"))) or [name]]


def numbers_in(box: str | None, option: str) -> list[float] | None:
    try:
        return None if box is None else list(map(float, re.split(r"\s*[,;\s]\s*", box.strip().strip("[]()").strip())))
    except ValueError as error:
        raise AbosError(f"{option} {box}: give four numbers, X1,Y1,X2,Y2") from error


def ids_in(given: list[str] | None, option: str) -> list[int]:
    """Parse id options. Each is one id, several as 1,S2,3, or - for those on stdin."""
    ids: list[int] = []
    for text in given or ():
        if text == "-" and sys.stdin.isatty():
            raise AbosError(f"{option} - reads ids from a pipe, and stdin is a terminal")
        listed = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if text == "-" else text
        if "\0" in listed:
            raise AbosError("the ids on stdin are UTF-16; save them as UTF-8")
        if not (words := re.findall(r"""[^\s,;"'\[\]]+""", listed)):
            raise AbosError(f"{option} was given no id")
        try:
            ids += map(id_number, words)
        except AbosError as error:
            raise AbosError(f"{option}: {error}") from error
    return ids


def one_form(**forms: bool) -> None:
    if len(given := [f"--{name}" for name, asked in forms.items() if asked]) > 1:
        raise AbosError(f"give {given[0]} or {given[1]}, not both")
