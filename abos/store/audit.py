"""The log of what was done with a store. Each entry's hash covers the entry before it."""

import getpass
import hashlib
import json
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from abos import __version__
from abos.store.store import Store

FIRST = "0" * 64  # what the first entry follows


def _user() -> str:
    if os.name != "posix":
        return getpass.getuser()
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name  # getpass would believe $USER
    except KeyError:
        return f"uid {os.getuid()}"


def append(store: Store, action: str, reason: str | None, **details: object) -> str:
    """Within a transaction. Returns the chain's new head."""
    number, previous = store.db.execute("SELECT number, hash FROM log ORDER BY number DESC").fetchone() or (0, FIRST)
    entry = {
        "number": number + 1,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "user": _user(),
        "action": action,
        "reason": reason,
        "abos": __version__,
        "model": store.model(),
        **details,
        "previous": previous,
    }
    text = json.dumps(entry, sort_keys=True, separators=(",", ":"))
    head = hashlib.sha256(text.encode()).hexdigest()
    store.db.execute("INSERT INTO log VALUES (?, ?, ?)", (number + 1, text, head))
    return head


def entries(store: Store) -> Iterator[dict[str, Any]]:
    """Oldest first, each with its `hash`, and with `intact`: whether it is unchanged and follows the one before."""
    previous = FIRST
    for number, text, stored in store.db.execute("SELECT number, CAST(entry AS BLOB), hash FROM log ORDER BY number"):
        try:
            entry = dict(json.loads(text))
        except (ValueError, TypeError):
            entry = {}
        intact = hashlib.sha256(text).hexdigest() == stored and entry.get("previous") == previous
        yield {"number": number, **entry, "hash": stored, "intact": intact}
        previous = stored
