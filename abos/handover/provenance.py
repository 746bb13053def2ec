"""What a hand-over records of how its rows were found, so that the searches can be repeated on the same store."""

from collections.abc import Sequence
from typing import Any

from abos.search import scoring
from abos.search.site import Site
from abos.store import audit
from abos.store.reading import Reader
from abos.store.records import Detection

KEPT = "number", "time", "abos", "model", "top", "rerank", "plain", "every_detection", "statistics"


def _search(entry: dict[str, Any], queries: list[dict[str, Any]]) -> dict[str, Any]:
    """Without any file's name: a query is known by its hash, and a filter by path is only counted."""
    filters = {name: len(value) if name == "path" else value for name, value in entry["filters"].items()}
    views = [[{key: view[key] for key in ("sha256", "frame", "box")} for view in query["views"]] for query in queries]
    asked = [
        {"views": own, "ids": query["ids"], "rejected": query.get("rejected", [])}
        for query, own in zip(queries, views, strict=True)
    ]
    return {key: entry.get(key) for key in KEPT} | {"filters": filters, "queries": asked}


def provenance(reader: Reader, rows: Sequence[Detection]) -> dict[str, Any]:
    ids, site, searches = {view.id for found in rows for view in reader.views_of(found)}, Site.of(reader.store), []
    for entry in audit.entries(reader.store):
        asked = entry["queries"] if entry["intact"] and entry["action"] == "search" else []
        if queries := [query for query in asked if ids.intersection(query["ids"])]:
            searches.append(_search(entry, queries))
    places = {"site": None} | {str(found.id): found.file.place for found in rows}
    ranking = {
        "weights": {"walk": scoring.WALK, "best_view": scoring.BEST, "rejected": scoring.REJECTED},
        "statistics": site.sha256,
        "means": {name: site.mean(place).astype(float).round(5).tolist() for name, place in places.items() if site},
    }
    return {"searches": searches, "ranking": ranking}
