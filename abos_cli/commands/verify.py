"""abos verify"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from abos_cli.commands.options import Exit
from abos_cli.output.terminal import counted, inert, say


def verify(folder: Annotated[Path, Argument(metavar="DIR", help="A folder that `abos export` wrote.")]) -> Exit:
    """Find any changed, missing or added file in a hand-over."""
    from abos_cli.output.manifest import MANIFEST, check
    from abos_models.files import sha256_of

    verdicts = check(folder)
    wrong = {name: verdict for name, verdict in verdicts.items() if verdict != "ok"}
    for name, verdict in wrong.items():
        print(f"{verdict}: {inert(name)}", flush=True)
    if wrong:
        say(f"{folder} is not as it was exported.")
        return Exit.IN_PART
    print(
        f"All {counted(len(verdicts), 'file')} agree with the manifest, whose SHA-256 is {sha256_of(folder / MANIFEST)}"
    )
    return Exit.DONE
