"""Every other command, through the command line and the library, on a small input and on one ten times as large."""

import os
import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from unittest.mock import patch

import av
import large_store
from inputs import SUBJECT, Inputs
from timing import ABOS, BY_CPU, Cost, cost, heading, median, row

import abos

SCALES = 1, 10
LARGE = 20_000  # detections of the smaller made-up store
TOY = Path(__file__).parent.parent / "tests/toy_models/toy.safetensors"
WORDS = "black jacket, blue trousers"


@dataclass
class Setting:
    """A store, and what the commands are asked about in it."""

    inputs: Inputs
    store: Path
    scale: int

    @cached_property
    def views(self) -> list[abos.Listed]:
        """Of the subject's first sighting."""
        case = abos.Case(self.store)
        return case.show(case.route(SUBJECT)[0].id)

    @property
    def id(self) -> int:
        """Of a view in the middle of that sighting."""
        return self.views[len(self.views) // 2].id

    @property
    def hand_over(self) -> Path:
        return self.inputs.work / "scratch" / f"hand-over-{self.scale}"

    def new_hand_over(self) -> Path:
        return self.inputs.scratch(self.hand_over.name)


@dataclass(frozen=True)
class Operation:
    name: str
    arguments: Callable[[Setting], Iterable[object]]
    call: Callable[[abos.Case, Setting], object]
    changes: bool = False  # the store, so that each run needs its own copy
    times: int = 3
    takes_store: bool = True


def _listed(case: abos.Case, **options: bool) -> int:
    with case.listing(**options) as listing:
        return sum(1 for _ in listing)


def _plain(command: str, call: Callable[[abos.Case], object], **options: object) -> Operation:
    return Operation(f"`{command}`", lambda _: command.split(), lambda case, _: call(case), **options)


READING = [
    _plain("list --json", _listed),
    _plain("list --sightings", lambda case: _listed(case, sightings=True)),
    _plain("list --people --camera camera0", lambda case: case.people(camera="camera0")),
    Operation("`show`", lambda x: ["show", x.id], lambda case, x: case.show(x.id)),
    _plain("status", lambda case: case.overview()),
    _plain("status --coverage", lambda case: case.coverage()),
    _plain(f"route {SUBJECT}", lambda case: (case.route(SUBJECT), case.gaps(SUBJECT))),
    Operation("`search --words`", lambda _: ["search", "--words", WORDS], lambda case, _: case.search(words=WORDS)),
    Operation("`correct split`", lambda x: ["correct", "split", x.id], lambda case, x: case.split(x.id), True, 1),
]
MAINTENANCE = [
    _plain("repair", lambda case: case.repair(), changes=True, times=1),
    _plain("upgrade", lambda case: case.upgrade(), changes=True, times=1),
    Operation(
        "`upgrade`, to the tests' tiny model",
        lambda _: ["upgrade", "--model", TOY],
        lambda case, _: case.upgrade(TOY),
        changes=True,
        times=1,
    ),
    Operation(
        "`forget` of one file",
        lambda x: ["forget", x.views[0].path, "--yes"],
        lambda case, x: case.forget(x.views[0].path),
        changes=True,
        times=1,
    ),
]
HAND_OVER = [
    Operation(
        "`export`",
        lambda x: ["export", "--subject", SUBJECT, "--out", x.new_hand_over()],
        lambda case, x: case.export(subject=SUBJECT, out=x.new_hand_over()),
        times=1,
    ),
    Operation("`verify`", lambda x: ["verify", x.hand_over], lambda _, x: abos.verify(x.hand_over), takes_store=False),
]
EVALUATION = [
    Operation(
        "`eval`",
        lambda x: ["eval", "--dataset", "coco", "--root", x.inputs.labelled(x.scale)],
        lambda _, x: abos.evaluate("coco", x.inputs.labelled(x.scale)),
        times=1,
        takes_store=False,
    )
]


def _by_command(operation: Operation, setting: Setting, store: Path) -> Cost:
    return cost(*ABOS, *operation.arguments(setting), *["--store", store] * operation.takes_store)


def _by_library(operation: Operation, setting: Setting, store: Path) -> Cost:
    """With a new `Case`, in a process that has imported what it needs."""
    clock = time.process_time if BY_CPU else time.perf_counter
    began = clock()
    with abos.Case(store) as case:
        operation.call(case, setting)
    return Cost(clock() - began, 0)


def _measured(way: Callable[[Operation, Setting, Path], Cost], operation: Operation, setting: Setting) -> Cost:
    costs, scratch = [], setting.inputs.scratch
    for _ in range(operation.times):
        store = shutil.copytree(setting.store, scratch("copy")) if operation.changes else setting.store
        with patch.dict(os.environ, ABOS_CACHE=str(scratch("cache"))):  # or `eval` would find its features there
            costs.append(way(operation, setting, store))
    return median(costs)


def print_table(title: str, operations: list[Operation], settings: list[Setting]) -> None:
    heading(title, "the command", "at ten times", "ratio", "the library", "at ten times", "ratio")
    for operation in operations:
        small, large = (_measured(_by_command, operation, setting) for setting in settings)
        _, one, ten = (_measured(_by_library, operation, x).seconds for x in (settings[0], *settings))
        row(operation.name, small, large, large.seconds / small.seconds, f"{one:.3g} s", f"{ten:.3g} s", ten / one)


def _on_cases(operations: list[Operation], inputs: Inputs) -> None:
    settings = [Setting(inputs, inputs.case(scale), scale) for scale in SCALES]
    print_table(f"{abos.Case(settings[0].store).overview()[1]:,} detections", operations, settings)


def reading(inputs: Inputs) -> None:
    _on_cases(READING, inputs)


def large_stores(inputs: Inputs) -> list[Setting]:
    def make(scale: int, folder: Path) -> None:
        large_store.build(inputs.seed, folder / "store", scale * LARGE)

    folders = {scale: inputs.kept(f"made-up-{scale}", partial(make, scale), inputs.store_version) for scale in SCALES}
    return [Setting(inputs, folder / "store", scale) for scale, folder in folders.items()]


def reading_large(inputs: Inputs) -> None:
    once = [replace(operation, times=1) for operation in READING]
    print_table(f"{LARGE:,} detections, made up", once, large_stores(inputs))


def maintenance(inputs: Inputs) -> None:
    _on_cases(MAINTENANCE, inputs)


def _frames_in(clip: Path) -> int:
    with av.open(str(clip)) as container:
        return container.streams.video[0].frames


def hand_over(inputs: Inputs) -> None:
    print_table("one sighting", HAND_OVER, settings := [Setting(inputs, inputs.case(x), x) for x in SCALES])
    small, large = (sum(map(_frames_in, each.hand_over.glob("clips/*.mp4"))) for each in settings)
    print(f"\nThe clips have {small:,} and {large:,} frames.")


def evaluation(inputs: Inputs) -> None:
    pictures = len(list((inputs.labelled(1) / "images").iterdir()))
    print_table(f"{pictures} pictures", EVALUATION, [Setting(inputs, inputs.case(scale), scale) for scale in SCALES])
