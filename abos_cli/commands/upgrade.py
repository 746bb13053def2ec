"""abos upgrade and repair"""

from typing import Annotated

from typer import Option

import abos
from abos.text import counted
from abos_cli.commands.options import DeviceOption, Exit, ReasonOption, StoreOption
from abos_cli.output.progress import progress_meter
from abos_cli.output.terminal import say


def upgrade(
    model: Annotated[str | None, Option(metavar="NAME|FILE", help="Default: the built-in model.")] = None,
    device: DeviceOption = "auto",
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Move a store to another model, and track its videos anew. Its ids, boxes and marks stay.

    The store answers as before until this has finished. If it is broken off, run it again.
    """
    with progress_meter("Upgrading", "detections") as progress:
        done = abos.Case(store).upgrade(model, device=device, reason=reason, progress=progress)
    has = f"The store has the model {done.model['name']} ({done.model['sha256'][:12]})"
    again = f"{counted(done.detections, 'detection') if done.detections else 'nobody'} had to be embedded again"
    say(f"{has} now, and {again}. Ids are as before." if done.changed else f"{has} already.")
    if small := done.from_small_pictures:
        say(f"For {small:,} of them the source was missing or changed, so the store's thumbnail was used.")
    if done.tracked:
        say(f"Tracked {counted(done.tracked, 'video')} anew.")
    return Exit.DONE


def repair(
    model: Annotated[str | None, Option(metavar="FILE", help="The store's model, if it is one of your own.")] = None,
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Mend damaged embeddings, thumbnails and model settings. Ids and boxes stay."""
    done = abos.Case(store).repair(model, reason=reason)
    if done.model:
        say("Restored the store's copy of its model.")
    say(f"Mended {counted(len(done.mended), 'detection')}.")
    if done.without_source:
        ids = ", ".join(map(str, done.without_source))
        say(f"The pictures of these ids need their sources; plug those in and repeat this, or forget them: {ids}")
    return Exit.DONE if done.complete else Exit.IN_PART
