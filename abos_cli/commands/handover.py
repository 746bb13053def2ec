"""abos export, verify and forget"""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import abos
from abos.text import counted, inert
from abos_cli.commands.options import Exit, ReasonOption, StoreOption, expanded
from abos_cli.output.terminal import say
from abos_models.errors import AbosError


def export(
    ids: Annotated[list[int], Option("--id", metavar="N", help="A candidate that you chose. Repeatable.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
    whole_scenes: Annotated[bool, Option("--whole-scenes", help="Show whole frames, with everyone in them.")] = False,
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Write chosen candidates to a folder that someone else can check.

    Each still shows only the chosen person's box.
    """
    done = abos.Case(store).export(ids, out, whole_scenes=whole_scenes, reason=reason)
    for row in done.unchecked:
        say(f"id {row['id']}: {row['path']} is {row['source_check']}, so its still is the store's small picture.")
    say(f"Exported {counted(len(done.rows), 'candidate')} to {out}. The manifest's SHA-256 is {done.manifest_sha256}")
    return Exit.IN_PART if done.unchecked else Exit.DONE


def verify(folder: Annotated[Path, Argument(metavar="DIR", help="A folder that `abos export` wrote.")]) -> Exit:
    """Find any changed, missing or added file in a hand-over."""
    checked = abos.verify(folder)
    for name, verdict in checked.differences.items():
        print(f"{verdict}: {inert(name)}", flush=True)
    if not checked:
        say(f"{folder} is not as it was exported.")
        return Exit.IN_PART
    count = counted(len(checked.files), "file")
    print(f"All {count} agree with the manifest, whose SHA-256 is {checked.manifest_sha256}")
    return Exit.DONE


def forget(
    paths: Annotated[list[str] | None, Argument(metavar="[PATH]...", help="Indexed files or folders.")] = None,
    everything: Annotated[bool, Option("--all", help="Every file in the store.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would be erased.")] = False,
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Erase what the store holds of some files.

    Identical copies go too. The files themselves and the log stay. A later `abos index` leaves forgotten files out.
    """

    def confirm(files: "list[abos.FileStatus]") -> bool:
        _print_paths(files)
        if not yes and not sys.stdin.isatty():
            raise AbosError(f"nothing was erased; add --yes to erase {_amount(files)} from the store")
        return yes or typer.confirm(f"Erase {_amount(files)} from the store?", err=True)

    names = expanded(paths or [])
    files = abos.Case(store).forget(*names, everything=everything, dry_run=dry_run, confirm=confirm, reason=reason)
    if dry_run:
        _print_paths(files)
        say(f"This would erase {_amount(files)} from the store.")
    elif not files and not everything:
        say("The store holds nothing more of that; it has been erased.")
    else:
        say(f"Erased {_amount(files)} from the store. Sheets, reports and exports made earlier are not touched.")
    return Exit.DONE


def _print_paths(files: "list[abos.FileStatus]") -> None:
    for file in files:
        print(inert(file.path), flush=True)


def _amount(files: "list[abos.FileStatus]") -> str:
    return f"{counted(len(files), 'file')} and {counted(sum(file.detections for file in files), 'detection')}"
