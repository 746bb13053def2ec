"""abos log"""

import sys
from typing import Any

from abos_cli.commands.options import Exit, JsonOption, StoreOption
from abos_cli.output.terminal import counted, print_json_lines, print_table, say
from abos_cli.store.layout import store_folder

SHOWN = 5  # items of a list, in the table


def log(as_json: JsonOption = False, store: StoreOption = None) -> Exit:
    """Show every index, search, export, forget and upgrade.

    It also checks the chain of their hashes.
    """
    from abos_cli.store.audit import entries
    from abos_cli.store.store import open_store

    with open_store(store_folder(store)) as opened:
        rows = list(entries(opened))
    if as_json:
        print_json_lines(rows)
    else:
        print_table(map(_cells, rows))
    sys.stdout.flush()
    if broken := [row["number"] for row in rows if not row["intact"]]:
        say(f"The log has been altered: its chain of hashes breaks at entry {_some(broken)}.")
        return Exit.IN_PART
    if rows and not as_json:
        say(f"The chain of hashes is whole. Its head is {rows[-1]['hash']}")
    return Exit.DONE


def _some(items: list[Any]) -> str:
    return ", ".join(map(str, items[:SHOWN])) + (f" and {len(items) - SHOWN} more" if len(items) > SHOWN else "")


def _details(entry: dict[str, Any]) -> str:
    match entry:
        case {"intact": False}:
            return "ALTERED"
        case {"action": "index", "paths": paths}:
            return _some(paths)
        case {"action": "search", "queries": queries, "failed": failed}:
            answered = [
                " + ".join(f"{view['query']} ({view['sha256'][:12]})" for view in query["views"])
                + (f": ids {_some(query['ids'])}" if query["ids"] else ": no candidates")
                for query in queries
            ]
            return "; ".join([*answered, *(f"{label}: could not be used" for label in failed)])
        case {"action": "export", "ids": ids, "out": out}:
            return f"ids {_some(ids)} to {out}"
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
