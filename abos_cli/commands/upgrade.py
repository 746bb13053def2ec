"""abos upgrade"""

from typing import Annotated

from typer import Option

from abos_cli.commands.options import DeviceOption, Exit, ReasonOption, StoreOption
from abos_cli.output.terminal import counted, say
from abos_cli.store.layout import store_folder
from abos_models.errors import AbosError


def upgrade(
    model: Annotated[str | None, Option(metavar="NAME|FILE", help="Default: the built-in model.")] = None,
    device: DeviceOption = "auto",
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Move a store to another model. Its ids and boxes stay.

    The store answers as before until this has finished. If it is broken off, run it again.
    """
    from abos_cli import upgrading
    from abos_cli.chance import remember_strangers
    from abos_cli.encoders import Checkpoint, on_graph, on_torch
    from abos_cli.output.progress import Meter
    from abos_cli.store.erasing import scrub
    from abos_cli.store.shards import refresh_index
    from abos_cli.store.store import open_store
    from abos_models.encoder import Encoder

    checkpoint = Checkpoint.find(model or "default")
    target = f"{checkpoint.info.name} ({checkpoint.sha256[:12]})"
    with open_store(store_folder(store), write=True) as opened:
        scrub(opened)
        if opened.get("model_sha256") == checkpoint.sha256:
            say(f"The store has the model {target} already.")
            return Exit.DONE
        if model is None and (own := opened.get("model_name")) not in (None, checkpoint.info.name):
            raise AbosError(
                f"the store has a model of your own, {own}; to replace it with the built-in one, add --model default"
            )
        encoder = Encoder(on_torch(checkpoint, device) or on_graph(checkpoint.graphs(say).network))
        with Meter("Upgrading", upgrading.begin(opened, checkpoint), "people") as meter:
            upgrading.embed_again(opened, encoder, meter.advance)
        people, small = upgrading.finish(opened, checkpoint, reason, say)
        refresh_index(opened)
        remember_strangers(opened)
    say(f"The store has the model {target} now, and {counted(people, 'person', 'people')} with the same ids as before.")
    if small:
        say(f"For {small:,} of them the source was missing or changed, so the store's small picture was used.")
    return Exit.DONE
