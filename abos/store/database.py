"""Opening a store: its folder, its writer's lock, its transactions and its copy of the model."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from abos.store.legacy import migratable_copy
from abos.store.schema import create_or_migrate, is_current
from abos.store.shares import network_share, sqlite_uri
from abos_models.errors import AbosError
from abos_models.files import sha256_of, write_atomically
from abos_models.model_file import Graphs
from abos_models.settings import PARTS, ModelInfo

DATABASE = "abos.sqlite"
VECTORS = "index-*.faiss"
GRAPHS = "*.onnx"  # identified by content hash, of which the name has HASH_DIGITS
HASH_DIGITS = 12
LOCK = "writer.lock"

LOCK_TIMEOUT = 10  # seconds that a writer waits for another
BUSY_TIMEOUT, SHORT_TIMEOUT = 60, 0.05  # seconds that a transaction waits for another, with and without `wait`
OLDEST_SQLITE = (3, 35)  # for RETURNING


def store_folder(given: str | os.PathLike[str] | None) -> Path:
    return Path(os.path.realpath(Path(given or os.environ.get("ABOS_STORE") or ".abos").expanduser()))


def no_store_at(folder: Path) -> AbosError:
    return AbosError(f"there is no store at {folder}; run `abos index` first, or give --store")


def read_graph(folder: Path, sha256: str) -> bytes | None:
    """A store's own copy of a part of its model, unless that is absent or damaged."""
    for path in sorted(folder.glob(GRAPHS), key=lambda path: sha256[:HASH_DIGITS] not in path.name):
        with suppress(FileNotFoundError):
            if hashlib.sha256(graph := path.read_bytes()).hexdigest() == sha256:
                return graph
    return None


class DamageError(AbosError):
    def __init__(self, what: str) -> None:
        super().__init__(f"{what} is damaged; `abos repair` mends it")


class Store:
    """An open store. `get` and `put` access the `meta` table; the other modules here hold the rest of the SQL."""

    def __init__(self, folder: Path, db: sqlite3.Connection, read_only: bool = False) -> None:
        self.folder, self.db, self.read_only = folder, db, read_only

    @contextmanager
    def transaction(self, kind: str = "IMMEDIATE", wait: bool = True) -> Iterator[None]:
        """A transaction. A DEFERRED one is for reading, and sees the store as it was at its start."""
        if not wait:
            self.db.execute(f"PRAGMA busy_timeout = {SHORT_TIMEOUT * 1000:.0f}")
        try:
            self.db.execute(f"BEGIN {kind}")
        finally:
            if not wait:
                self.db.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT * 1000}")
        with self.db:
            yield

    def commit_lazily(self) -> None:
        """Skip the fsync on each commit. A power cut may then lose the last transactions, but cannot corrupt."""
        self.db.execute("PRAGMA synchronous = NORMAL")

    def value(self, query: str, *parameters: object) -> Any:
        """The first column of the first row, if there is one."""
        row = self.db.execute(query, parameters).fetchone()
        return row and row[0]

    def get(self, key: str) -> Any:
        return self.value("SELECT value FROM meta WHERE key = ?", key)

    def put(self, key: str, value: str | int | bytes) -> None:
        self.db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, value))

    def model(self) -> dict[str, str]:
        """The name and SHA-256 of the checkpoint that the store is bound to."""
        return {"name": self.get("model_name"), "sha256": self.get("model_sha256")}

    def info(self) -> ModelInfo:
        try:
            packed = self.value("SELECT CAST(value AS BLOB) FROM meta WHERE key = 'model_info'")
            return msgspec.json.decode(packed or b"", type=ModelInfo)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise DamageError("the store's copy of its model's settings") from error

    @cached_property
    def dimensions(self) -> int:
        return self.info().network.dimensions

    def graph_hashes(self) -> dict[str, str]:
        return {part: digest for part in PARTS if (digest := self.get(f"{part}_sha256"))}

    def has_graphs(self) -> bool:
        hashes = self.graph_hashes().values()
        return bool(hashes) and all(read_graph(self.folder, sha256) for sha256 in hashes)

    @contextmanager
    def setting_model(self, info: ModelInfo, sha256: str, graphs: Graphs) -> Iterator[None]:
        """A transaction that also binds the store to a model. The previous graphs are kept until it commits."""
        for digest, part in {digest: part for part, digest in graphs.hashes.items()}.items():
            write_atomically(self.folder / f"{part}-{digest[:HASH_DIGITS]}.onnx", getattr(graphs, part))
        with self.transaction():
            self.put("model_name", info.name)
            self.put("model_sha256", sha256)
            self.put("model_info", msgspec.json.encode(info).decode())
            self.put("reranker", graphs.reranker)
            for part in PARTS:
                self.put(f"{part}_sha256", graphs.hashes.get(part, ""))
            yield
        self.__dict__.pop("dimensions", None)
        self.remove_stale_graphs()

    def remove_stale_graphs(self) -> None:
        """Delete graphs of a previous model, or of an interrupted change. Needs the writer's lock."""
        wanted = set(self.graph_hashes().values())
        if len(paths := list(self.folder.glob(GRAPHS))) > len(wanted):
            for path in paths:
                if sha256_of(path) not in wanted:
                    path.unlink()


