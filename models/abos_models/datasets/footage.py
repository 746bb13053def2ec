"""Fingerprints of a model's training footage, so that an evaluation can warn of train-test overlap."""

import hashlib
from collections import defaultdict

from abos_models.datasets.records import Scene

SHARED = {"prw": "market1501", "market1501": "prw"}  # both were cut from the same recordings
TITLES = {"prw": "PRW", "market1501": "Market-1501"}
SAMPLE = 8


def footage_of(name: str, scenes: list[Scene]) -> set[str]:
    """A benchmark's name; or for a user's own data, the hashes of a few pictures of each sequence.

    The lowest hashes are kept (MinHash), so two sets with much footage in common are likely to share one.
    """
    if name not in ("mot", "coco"):
        return {name}
    hashes = defaultdict(list)
    for scene in scenes:
        with scene.path.open("rb") as file:
            hashes[scene.camera].append(hashlib.sha256(file.read(16384)).hexdigest()[:12])
    return {digest for sequence in hashes.values() for digest in sorted(sequence)[:SAMPLE]}


def overlap(trained: tuple[str, ...], name: str, scenes: list[Scene]) -> str | None:
    """A warning if the model was trained on this set or on its footage, or else None."""
    if SHARED.get(name) in trained:
        return (
            f"Not a clean score: the model was trained on {TITLES[SHARED[name]]}, "
            f"which comes from the same footage as {TITLES[name]}."
        )
    if footage_of(name, scenes).isdisjoint(trained):
        return None
    if name in ("mot", "coco"):
        return "Not a clean score: the model was trained on pictures of this set."
    return "The model was trained on this set's training split, so the score does not show how it does at a new site."
