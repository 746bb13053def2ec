"""abos list, status and log"""

import sys
from collections import Counter
from itertools import chain
from typing import Any

import abos
from abos.text import counted, detection_cells, listed
from abos_cli.commands.options import Exit, JsonOption, StoreOption
from abos_cli.output.rows import detection_json, file_cells, file_json, tally
from abos_cli.output.terminal import print_json_lines, print_table, say


def list_detections(as_json: JsonOption = False, store: StoreOption = None) -> Exit:
    """Show every indexed detection."""
    detections = abos.Case(store).iter_detections()
    if (first := next(detections, None)) is None:
        say("The store holds no people.")
    elif as_json:
        print_json_lines(map(detection_json, chain([first], detections)))
    else:
        print_table(map(detection_cells, chain([first], detections)))
    return Exit.DONE


def status(as_json: JsonOption = False, store: StoreOption = None) -> Exit:
    """Show every file, and what became of it."""
    case = abos.Case(store)
    files = case.status()
    if as_json:
        print_json_lines(map(file_json, files))
    else:
        print_table(map(file_cells, files))
        sys.stdout.flush()
        totals = tally(Counter(file.state for file in files), sum(file.detections for file in files))
        say(totals + (f" Model: {model['name']} ({model['sha256'][:12]})." if (model := case.model) else ""))
    return Exit.DONE


def log(as_json: JsonOption = False, store: StoreOption = None) -> Exit:
    """Show every index, search, export, forget, upgrade and repair.

    It also checks the chain of their hashes.
    """
    rows = abos.Case(store).log()
    if as_json:
        print_json_lines(rows)
    else:
        print_table(map(_cells, rows))
    sys.stdout.flush()
    if broken := [row["number"] for row in rows if not row["intact"]]:
        say(f"The log has been altered: its chain of hashes breaks at entry {listed(broken)}.")
        return Exit.IN_PART
    if (hashes := [row["hash"] for row in rows if row["hash"]]) and not as_json:
        say(f"The chain of hashes is whole. Its head is {hashes[-1]}")
    return Exit.DONE


def _details(entry: dict[str, Any]) -> str:
    match entry:
        case {"intact": False}:
            return "ALTERED"
        case {"action": "index", "paths": paths}:
            piped = entry.get("listed")
            return listed([*paths, *([f"a list of {piped['count']:,} ({piped['sha256'][:12]})"] if piped else [])])
        case {"action": "search", "queries": queries, "failed": failed}:
            answered = [
                " + ".join(f"{view['query']} ({view['sha256'][:12]})" for view in query["views"])
                + (f": ids {listed(query['ids'])}" if query["ids"] else ": no candidates")
                for query in queries
            ]
            return "; ".join([*answered, *(f"{label}: could not be used" for label in failed)])
        case {"action": "export", "ids": ids, "out": out}:
            return f"ids {listed(ids)} to {out}" + ("" if entry.get("finished", True) else ", broken off")
        case {"action": "repair", "ids": ids}:
            return counted(len(ids), "detection")
        case {"action": "forget", "files": files}:
            return counted(files, "file")
        case {"action": "upgrade", "before": before, "model": now}:
            return f"from {before['name']} ({str(before['sha256'])[:12]}) to {now['name']} ({now['sha256'][:12]})"
    return ""


def _cells(entry: dict[str, Any]) -> dict[str, object]:
    model = entry["model"]["name"] if entry["intact"] else None
    shown = {name: entry.get(name) for name in ("time", "user", "action")}
    shown["time"] = str(shown["time"]).replace("T", " ")
    return {"#": entry["number"], **shown, "model": model, "details": _details(entry), "reason": entry.get("reason")}