def note_moved_rows(store: Store) -> None:
    """Call it in a transaction that deletes or resizes embeddings or thumbnails. The next erasure then vacuums."""
    store.put("moved", 1)


def writer_lock(folder: Path, patience: float) -> FileLock:
    return FileLock(folder / LOCK, timeout=patience, mode=0o600)


def _refuse_share(folder: Path) -> None:
    if kind := network_share(folder):
        raise AbosError(
            f"the store {folder} is on a network share ({kind}), where SQLite's write-ahead log can corrupt it; "
            "give a --store on a local disk, or copy it to one. The footage may stay on the share"
        )


def _prepare(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise AbosError(f"{folder} is a file; a store is a folder")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if any(not name.startswith((".", DATABASE)) and name != LOCK for name in os.listdir(folder)):
        raise AbosError(f"{folder} holds other files; give a new or empty folder as the --store")
    folder.chmod(0o700)
    (folder / DATABASE).touch(0o600)  # SQLite gives its side files the same mode


def _connect_to_read(path: Path) -> sqlite3.Connection:
    """Connect to a read-only store. One of an older format is migrated in a temporary copy."""
    how = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    db = sqlite3.connect(f"{sqlite_uri(path)}?{how}", uri=True, isolation_level=None)
    return db if is_current(db) else migratable_copy(db)


@contextmanager
def open_store(folder: Path, *, write: bool = False, create: bool = False, log: bool = False) -> Iterator[Store]:
    """`write` takes the writer's lock. `log` says that an entry will be logged, so the store must be writable."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise AbosError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and abos needs {OLDEST_SQLITE[0]}.{OLDEST_SQLITE[1]} "
            "or later; a Python from conda-forge or python.org has it"
        )
    if not (folder / DATABASE).is_file():
        if not create:
            raise no_store_at(folder)
        _refuse_share(folder)
        _prepare(folder)
    if (read_only := not all(os.access(path, os.W_OK) for path in (folder, folder / DATABASE))) and (write or log):
        raise AbosError(f"the store {folder} is read-only, and this has to go into its log; work on a copy of it")
    if not read_only:
        _refuse_share(folder)
    with ExitStack() as stack:
        if write:
            try:
                stack.enter_context(writer_lock(folder, LOCK_TIMEOUT))
            except Timeout as error:
                raise AbosError(f"another abos is writing to {folder}; try again when it has finished") from error
            for name in GRAPHS, VECTORS:  # left by a writer that was killed
                for part in folder.glob(f".{name}.*.part"):
                    part.unlink()
        try:
            path = folder / DATABASE
            db = (
                _connect_to_read(path)
                if read_only
                else sqlite3.connect(path, timeout=BUSY_TIMEOUT, isolation_level=None)
            )
            stack.enter_context(closing(db))
            db.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
            if not create and not db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                raise no_store_at(folder)  # it is still being created, or its creator was killed
            create_or_migrate(db, str(folder))
            store = Store(folder, db, read_only)
            if write:
                store.remove_stale_graphs()
            yield store
        except sqlite3.DatabaseError as error:
            raise AbosError(f"cannot use the store at {folder}: {error}") from error
