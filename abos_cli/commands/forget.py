"""abos forget"""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from abos_cli.commands.options import Exit, ReasonOption, StoreOption
from abos_cli.output.terminal import counted, inert, say
from abos_cli.store.layout import store_folder
from abos_models.errors import AbosError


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
    from abos_cli.chance import remember_strangers
    from abos_cli.store.erasing import erase, scrub, select
    from abos_cli.store.reading import Reader
    from abos_cli.store.shards import refresh_index
    from abos_cli.store.store import open_store

    if bool(paths) == everything or "" in (paths or ()):
        raise AbosError("give the PATHs to forget, or --all")
    with open_store(store_folder(store), write=not dry_run) as opened:
        if not dry_run:
            scrub(opened)
        reader = Reader(opened)
        files = select(reader.files(), list(map(Path, paths))) if paths else reader.files()
        counts = reader.detection_counts()
        for file in files:
            print(inert(file.path), flush=True)
        amount = f"{counted(len(files), 'file')} and {counted(sum(counts[file.id] for file in files), 'detection')}"
        if dry_run:
            say(f"This would erase {amount} from the store.")
            return Exit.DONE
        if not yes and not sys.stdin.isatty():
            raise AbosError(f"nothing was erased; add --yes to erase {amount} from the store")
        if not yes and not typer.confirm(f"Erase {amount} from the store?", err=True):
            raise AbosError("nothing was erased")
        erase(opened, files, everything, reason)
        refresh_index(opened)
        remember_strangers(opened)
    say(f"Erased {amount} from the store. Sheets, reports and exports made earlier are not touched.")
    return Exit.DONE
