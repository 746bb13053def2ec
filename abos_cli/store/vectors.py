"""Everyone in a store, by falling similarity to a query. The index proposes, and the record's embeddings decide."""

import heapq
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from abos_cli.store.embeddings import embeddings_of
from abos_cli.store.shards import Ids, Shard, full_shards, refresh_index
from abos_cli.store.store import Store, writer_lock
from abos_models.devices import cores
from abos_models.pictures import Floats

FIRST, DEEPER = 64, 16  # a shard is asked for so many people, and when those are used up, for so many times more
BATCH = 128  # people scored at a time
ROUNDING = 1e-5  # between two ways to sum a product

Proposals = Iterator[tuple[float, int]]  # minus the most that a similarity can be, and its person; rising


class Vectors:
    """Use it within a transaction, for one view of the record. `among` has a flag for each id that may come up."""

    def __init__(self, store: Store, among: NDArray[np.bool_] | None) -> None:
        self.store, self.among = store, among
        self.bits = None if among is None else np.packbits(among, bitorder="little")
        *full, newest = (Shard(store, number) for number in range(full_shards(store) + 1))
        self.full = [shard for shard in full if self._has_anyone(shard)]
        self.newest = newest.read() if self._has_anyone(newest) else None  # quick enough without an index
        self.stale = False

    def _has_anyone(self, shard: Shard) -> bool:
        return not shard.empty and (self.among is None or bool(self.among[shard.after + 1 : shard.end + 1].any()))

    def ranked(self, query: Floats) -> Iterator[tuple[int, float]]:
        """People and their cosines. Of two that are equal, the earlier comes first."""
        with ThreadPoolExecutor(cores()) as pool:
            firsts = list(pool.map(lambda shard: shard.search(query, FIRST, self.bits), self.full))
        streams = [self._proposals(shard, first, query) for shard, first in zip(self.full, firsts, strict=True)]
        proposals = heapq.merge(*streams, self._exact(*self.newest, query) if self.newest else ())
        scored: list[tuple[float, int]] = []
        while True:
            batch = list(islice(proposals, BATCH))
            if people := [person for _, person in batch]:
                cosines = (embeddings_of(self.store, people) * query).sum(1).clip(-1, 1)
                for pair in zip((-cosines).tolist(), people, strict=True):
                    heapq.heappush(scored, pair)
            while scored and scored[0][0] < (batch[-1][0] if batch else math.inf):  # nobody to come can beat it
                negated, person = heapq.heappop(scored)
                yield person, -negated
            if not batch:
                return

    def _exact(self, people: Ids, embeddings: Floats, query: Floats) -> Proposals:
        bounds = embeddings @ query + ROUNDING
        order = np.argsort(-bounds)
        order = order if self.among is None else order[self.among[people[order]]]
        return zip(map(float, -bounds[order]), map(int, people[order]), strict=True)

    def _proposals(self, shard: Shard, found: tuple[Ids, Floats, bool] | None, query: Floats) -> Proposals:
        count, given = FIRST, set()
        while found:
            people, bounds, touched = found
            self.stale |= touched
            for bound, person in zip(bounds.tolist(), people.tolist(), strict=True):
                if person not in given:
                    given.add(person)
                    yield -bound - ROUNDING, person
            if len(people) < count:
                return
            count *= DEEPER
            found = shard.search(query, count, self.bits)
        self.stale = True
        yield from (pair for pair in self._exact(*shard.read(), query) if pair[1] not in given)

    def save_if_free(self) -> None:
        """After the transaction. If a writer is at work, the next reader does it."""
        if self.stale:
            with suppress(OSError), writer_lock(self.store.folder, 0):
                refresh_index(self.store)
