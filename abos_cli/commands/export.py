"""abos export"""

from pathlib import Path
from typing import Annotated

from typer import Option

from abos_cli.commands.options import Exit, ReasonOption, StoreOption
from abos_cli.output.terminal import counted, say
from abos_cli.store.layout import store_folder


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
    from abos_cli.output import handover
    from abos_cli.store.reading import Reader
    from abos_cli.store.store import open_store

    with open_store(store_folder(store)) as opened:
        rows, manifest = handover.export(Reader(opened), ids, out, whole_scenes, reason)
    unchecked = [row for row in rows if row["source_check"] != handover.UNCHANGED]
    for row in unchecked:
        say(f"id {row['id']}: {row['path']} is {row['source_check']}, so its still is the store's small picture.")
    say(f"Exported {counted(len(rows), 'candidate')} to {out}. The manifest's SHA-256 is {manifest}")
    return Exit.IN_PART if unchecked else Exit.DONE
