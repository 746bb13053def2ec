"""abos index"""

import os
import sys
from contextlib import ExitStack, closing
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from abos_cli.commands.options import DeviceOption, Exit, Float32Option, ReasonOption, StoreOption
from abos_cli.output.terminal import counted, say
from abos_cli.store.layout import RECORD, store_folder
from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos_cli.encoders import Checkpoint
    from abos_cli.indexing import Choices
    from abos_cli.media.clocks import Source
    from abos_cli.media.walking import Listing
    from abos_cli.planning import Summary
    from abos_cli.store.store import Store
    from abos_cli.workers import Workers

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
    examine_unchanged: Annotated[
        bool, Option("--examine-unchanged", help="Run the detector even on video frames in which nothing has changed.")
    ] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the work over this Ray cluster: HOST:PORT, or auto.")
    ] = None,
    device: DeviceOption = "auto",
    float32: Float32Option = False,
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Find and embed the people in pictures and videos.

    A second run reads only new and changed files, and goes on where a broken-off run stopped.
    """
    from abos_cli.encoders import Checkpoint, bind
    from abos_cli.media.walking import walk
    from abos_cli.planning import holds_any, plan, summarise
    from abos_cli.store import audit
    from abos_cli.store.erasing import scrub
    from abos_cli.store.store import open_store
    from abos_models.devices import pick_device
    from abos_models.files import sha256_of

    if not 0.001 <= fps <= 1000:
        raise AbosError("--fps must be between 0.001 and 1000")
    if ray is not None and (float32 or device == "mps"):
        raise AbosError("--ray takes neither --float32 nor --device mps")
    folder, roots = store_folder(store), _roots(paths)
    if store is None and (around := next((root for root in roots if folder.is_relative_to(root)), None)):
        raise AbosError(f"the store {folder} would be inside {around}, which is being indexed; give --store DIR")
    absent = [root for root in roots if not os.path.lexists(root)]
    nothing = AbosError(f"{absent[0]} does not exist" if absent else "stdin held no paths")
    if len(absent) == len(roots) and not (folder / RECORD).exists():
        raise nothing
    checkpoint = Checkpoint.find(model or "default")
    on_gpu = device in ("cuda", "mps")
    if on_gpu and ray is None:
        pick_device(device)
    listing = walk(root for root in roots if root not in absent)
    listing.pop(os.fsencode(folder), None)
    assigned = _assign(sources, listing) if sources else {}

    with ExitStack() as stack:
        if ray is not None:
            from abos_cli.cluster import connected

            stack.enter_context(connected(ray))
        opened = stack.enter_context(open_store(folder, write=True, create=True))
        scrub(opened)
        if len(absent) == len(roots) and not holds_any(opened, roots):
            raise nothing
        own = bind(opened, checkpoint, model is not None, on_gpu or float32, say)
        with opened.transaction():
            table = sources and {"path": os.path.abspath(sources), "sha256": sha256_of(sources)}
            details = {"paths": list(map(str, roots)), "fps": fps, "sources": table, "ray": ray, "float32": float32}
            flags = {"include_forgotten": include_forgotten, "examine_unchanged": examine_unchanged}
            audit.append(opened, "index", reason, **details, **flags)
        rate = None
        if waiting := plan(opened, roots, listing, assigned, fps):
            from abos_cli.indexing import Choices

            workers = _workers(opened, checkpoint if own else None, device, float32, ray is not None)
            rate = _examine(opened, waiting, Choices(fps, examine_unchanged, include_forgotten, assigned), workers)
        read = sum(isinstance(listed, str) for listed in waiting.values())
        complete = _report(summarise(opened, roots, listing), read, rate)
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


def _assign(table: Path, listing: "Listing") -> "dict[Path, Source]":
    from abos_cli.media.sources import assign_sources, read_sources

    files = (Path(os.fsdecode(path)) for path, listed in listing.items() if isinstance(listed, str))
    assigned, unused = assign_sources(read_sources(table), files)
    for row in unused:
        say(f"{row.place}: {row.path} fits none of these files")
    return assigned


def _workers(store: "Store", checkpoint: "Checkpoint | None", device: str, float32: bool, cluster: bool) -> "Workers":
    """`checkpoint` is the store's model, if its file is at hand."""
    from abos_cli.encoders import on_graph, on_torch, stored_graph
    from abos_cli.workers import Workers
    from abos_models.devices import cores

    if cluster:
        from abos_cli.cluster import Cluster

        path = checkpoint.path if checkpoint else None
        return Cluster(store.info(), store.get("graph_sha256"), stored_graph(store)(), path, device)
    if checkpoint and (runtime := on_torch(checkpoint, device, float32)):
        return Workers(lambda: runtime, 2 * cores())  # half of them decode while half wait for their batch
    graph = stored_graph(store)
    return Workers(lambda: on_graph(graph(), threads=1), cores())  # a core with a frame to itself waits for no other


def _examine(store: "Store", waiting: "Listing", choices: "Choices", workers: "Workers") -> str | None:
    """Returns the rate, if any frame was examined."""
    from abos_cli.chance import remember_strangers
    from abos_cli.indexing import Indexer
    from abos_cli.media.opening import expected_frames
    from abos_cli.media.walking import size_in
    from abos_cli.output.progress import Meter

    work = [expected_frames(Path(os.fsdecode(path)), size_in(listed), choices.fps) for path, listed in waiting.items()]
    before = list(accumulate(work, initial=0))
    with closing(workers), Meter("Indexing", before[-1], "frames") as meter:

        def progress(number: int, share: float, frames: int) -> None:
            meter.update(before[number] + work[number] * share, f"file {number + 1:,} of {len(work):,}", frames)

        Indexer(store, workers, choices).run(waiting, progress)
    rate = meter.rate if meter.units else None
    remember_strangers(store)
    return rate


def _report(summary: "Summary", read: int, rate: str | None) -> bool:
    """Returns whether all that is there now was wholly examined."""
    from abos_cli.output.rows import short_path, tally
    from abos_cli.store.filing import FORGOTTEN

    if not summary.states:
        say("There are no files to index.")
        return True
    for path, state, why in summary.troubled[:MOST_NAMED]:
        say(f"{state}: {short_path(Path(os.fsdecode(path)))}: {why}")
    if len(summary.troubled) > MOST_NAMED:
        say(f"... and {len(summary.troubled) - MOST_NAMED:,} more; `abos status` lists them.")
    if summary.forgotten:
        say(f"Left out {counted(summary.forgotten, 'file')}, {FORGOTTEN}.")
    fresh = f"Read {counted(read, 'new or changed file')}" + (f" at {rate}." if rate else ".")
    say(f"{tally(summary.states, summary.detections)} {fresh}")
    return not summary.troubled
