"""What every method of `Case` needs: opening the store, its model, and checks of arguments."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from abos.model import StoredModel
from abos.store import (
    DATABASE,
    Files,
    Reader,
    Store,
    audit,
    no_store_at,
    open_store,
    scrub,
    store_folder,
)
from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos.export import Outputs
    from abos_models.pictures import Floats, Pixels


AnyPath = str | os.PathLike[str]
AnyId = int | str  # a detection's id, or a sighting's such as "S12"


class StoreAccess:
    def __init__(self, folder: AnyPath | None = None, *, create: bool = False) -> None:
        """`folder` defaults to $ABOS_STORE, else ./.abos. With `create`, its first use makes a store if need be."""
        self.folder = store_folder(folder)
        self._named, self._create, self._model = folder is not None, create, StoredModel()
        if not create and not (self.folder / DATABASE).is_file():
            raise no_store_at(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the model, which stays loaded from one search to the next."""
        self._model = StoredModel()

    def _embed(self, store: Store) -> Callable[[list[Pixels]], Floats]:
        """The store's full embedder, which is loaded only if it is given something."""
        return lambda crops: self._model.encoder(store).embed_crops(crops)

    def _write(self, outputs: Outputs) -> None:
        """Log and save a sheet or a report. It opens the store anew, since its caller may still be reading."""
        if outputs:
            with self._open(log=True) as store:
                outputs.write(store)

    @contextmanager
    def _open(self, write: bool = False, log: bool = False) -> Iterator[Store]:
        with open_store(self.folder, write=write, create=self._create, log=log) as store:
            audit.flush_pending(store)
            yield store

    @contextmanager
    def _reading(self) -> Iterator[Reader]:

        with self._open() as store, store.transaction("DEFERRED"):
            yield Reader(store)

    @contextmanager
    def _writing(self) -> Iterator[Store]:
        with self._open(write=True) as store:
            scrub(store)
            yield store

    @contextmanager
    def _indexing(self) -> Iterator[Store]:
        """The store, open for writing. If files were added or changed, tracks and calibration follow afterwards."""
        with self._writing() as store:
            yield store
            if Files(store).needs_calibration():
                from abos.index import link_files
                from abos.search import calibrate

                link_files(store, self._embed(store))
                calibrate(store)


def refuse(*checks: tuple[bool, str]) -> None:
    for wrong, message in checks:
        if wrong:
            raise AbosError(message)


def names_in(given: AnyPath | Iterable[AnyPath]) -> list[str]:
    return [os.fspath(name) for name in ([given] if isinstance(given, str | os.PathLike) else given)]
