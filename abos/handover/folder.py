"""A folder that appears whole or not at all, is logged, and has a manifest."""

import hashlib
import json
import os
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from abos import __version__
from abos.handover.manifest import DESCRIPTION, MANIFEST, manifest_text
from abos.store import audit
from abos.store.store import Store
from abos.text import Row
from abos_models.errors import AbosError
from abos_models.files import sha256_of, write_atomically


def write_folder(store: Store, out: Path, reason: str | None, details: Row, fill: Callable[[Path], Row]) -> str:
    """`fill` writes the files, and returns what the description says of them. Returns the manifest's hash."""
    if os.path.lexists(out) and (not out.is_dir() or any(out.iterdir())):
        raise AbosError(f"{out} exists already; give a new or empty folder as --out")
    out = Path(os.path.realpath(out))
    out.parent.mkdir(parents=True, exist_ok=True)
    folder = out.with_name(f".{out.name}.{secrets.token_hex(4)}.part")
    with audit.begun(store, "export", reason, folder, **details, out=str(out)) as entry:
        folder.mkdir(0o700)
        with store.transaction("DEFERRED"):
            described = fill(folder)
        hashes = {p.relative_to(folder).as_posix(): sha256_of(p) for p in sorted(folder.rglob("*")) if p.is_file()}
        made = datetime.now(UTC).isoformat(timespec="seconds")
        facts = {"abos": __version__, "made": made, "reason": reason, "model": store.model()}
        description = facts | {"log_head": entry.finish(hashes=hashes), "files": hashes} | described
        write_atomically(folder / DESCRIPTION, json.dumps(description, indent=1).encode())
        manifest = manifest_text(hashes | {DESCRIPTION: sha256_of(folder / DESCRIPTION)}).encode()
        write_atomically(folder / MANIFEST, manifest)
        if out.is_dir():
            out.rmdir()
        folder.rename(out)
    return hashlib.sha256(manifest).hexdigest()
