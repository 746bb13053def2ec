"""Score a model on labelled footage: overall, by height and occlusion, and in grey and dark copies.

usage: python benchmarks/street.py BENCHMARK OUT [MODEL] [--plain]

BENCHMARK holds gallery/, queries/ and truth.json. Its `gallery` maps a frame to its people (`id`, `box`, `hard`), and
its `queries` maps a crop to an `id` and the frames to `skip`. A video's frame is FILE#NUMBER.
Its `iou` may replace 0.5.
OUT receives the copies and the stores. `--plain` leaves out the copies, of which video has none.
"""

import json
import subprocess
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from abos_models.boxes import iou
from abos_models.corruptions import darkened, greyed
from abos_models.datasets.records import read_rgb

COPIES = {"grey": lambda picture, _: greyed(picture), "dark": lambda picture, rng: darkened(picture, 0.25, rng)}
GROUPS = {
    "everyone": lambda person: True,
    "under 80 pixels tall": lambda person: person["height"] < 80,
    "80 to 160": lambda person: 80 <= person["height"] < 160,
    "160 or more": lambda person: person["height"] >= 160,
    "clear": lambda person: person["covered"] < 0.1,
    "10% to 40% covered": lambda person: 0.1 <= person["covered"] < 0.4,
    "40% or more covered": lambda person: person["covered"] >= 0.4,
}


def abos(*arguments: object) -> list[dict]:
    done = subprocess.run([sys.executable, "-m", "abos_cli", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()]


def read_truth(benchmark: Path) -> dict:
    """With each person's height, and the share of their box that the box of someone nearer the camera covers."""
    truth = json.loads((benchmark / "truth.json").read_text())
    for people in truth["gallery"].values():
        boxes = np.array([person["box"] for person in people]).reshape(-1, 4)
        for person, box in zip(people, boxes, strict=True):
            nearer = boxes[boxes[:, 3] > box[3]]
            shared = (np.minimum(nearer[:, 2:], box[2:]) - np.maximum(nearer[:, :2], box[:2])).clip(min=0).prod(1)
            person.update(height=box[3] - box[1], covered=shared.max(initial=0) / (box[2:] - box[:2]).prod())
    return truth


@cache
def _name_of(path: str | Path, folder: Path) -> str:
    return Path(path).relative_to(folder.resolve() / "gallery").as_posix()


def frame_of(row: dict, folder: Path) -> str:
    name = _name_of(row["path"], folder)
    return name if row["frame"] is None else f"{name}#{row['frame']}"


def targets_of(query: dict, truth: dict) -> dict[str, list[dict]]:
    """The query's person, in each frame that it is scored on."""
    scored = truth["gallery"].keys() - query["skip"]
    return {frame: [p for p in truth["gallery"][frame] if p["id"] == query["id"]] for frame in scored}


def claims(rows: list[dict], people: dict[str, list[dict]], folder: Path, least: float) -> list[dict | None]:
    """For each row in a scored frame, best first: the person whom it finds, or None if it is wrong."""
    found, taken = [], set()
    for row in rows:
        if (frame := frame_of(row, folder)) in people:
            overlaps = sorted(((iou(np.array(row["box"]), np.array(p["box"])), i) for i, p in enumerate(people[frame])))
            near = [people[frame][i] for overlap, i in reversed(overlaps) if overlap >= least]
            free = [person for person in near if not person["hard"] and id(person) not in taken]
            taken.update(map(id, free[:1]))
            found.append(next(iter(free or [person for person in near if person["hard"]]), None))
    return found


def judge(found: list[dict | None], people: dict[str, list[dict]], group: str) -> tuple[float, bool, float, int]:
    """AP, top-1, recall and the number of targets. People outside the group are neither needed nor wrong."""
    targets = {id(p) for present in people.values() for p in present if not p["hard"] and GROUPS[group](p)}
    right = np.array([person is not None for person in found if person is None or id(person) in targets])
    precision = (right.cumsum() / np.arange(1, len(right) + 1))[right].sum()
    return precision / max(1, len(targets)), bool(right[:1].any()), right.sum() / max(1, len(targets)), len(targets)


def report(name: str, folder: Path, store: Path, truth: dict, groups: list[str], model: str) -> None:
    abos("index", folder / "gallery", "--store", store, "--model", model)
    least = truth.get("iou", 0.5)
    listed = sorted(abos("list", "--json", "--store", store), key=lambda row: -row["confidence"])
    detected, answers, rows = claims(listed, truth["gallery"], folder, least), [], defaultdict(list)
    crops = [folder / "queries" / crop for crop in truth["queries"]]
    for row in abos("search", *crops, "--json", "--every-detection", "--top", len(listed), "--store", store):
        rows[Path(row["query"]).name].append(row)
    for crop, query in truth["queries"].items():
        answers.append((claims(rows[crop], people := targets_of(query, truth), folder, least), people))
    judged = [person is not None for person in detected if not (person and person["hard"])]
    print(f"{name}: {100 * np.mean(judged):.1f}% of the boxes are right", file=sys.stderr)
    for group in groups:
        precision, _, recall, count = judge(detected, truth["gallery"], group)
        if not count:
            continue
        cells = [f"{name}, {group}", count, f"{100 * precision:.1f}", f"{100 * recall:.1f}"]
        scores = np.array([judge(found, people, group) for found, people in answers])
        cells.append("{:.1f} / {:.1f}".format(*100 * scores[scores[:, 3] > 0, :2].mean(0)))
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(benchmark: Path, out: Path, model: str, plain: bool) -> None:
    truth = read_truth(benchmark)
    print("| footage | people | AP50 | recall | mAP / top-1 |\n|---|---|---|---|---|")
    report("as recorded", benchmark, out / "store", truth, ["everyone"] if plain else list(GROUPS), model)
    names = [*(f"gallery/{frame}" for frame in truth["gallery"]), *(f"queries/{crop}" for crop in truth["queries"])]
    for kind, change in () if plain or any("#" in frame for frame in truth["gallery"]) else COPIES.items():
        for number, name in enumerate(names):
            (out / kind / name).parent.mkdir(parents=True, exist_ok=True)
            changed = change(read_rgb(benchmark / name), np.random.default_rng(number))
            Image.fromarray(changed).save(out / kind / name, quality=95)
        report(kind, out / kind, out / kind / "store", truth, ["everyone"], model)


if __name__ == "__main__":
    if len(given := [word for word in sys.argv[1:] if word != "--plain"]) not in (2, 3):
        sys.exit(__doc__)
    main(Path(given[0]), Path(given[1]), [*given, "default"][2], "--plain" in sys.argv)
