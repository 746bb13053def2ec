"""Something that never moves, such as a poster, is in every file of its camera. It is listed once."""

from collections import Counter, defaultdict

import numpy as np

from abos.indexing.joining import is_same_thing
from abos.store.reading import Reader
from abos.store.records import Detection
from abos.store.sightings import Sightings
from abos_models.pictures import Floats


class Fixtures:
    """A repeat stays at the same place, with the same looks, throughout another file of the same camera or folder."""

    def __init__(self, reader: Reader) -> None:
        self.sightings = Sightings(reader.store)
        self.things: dict[object, list[tuple[Detection, Floats]]] = defaultdict(list)
        self.repeats = Counter[int]()  # by the id of the row that they repeat

    def is_new(self, found: Detection) -> bool:
        """Ask it about rows in their order."""
        if not (found.walk and self.sightings.is_fixed(found.walk)):
            return True
        looks, known = (
            self.sightings.embeddings([found.walk])[found.walk],
            self.things[found.camera or found.path.parent],
        )
        if known:
            boxes, embeddings = np.array([each.box for each, _ in known]), np.array([own for _, own in known])
            if (same := is_same_thing(np.array(found.box), looks, boxes, embeddings)).any():
                self.repeats[known[int(same.argmax())][0].id] += 1
                return False
        known.append((found, looks))
        return True
