"""Queries for the sets whose gallery is "every other scene": PRW, and a user's own data."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from abos_models.datasets.records import Box, Person, Query, Scene, SearchTest
from abos_models.errors import AbosError

NEAR = 2.0  # seconds; a frame this close to the query's is much the same picture


class Queries:
    def __init__(self, scenes: list[Scene]) -> None:
        self.scenes = scenes
        self.cameras = np.array([scene.camera or "" for scene in scenes])
        self.appearances: dict[str, dict[int, Person]] = defaultdict(dict)  # by identity, and then by scene
        for row, scene in enumerate(scenes):
            for person in scene.people:
                if person.identity:
                    self.appearances[person.identity][row] = person

    def build(self, row: int, box: Box, identity: str, left_out: NDArray[np.bool_]) -> Query:
        """Build a query. Its gallery also leaves out its own scene, and those where the person is almost hidden."""
        kept = ~left_out
        kept[[row, *(other for other, person in self.appearances[identity].items() if person.ignored)]] = False
        gallery = np.flatnonzero(kept).astype(np.int32)
        targets = [other for other in self.appearances[identity] if kept[other]]
        boxes = np.array([self.appearances[identity][other].box for other in targets], np.float32).reshape(-1, 4)
        return Query(self.scenes[row].path, box, gallery, np.searchsorted(gallery, targets), boxes, identity)


def own_test(scenes: list[Scene]) -> SearchTest:
    """One query for each person who appears again: their tallest clear view. Without ids, only detection is tested."""
    known = Queries(scenes)
    seconds = np.array([np.nan if scene.seconds is None else scene.seconds for scene in scenes])
    queries = []
    for identity, views in sorted(known.appearances.items()):
        row, person = max(views.items(), key=lambda v: (not v[1].ignored, not v[1].occluded, v[1].box[3] - v[1].box[1]))
        near = (known.cameras == known.cameras[row]) & (np.abs(seconds - seconds[row]) <= NEAR)
        if len((query := known.build(row, person.box, identity, near)).target_places):
            queries.append(query)
    if not any(person for scene in scenes for person in scene.people):
        raise AbosError("it holds no person")
    if not known.appearances:
        return SearchTest("detection alone, since nobody has an id", scenes, [])
    if not queries:
        raise AbosError(f"no person with an id is in two pictures (more than {NEAR:g} s apart in a sequence)")
    return SearchTest("one query a person, against all other scenes", scenes, queries)
