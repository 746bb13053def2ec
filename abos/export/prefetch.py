"""Work on the next few frames in other threads, while the caller takes the results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from abos_models.devices import cores

MOST_THREADS = 8  # each holds a frame, and one thread has to decode for all of them

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetched(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Result]]:
    """Each item with its result. The items are made on the caller's thread, so they may come from the store."""
    threads, pending = min(cores(), MOST_THREADS), deque[tuple[Item, Future[Result]]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append((item, pool.submit(function, item)))
            if len(pending) > 2 * threads:
                first, result = pending.popleft()
                yield first, result.result()
        yield from ((item, result.result()) for item, result in pending)


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The items, of which none is None. Another thread makes each while the caller deals with the one before."""
    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(lambda: next(items, None))
        while (item := following.result()) is not None:
            following = pool.submit(lambda: next(items, None))
            yield item
