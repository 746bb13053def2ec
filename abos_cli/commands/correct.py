"""abos correct"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import abos
from abos.text import listed, sighting_name
from abos_cli.commands.options import Exit, JsonOption, ReasonOption, StoreOption, numbers_in
from abos_cli.output.terminal import print_json_lines, say

Sighting = Annotated[str, Argument(metavar="ID", help="A sighting, such as S12, or any detection in it.")]


def _report(done: "abos.Correction", as_json: bool, undone: bool = False) -> Exit:
    if as_json:
        print_json_lines([vars(done)])
    now = f" Now: {listed(list(map(sighting_name, done.ids)))}." if done.ids else ""
    for line in ("Undone: " * undone + done.text + now, *done.remarks):
        say(line)
    return Exit.DONE


def split(
    number: Annotated[str, Argument(metavar="ID", help="The detection that begins it, from `abos show`.")],
    as_json: JsonOption = False,
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Begin a new sighting at a detection. A mark stays with the part on which it was made."""
    return _report(abos.Case(store).split(number, reason=reason), as_json)


def join(
    one: Sighting, other: Sighting, as_json: JsonOption = False, store: StoreOption = None, reason: ReasonOption = None
) -> Exit:
    """Make one sighting of two from the same camera."""
    return _report(abos.Case(store).join(one, other, reason=reason), as_json)


def add(
    file: Annotated[Path, Argument(metavar="FILE", help="A picture or a video that is in the store.")],
    box: Annotated[str, Option(metavar="X1,Y1,X2,Y2", help="Where the person is, in pixels.")],
    at: Annotated[float | None, Option(metavar="SECONDS", min=0, help="In a video, the frame at this time.")] = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Add someone whom the detector missed."""
    return _report(abos.Case(store).add(file, numbers_in(box, "--box") or (), at, reason=reason), as_json)


def clock(
    camera: Annotated[str, Argument(metavar="CAMERA", help="Its name, from the sources table.")],
    shows: Annotated[str, Option(metavar="TIME", help="A time by the camera's own clock, without any correction.")],
    was: Annotated[str, Option(metavar="TIME", help="What time it really was then.")],
    as_json: JsonOption = False,
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Set a camera's clock. This replaces any earlier offset. Give what it rests on as the --reason."""
    return _report(abos.Case(store).set_clock(camera, shows, was, reason=reason), as_json)


def undo(as_json: JsonOption = False, store: StoreOption = None, reason: ReasonOption = None) -> Exit:
    """Take back the latest correction."""
    return _report(abos.Case(store).undo(reason=reason), as_json, undone=True)
