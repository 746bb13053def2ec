"""The audit log: a hash chain of everything that was done with a store.

An entry that cannot wait for the database's writer goes into a file beside it, and the next command adds it to the
chain.
"""

import getpass
import hashlib
import json
import os
import secrets
import shutil
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from abos import __version__
from abos.store.database import Store
from abos_models.files import write_atomically

FIRST = "0" * 64  # what the first entry follows
WAITING = "entry-*.json"

Entry = dict[str, Any]


def _user() -> str:
    if os.name != "posix":
        return getpass.getuser()
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name  # getpass would believe $USER
    except KeyError:
        return f"uid {os.getuid()}"


def _entry(store: Store, action: str, reason: str | None, details: Entry) -> Entry:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    facts = {"time": now, "user": _user(), "action": action, "reason": reason, "abos": __version__}
    return facts | {"model": store.model()} | details


def _chain(store: Store, entry: Entry) -> str:
    number, previous = store.db.execute("SELECT number, hash FROM log ORDER BY number DESC").fetchone() or (0, FIRST)
    text = json.dumps(entry | {"number": number + 1, "previous": previous}, sort_keys=True, separators=(",", ":"))
    head = hashlib.sha256(text.encode()).hexdigest()
    store.db.execute("INSERT INTO log VALUES (?, ?, ?)", (number + 1, text, head))
    store.put(f"latest-{entry['action']}", number + 1)
    return head


def _new_file(store: Store) -> Path:
    return store.folder / WAITING.replace("*", f"{time.time_ns():020}-{secrets.token_hex(4)}")


def _waiting(store: Store) -> Iterator[tuple[Path, Entry]]:
    """Entries in files, oldest first. Skips one whose command still runs, and removes a dead one's partial folder."""
    chained = json.loads(store.get("chained") or "[]")
    for path in sorted(store.folder.glob(WAITING)):
        with suppress(Timeout, FileNotFoundError, ValueError):
            # A copy of the store has a copy of the lock, which nobody holds. So the entry names the original.
            entry, unfinished, *held = json.loads(path.read_bytes())
            for lock in filter(os.path.exists, () if store.read_only else [path.with_suffix(".lock"), *held]):
                with FileLock(lock, timeout=0):
                    pass
            if unfinished and not store.read_only and unfinished.endswith(".part"):
                shutil.rmtree(unfinished, ignore_errors=True)
            if path.name not in chained:
                yield path, entry


def _note_chained(store: Store, paths: list[Path]) -> None:
    """Note which files are in the chain now, since they can only be deleted after the transaction."""
    kept = [name for name in json.loads(store.get("chained") or "[]") if (store.folder / name).exists()]
    store.put("chained", json.dumps(kept + [path.name for path in paths]))


def _chain_waiting(store: Store) -> None:
    if waiting := list(_waiting(store)):
        for _, entry in waiting:
            _chain(store, entry)
        _note_chained(store, [path for path, _ in waiting])


def flush_pending(store: Store) -> None:
    """Add the entries that wait in files to the chain, unless a writer is at work."""
    if not store.read_only and any(store.folder.glob(WAITING)):
        with suppress(sqlite3.OperationalError), store.transaction(wait=False):
            _chain_waiting(store)
        for path in (store.folder / name for name in json.loads(store.get("chained") or "[]")):
            for leftover in path, path.with_suffix(".lock"):
                leftover.unlink(missing_ok=True)


def append(store: Store, action: str, reason: str | None, **details: object) -> str:
    """Add an entry, within the caller's transaction. Returns the hash of the chain's new head."""
    _chain_waiting(store)
    return _chain(store, _entry(store, action, reason, details))


def append_soon(store: Store, action: str, reason: str | None, **details: object) -> None:
    """Add an entry without waiting: into a file, if the database is busy. Call it outside a transaction."""
    try:
        with store.transaction(wait=False):
            append(store, action, reason, **details)
    except sqlite3.OperationalError:
        write_atomically(_new_file(store), json.dumps([_entry(store, action, reason, details), None]).encode())


class PendingEntry:
    def __init__(self, store: Store, path: Path, entry: Entry) -> None:
        self.store, self.path, self.entry = store, path, entry

    def finish(self, **details: object) -> str:
        """Log the action as finished. Returns the hash of the chain's new head."""
        with self.store.transaction():
            _chain_waiting(self.store)
            head = _chain(self.store, self.entry | details)
            _note_chained(self.store, [self.path])
        return head


@contextmanager
def begun(store: Store, action: str, reason: str | None, unfinished: Path, **details: object) -> Iterator[PendingEntry]:
    """Log an action that fills a folder. If it is interrupted, it is logged as unfinished and the folder is removed."""
    path, entry = _new_file(store), _entry(store, action, reason, details)
    try:
        with FileLock(lock := path.with_suffix(".lock"), mode=0o600):
            write_atomically(path, json.dumps([entry | {"finished": False}, str(unfinished), str(lock)]).encode())
            yield PendingEntry(store, path, entry | {"finished": True})
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
        flush_pending(store)


def latest(store: Store, besides: Collection[str]) -> int:
    """The number of the newest entry whose action is none of these, or 0. The page polls it, so it reads no entry."""
    query = "SELECT max(value) FROM meta WHERE key GLOB 'latest-*' AND key NOT IN (SELECT value FROM json_each(?))"
    return store.value(query, json.dumps([f"latest-{action}" for action in besides])) or 0


def entries(store: Store) -> Iterator[Entry]:
    """Oldest first, each with its `hash`, and with `intact`: whether it is unchanged and follows the one before.

    One that waits for a writer comes last, and has no number or hash yet.
    """
    previous, waiting = FIRST, list(_waiting(store))
    for number, text, stored in store.db.execute("SELECT number, CAST(entry AS BLOB), hash FROM log ORDER BY number"):
        try:
            entry = dict(json.loads(text))
        except (ValueError, TypeError):
            entry = {}
        intact = hashlib.sha256(text).hexdigest() == stored and entry.get("previous") == previous
        yield {"number": number, **entry, "hash": stored, "intact": intact}
        previous = stored
    yield from ({"number": None, **entry, "previous": None, "hash": None, "intact": True} for _, entry in waiting)
