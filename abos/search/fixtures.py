"""Something that never moves, such as a poster, is in every file of its camera. It is listed once."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from abos.indexing.joining import is_same_thing
from abos.store.reading import Detection, Reader
from abos.store.sightings import Sightings


def without_repeats(reader: Reader, rows: Sequence[Detection]) -> tuple[list[Detection], Counter[int]]:
    """The rows, less those that repeat an earlier one; and for each id, how many repeat it.

    A repeat stays at the same place, with the same looks, throughout another file of the same camera or folder.
    """
    fixed = reader.fixed_among(found.walk for found in rows)
    embeddings, repeats = Sightings(reader.store).embeddings(fixed), Counter[int]()
    things: dict[object, list[Detection]] = defaultdict(list)
    kept = []
    for found in rows:
        if found.row in embeddings:
            known = things[found.camera or found.path.parent]
            boxes, looks = np.array([each.box for each in known]), np.array([embeddings[each.row] for each in known])
            if known and (same := is_same_thing(np.array(found.box), embeddings[found.row], boxes, looks)).any():
                repeats[known[int(same.argmax())].id] += 1
                continue
            known.append(found)
        kept.append(found)
    return kept, repeats
