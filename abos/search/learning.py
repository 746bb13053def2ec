"""Learning a store's cameras and its strangers, after its detections have changed, so that no search has to."""

from collections.abc import Callable
from contextlib import suppress

import msgspec
import numpy as np

from abos.search.scoring import of_walk
from abos.search.site import FEWEST_PEOPLE, Learned, Site, people_and_mean, row_embeddings
from abos.store.cameras import Cameras
from abos.store.embeddings import embeddings_of, first_key, is_grey_key, last_key, pack
from abos.store.reading import Reader
from abos.store.records import Sampled
from abos.store.sightings import Sightings
from abos.store.store import DamageError, Store
from abos_models.false_matches import FEWEST_PAIRS, Strangers, apart
from abos_models.pictures import Floats

FRAMES = 400  # the most that are sampled, evenly over the store
MOST_IN_FRAME = 20
ROWS = 500  # the most that stand for a camera, and half as many as for the site
DIFFERENT = 60  # pairs of sightings or stills, at least, among those who share a frame
SIGHTING_FRAMES = 32  # that stand for a whole sighting

Frames = list[list[Sampled]]


def sampled_frames(reader: Reader) -> Frames:
    starts = np.linspace(first_key(reader.store), last_key(reader.store), 4 * FRAMES)
    frames = reader.frames_at(np.unique(starts.round()).astype(int).tolist())
    return [reader.in_frame(*frame, MOST_IN_FRAME) for frame in frames[:: -(-len(frames) // FRAMES) or 1]]


def _sure(store: Store, frames: Frames) -> list[Sampled]:
    sure = store.info().inference.sure_confidence
    people = [person for frame in frames for person in frame if person.confidence >= sure]
    return people[:: len(people) // (2 * ROWS) + 1]


def survey(store: Store, frames: Frames) -> Learned:
    """The site, as yet without its strangers."""
    people = _sure(store, frames)
    count, mean = people_and_mean(store, row_embeddings(store, [(person.key, person.walk) for person in people]))
    return Learned(count, pack(mean), sum(is_grey_key(store, person.key) for person in people) / max(1, len(people)))


def _scorer(
    reader: Reader, site: Site, frames: Frames, plain: bool
) -> Callable[[list[Sampled], list[Sampled]], Floats]:
    """What scores some sampled people as queries, against the rows of others."""
    store, people = reader.store, [person for frame in frames for person in frame]
    own = embeddings_of(store, [person.key for person in people])
    asking = dict(zip(people, site.centred(own, [None] * len(people)), strict=True))
    walks, rows = {} if plain else Sightings(store).embeddings(person.walk for person in people), {}
    for person, embedding in zip(people, own, strict=True):
        if person.row not in rows:
            keys = reader.spread_over(person.walk, SIGHTING_FRAMES) if person.walk else []
            views = np.vstack([walks.get(person.row, embedding), embedding, *embeddings_of(store, keys)])
            rows[person.row] = site.centred(views, [person.place] * len(views))

    def score(queries: list[Sampled], others: list[Sampled]) -> Floats:
        asked, columns = np.array([asking[person] for person in queries]), []
        for other in others:
            cosines = asked @ rows[other.row].T
            best = cosines[:, 1:].max(1)
            columns.append(of_walk(cosines[:, 0], best, best) if other.row in walks else best)
        return np.stack(columns, 1)

    return score


def measure_strangers(reader: Reader, site: Site, frames: Frames, plain: bool) -> Strangers | None:
    """None if the footage has too few people to tell."""
    if not site.learned or site.learned.people <= FEWEST_PEOPLE:
        return None
    score = _scorer(reader, Site(reader.store, None) if plain else site, frames, plain)
    queries, sure = _sure(reader.store, frames), reader.store.info().inference.sure_confidence
    rows = list({person.row: person for frame in frames for person in frame}.values())
    rows = rows[:: len(rows) // (2 * ROWS) + 1]
    others = np.array([[person.row] for person in queries]) != [row.row for row in rows]
    pairs, different = [], set()
    for frame in frames:
        usable = apart(np.array([p.box for p in frame])) & np.array([[p.confidence >= sure] for p in frame])
        pairs += score(frame, frame)[usable].tolist()
        different |= {frozenset((frame[a].row, frame[b].row)) for a, b in np.argwhere(usable).tolist()}
    enough = len(pairs) >= FEWEST_PAIRS and len(different) >= DIFFERENT
    return Strangers.of(score(queries, rows)[others], pairs if enough else [], site.learned.people)


def learn(store: Store) -> None:
    """Outside a transaction, for the holder of the writer's lock."""
    if not store.get("model_name"):
        return
    cameras, reader, sure = Cameras(store), Reader(store), store.info().inference.sure_confidence
    with suppress(DamageError):  # which the next search names
        with store.transaction():
            cameras.place_files()
            store.put("unlearned", 1)
        for place in cameras.stale():
            rows = row_embeddings(store, cameras.sample(place, ROWS, sure))
            with store.transaction():
                cameras.put(place, *people_and_mean(store, rows))
        frames = sampled_frames(reader)
        site = Site(store, learned := survey(store, frames))
        plain, scored = (measure_strangers(reader, site, frames, plain) for plain in (True, False))
        with store.transaction():
            store.put("site", msgspec.msgpack.encode(msgspec.structs.replace(learned, plain=plain, scored=scored)))
            store.put("unlearned", 0)
