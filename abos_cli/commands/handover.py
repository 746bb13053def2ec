"""abos export, verify and forget"""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import abos
from abos.text import counted, inert, listed
from abos_cli.commands.options import Exit, ReasonOption, StoreOption, WholeScenesOption, expanded, ids_in
from abos_cli.output.progress import progress_meter
from abos_cli.output.terminal import say
from abos_models.errors import AbosError


def export(
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
    ids: Annotated[
        list[str] | None, Option("--id", metavar="N", help="Candidates that you chose: 41, 41,57 or -.")
    ] = None,
    subject: Annotated[str | None, Option(metavar="NAME", help="All that is accepted for this subject.")] = None,
    whole_scenes: WholeScenesOption = False,
    originals: Annotated[bool, Option("--originals", help="Add the unaltered sources, which show everyone.")] = False,
    labels: Annotated[
        bool, Option("--labels", help="Write accepted sightings as training data instead: whole frames and COCO JSON.")
    ] = False,
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Write a film, a report, clips and stills of chosen candidates to a folder that someone else can check.

    Everyone but the chosen person is hidden. Ctrl-C cancels it, and leaves nothing behind.
    """
    if labels and (ids or originals):
        raise AbosError("--labels writes subjects' accepted sightings, and takes no --id or --originals")
    case, chosen = abos.Case(store), ids_in(ids, "--id")
    with progress_meter("Exporting", "frames", "sighting ") as progress:
        if labels:
            done = case.export_labels(out, subject, reason=reason)
        else:
            done = case.export(
                chosen,
                out,
                subject=subject,
                whole_scenes=whole_scenes,
                originals=originals,
                reason=reason,
                progress=progress,
            )
    loss = "it is left out" if labels else "there is no clip of that file, and a still may be the store's thumbnail"
    for row in done.unchecked:
        say(f"id {row['id']}: {row['path']} is {row['source_check']}, so {loss}.")
    if names := list(dict.fromkeys(row["file"] for row in done.to_check)):
        say(
            f"Look at {listed(names)} before you hand it over: {out / 'frames-to-check.csv'} lists the frames in doubt."
        )
    if originals:
        say(f"The files in {out / 'originals'} are unaltered: they show everyone.")
    amount = counted(len(done.rows), "frame") if labels else counted(done.sightings, "candidate")
    say(f"Exported {amount} to {out}. The manifest's SHA-256 is {done.manifest_sha256}")
    return Exit.IN_PART if done.unchecked else Exit.DONE


def verify(folder: Annotated[Path, Argument(metavar="DIR", help="A folder that `abos export` wrote.")]) -> Exit:
    """Find any changed, missing or added file in a hand-over."""
    checked = abos.verify(folder)
    for name, verdict in checked.differences.items():
        print(f"{verdict}: {inert(name)}", flush=True)
    for name in checked.litter:
        print(f"left by a file manager, and not counted: {inert(name)}", flush=True)
    if not checked:
        say(f"{folder} is not as it was exported.")
        return Exit.IN_PART
    count = counted(len(checked.files) - len(checked.litter), "file")
    print(f"All {count} agree with the manifest, whose SHA-256 is {checked.manifest_sha256}")
    return Exit.DONE


def forget(
    paths: Annotated[list[str] | None, Argument(metavar="[PATH]...", help="Indexed files or folders.")] = None,
    everything: Annotated[bool, Option("--all", help="Every file in the store.")] = False,
    subject: Annotated[
        list[str] | None,
        Option("--subject", metavar="NAME", help="A subject, with its pictures and marks. Repeatable."),
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would be erased.")] = False,
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Erase what the store holds of some files.

    Identical copies go too, and so do the marks on them. The files themselves and the log stay.
    A later `abos index` leaves forgotten files out.
    """

    def amount(files: "list[abos.FileStatus]") -> str:
        parts = [f"{counted(len(files), 'file')} and {counted(sum(file.detections for file in files), 'detection')}"]
        return ", and ".join(parts * bool(files or not subject) + [f"the subject {name}" for name in subject or ()])

    def confirm(files: "list[abos.FileStatus]") -> bool:
        _print_paths(files)
        if not yes and not sys.stdin.isatty():
            raise AbosError(f"nothing was erased; add --yes to erase {amount(files)} from the store")
        return yes or typer.confirm(f"Erase {amount(files)} from the store?", err=True)

    names = expanded(paths or [])
    files = abos.Case(store).forget(
        *names, everything=everything, subject=subject or (), dry_run=dry_run, confirm=confirm, reason=reason
    )
    if dry_run:
        _print_paths(files)
        say(f"This would erase {amount(files)} from the store.")
    elif not (files or everything or subject):
        say("The store holds nothing more of that; it has been erased.")
    else:
        say(f"Erased {amount(files)} from the store. Sheets, reports and exports made earlier are not touched.")
    return Exit.DONE


def _print_paths(files: "list[abos.FileStatus]") -> None:
    for file in files:
        print(inert(file.path), flush=True)
