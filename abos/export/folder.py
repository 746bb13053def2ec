"""Writing an export folder: atomically, logged, with a manifest, and with a record of how its rows were found."""

import hashlib
import json
import os
import secrets
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from abos import __version__
from abos.export.manifest import DESCRIPTION, MANIFEST, manifest_text
from abos.search import BEST_VIEW_WEIGHT, REJECTED_WEIGHT, TRACK_WEIGHT, CameraStatistics
from abos.store import Detection, Reader, Store, audit
from abos.text import Row
from abos_models.errors import AbosError
from abos_models.files import sha256_of, write_atomically

KEPT = "number", "time", "abos", "model", "top", "rerank", "plain", "every_detection", "statistics"


def hashes_in(folder: Path) -> dict[str, str]:
    return {p.relative_to(folder).as_posix(): sha256_of(p) for p in sorted(folder.rglob("*")) if p.is_file()}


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
        hashes = hashes_in(folder)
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


def _search(entry: dict[str, Any], queries: list[dict[str, Any]]) -> dict[str, Any]:
    """A logged search without any file's name: a query is given by its hash, and path filters are only counted."""
    filters = {name: len(value) if name == "path" else value for name, value in entry["filters"].items()}
    views = [[{key: view[key] for key in ("sha256", "frame", "box")} for view in query["views"]] for query in queries]
    asked = [
        {"views": own, "ids": query["ids"], "rejected": query.get("rejected", [])}
        | ({"words": query["words"]} if "words" in query else {})
        for query, own in zip(queries, views, strict=True)
    ]
    return {key: entry.get(key) for key in KEPT} | {"filters": filters, "queries": asked}


def provenance(reader: Reader, rows: Sequence[Detection]) -> dict[str, Any]:
    """The searches that listed these rows, and the ranking's parameters, so that they can be repeated."""
    ids, statistics, searches = (
        {view.id for found in rows for view in reader.views_of(found)},
        CameraStatistics.of(reader.store),
        [],
    )
    for entry in audit.entries(reader.store):
        asked = entry["queries"] if entry["intact"] and entry["action"] == "search" else []
        if queries := [query for query in asked if ids.intersection(query["ids"])]:
            searches.append(_search(entry, queries))
    camera_keys = {"site": None} | {str(found.id): found.file.camera_key for found in rows}
    ranking = {
        "weights": {"walk": TRACK_WEIGHT, "best_view": BEST_VIEW_WEIGHT, "rejected": REJECTED_WEIGHT},
        "statistics": statistics.sha256,
        "means": {
            name: statistics.mean(camera_key).astype(float).round(5).tolist()
            for name, camera_key in camera_keys.items()
            if statistics
        },
    }
    return {"searches": searches, "ranking": ranking}
