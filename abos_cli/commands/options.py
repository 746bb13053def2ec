"""The options and exit codes that commands share."""

import glob
import sys
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Literal

from typer import Option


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
    """Windows's shells leave * and ? to the program. No name there can hold either, but it can hold brackets."""
    if sys.platform != "win32":
        return list(names)
    return [path for name in names for path in sorted(glob.glob(name.replace("[", "[[]"))) or [name]]
