"""abos index"""

import os
import sys
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from abos_cli.commands.options import DeviceOption, Exit, ReasonOption, StoreOption
from abos_cli.output.terminal import counted, say
from abos_cli.store.layout import RECORD, store_folder
from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos_cli.indexing import Indexer
    from abos_cli.media.walking import Entry
    from abos_cli.store.reading import Reader

MOST_NAMED = 10


def index(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Files and folders. - reads a list from stdin.")],
    model: Annotated[
        str | None, Option(metavar="NAME|FILE", help="Default: the store's model; for a new store, the built-in one.")
    ] = None,
    fps: Annotated[float, Option(metavar="N", help="Video frames to examine in each second.")] = 2,
    sources: Annotated[
        Path | None, Option(metavar="FILE.csv", help="A table of each file's camera, start, zone and clock offset.")
    ] = None,
    include_forgotten: Annotated[bool, Option("--include-forgotten", help="Index files that were forgotten.")] = False,
    device: DeviceOption = "auto",
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Find and embed the people in pictures and videos.

    A second run reads only new and changed files, and goes on where a broken-off run stopped.
    """
    from abos_cli.encoders import Checkpoint, bind
    from abos_cli.indexing import Indexer
    from abos_cli.media.sources import assign_sources, read_sources
    from abos_cli.media.walking import walk
    from abos_cli.store import audit
    from abos_cli.store.erasing import scrub
    from abos_cli.store.reading import Reader
    from abos_cli.store.store import open_store
    from abos_cli.store.vectors import last_person, shards
    from abos_models.files import sha256_of

    if not 0.001 <= fps <= 1000:
        raise AbosError("--fps must be between 0.001 and 1000")
    folder, roots = store_folder(store), _roots(paths)
    if store is None and (around := next((root for root in roots if folder.is_relative_to(root)), None)):
        raise AbosError(f"the store {folder} would be inside {around}, which is being indexed; give --store DIR")
    absent = [root for root in roots if not os.path.lexists(root)]
    nothing = AbosError(f"{absent[0]} does not exist" if absent else "stdin held no paths")
    if len(absent) == len(roots) and not (folder / RECORD).exists():
        raise nothing
    checkpoint = Checkpoint.find(model or "default")
    rows = read_sources(sources) if sources else []
    entries = list({e.path: e for root in roots if root not in absent for e in walk(root) if e.path != folder}.values())
    assigned, unused = assign_sources(rows, (entry.path for entry in entries if entry.signature))
    for row in unused:
        say(f"{row.place}: {row.path} fits none of these files")

    with open_store(folder, write=True, create=True) as opened:
        scrub(opened)
        reader = Reader(opened)
        if len(absent) == len(roots) and not any(_under(file.path, set(roots)) for file in reader.files()):
            raise nothing
        indexer = Indexer(opened, bind(opened, checkpoint, model is not None, device, say), fps, include_forgotten)
        with opened.transaction():
            table = sources and {"path": os.path.abspath(sources), "sha256": sha256_of(sources)}
            details = {"paths": list(map(str, roots)), "fps": fps, "sources": table}
            audit.append(opened, "index", reason, **details, include_forgotten=include_forgotten)
        known = last_person(opened)
        waiting = indexer.plan(roots, entries, assigned)
        rate = _examine(indexer, waiting)
        if "torch" not in sys.modules:  # else the first search brings the index up to date
            for shard in shards(opened, after=known):
                shard.save()
        complete = _summarise(reader, set(roots), sum(bool(entry.signature) for entry in waiting), rate)
    for root in absent:
        say(f"{root} does not exist. Whatever the store holds from there stays, marked missing.")
    return Exit.DONE if complete and not absent else Exit.IN_PART


def _roots(paths: list[str]) -> list[Path]:
    names = [name for name in paths if name != "-"]
    if "" in names:
        raise AbosError("a PATH is empty")
    if "-" in paths:
        if sys.stdin.isatty():
            raise AbosError("- reads a list of paths from a pipe, and stdin is a terminal")
        listed = sys.stdin.buffer.read()
        if listed.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise AbosError("the list on stdin is UTF-16; save it as UTF-8")
        lines = listed.split(b"\0") if b"\0" in listed else listed.removeprefix(b"\xef\xbb\xbf").splitlines()
        for name in map(os.fsdecode, lines):
            # Padding and the quotes of "Copy as path" are dropped, unless they really are part of the name.
            if name := name if os.path.lexists(name) else name.strip().strip('"'):
                names.append(name)
    return list(dict.fromkeys(Path(os.path.realpath(name)) for name in names))


def _under(path: Path, roots: set[Path]) -> bool:
    return path in roots or not roots.isdisjoint(path.parents)


def _examine(indexer: "Indexer", waiting: "list[Entry]") -> str | None:
    """Returns the rate, if any frame was examined."""
    from abos_cli.media.opening import expected_frames
    from abos_cli.output.progress import Meter

    work = [expected_frames(entry.path, entry.size, indexer.fps) for entry in waiting]
    with Meter("Indexing", sum(work), "frames") as meter:

        def progress(before: float, weight: float, status: str, share: float, frames: int = 1) -> None:
            meter.update(before + weight * share, status, frames)

        for number, (entry, weight, before) in enumerate(zip(waiting, work, accumulate(work, initial=0), strict=False)):
            advance = partial(progress, before, weight, f"file {number + 1:,} of {len(waiting):,}")
            indexer.examine(entry, advance)
            advance(1, frames=0)
    return meter.rate if meter.units else None


def _summarise(reader: "Reader", roots: set[Path], read: int, rate: str | None) -> bool:
    """Returns whether all that is there now was wholly examined."""
    from abos_cli.indexing import FORGOTTEN
    from abos_cli.output.rows import short_path, tally

    files = [file for file in reader.files() if _under(file.path, roots)]
    if not files:
        say("There are no files to index.")
        return True
    troubled = [file for file in files if file.state in ("partial", "failed")]
    for file in troubled[:MOST_NAMED]:
        say(f"{file.state}: {short_path(file.path)}: {file.reason}")
    if len(troubled) > MOST_NAMED:
        say(f"... and {len(troubled) - MOST_NAMED:,} more; `abos status` lists them.")
    if forgotten := sum(file.reason == FORGOTTEN for file in files):
        say(f"Left out {counted(forgotten, 'file')}, {FORGOTTEN}.")
    fresh = f"Read {counted(read, 'new or changed file')}" + (f" at {rate}." if rate else ".")
    say(f"{tally(files, reader.detection_counts())} {fresh}")
    return not troubled
