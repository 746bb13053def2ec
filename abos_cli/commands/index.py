"""abos index"""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import abos
from abos.text import clock, counted, iso, short_path
from abos_cli.commands.options import (
    AfterOption,
    BeforeOption,
    CameraOption,
    CsvOption,
    DeviceOption,
    Exit,
    Float32Option,
    JsonOption,
    ReasonOption,
    StoreOption,
    expanded,
    one_form,
)
from abos_cli.output.progress import progress_meter
from abos_cli.output.terminal import print_table, say
from abos_models.errors import AbosError

MOST_NAMED = 10


def index(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Files and folders. - reads a list from stdin.")],
    model: Annotated[
        str | None, Option(metavar="NAME|FILE", help="Default: the store's model; for a new store, the built-in one.")
    ] = None,
    fps: Annotated[float, Option(metavar="N", help="Video frames to examine in each second.")] = 2,
    sources: Annotated[
        Path | None,
        Option(metavar="FILE.csv", help="A table of each file's camera, start, end, zone, offset and rotation."),
    ] = None,
    skim: Annotated[
        bool, Option("--skim", help="Examine only keyframes, for a first answer. A later run fills in the rest.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only show the camera and the time that each file would get.")
    ] = False,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    camera: CameraOption = None,
    after: AfterOption = None,
    before: BeforeOption = None,
    include_forgotten: Annotated[bool, Option("--include-forgotten", help="Index files that were forgotten.")] = False,
    examine_unchanged: Annotated[
        bool, Option("--examine-unchanged", help="Look at the whole of each sampled frame, moving or not.")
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
    names, listed = expanded(name for name in paths if name != "-"), _piped_paths() if "-" in paths else []
    if not names and not listed:
        raise AbosError("stdin held no paths")
    one_form(json=as_json, csv=as_csv)
    if dry_run:
        _print_preview(abos.Case(store, create=True).preview(*names, *listed, sources=sources), as_json, as_csv)
        return Exit.DONE
    if as_json or as_csv:
        raise AbosError("--json and --csv are for --dry-run; `abos status` has them for what is indexed")
    with progress_meter("Indexing", "frames", "file ") as progress:
        summary = abos.Case(store, create=True).index(
            *names,
            model=model,
            fps=fps,
            sources=sources,
            camera=camera or (),
            after=after,
            before=before,
            include_forgotten=include_forgotten,
            examine_unchanged=examine_unchanged,
            skim=skim,
            ray=ray,
            device=device,
            float32=float32,
            listed=listed,
            reason=reason,
            progress=progress,
        )
    _report(summary)
    for root in summary.absent:
        say(f"{root} does not exist. Whatever the store holds from there stays, marked missing.")
    return Exit.DONE if summary.complete else Exit.IN_PART


def _piped_paths() -> list[str]:
    if sys.stdin.isatty():
        raise AbosError("- reads a list of paths from a pipe, and stdin is a terminal")
    listed = sys.stdin.buffer.read()
    if listed.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise AbosError("the list on stdin is UTF-16; save it as UTF-8")
    lines = listed.split(b"\0") if b"\0" in listed else listed.removeprefix(b"\xef\xbb\xbf").splitlines()
    # Padding and the quotes of "Copy as path" are dropped, unless they really are part of the name.
    names = (name if os.path.lexists(name) else name.strip().strip('"') for name in map(os.fsdecode, lines))
    return list(filter(None, names))


def _print_preview(files: "list[abos.FilePreview]", as_json: bool, as_csv: bool) -> None:
    from abos_cli.output.rows import print_exactly

    if as_json or as_csv:
        rows = (vars(file) | {"path": str(file.path), "time": iso(file.time), "end": iso(file.end)} for file in files)
        print_exactly(rows, as_csv)
    else:
        shown = (
            {
                "path": short_path(file.path),
                "camera": file.camera,
                "start": clock(file.time),
                "end": clock(file.end),
                "time from": file.time_from,
                "note": file.time_reason,
            }
            for file in files
        )
        print_table(shown, needed=["path"])
    sys.stdout.flush()
    say(f"{counted(len(files), 'file')}, {sum(bool(file.time) for file in files):,} with a time. Nothing was indexed.")


def _report(summary: "abos.IndexSummary") -> None:
    from abos.store import FORGOTTEN
    from abos_cli.output.rows import tally

    if not summary.states:
        say("There are no files to index.")
        return
    for path, state, why in summary.troubled[:MOST_NAMED]:
        say(f"{state}: {short_path(path)}: {why}")
    if len(summary.troubled) > MOST_NAMED:
        say(f"... and {len(summary.troubled) - MOST_NAMED:,} more; `abos status` lists them.")
    for path, remark in summary.remarks[:MOST_NAMED]:
        say(f"{short_path(path)}: {remark}")
    if len(summary.remarks) > MOST_NAMED:
        say(f"... and remarks on {len(summary.remarks) - MOST_NAMED:,} more; `abos status` lists them.")
    if summary.forgotten:
        say(f"Left out {counted(summary.forgotten, 'file')}, {FORGOTTEN}.")
    if summary.skimmed:
        say(f"Only skimmed: {counted(summary.skimmed, 'video')}. `abos index` without --skim fills in the rest.")
    rate = f" at {summary.frames / summary.seconds:.1f} frames/s" if summary.frames else ""
    say(f"{tally(summary.states, summary.detections)} Read {counted(summary.read, 'new or changed file')}{rate}.")
