"""The log's entries as rows of a table."""

from typing import Any

from abos.text import counted, listed, sighting_name

MARKINGS = "accept", "reject", "clear", "remove_picture"


def _details(entry: dict[str, Any]) -> str:
    match entry:
        case {"intact": False}:
            return "ALTERED"
        case {"action": "index", "paths": paths}:
            piped = entry.get("listed")
            return listed([*paths, *([f"a list of {piped['count']:,} ({piped['sha256'][:12]})"] if piped else [])])
        case {"action": "search", "queries": queries, "failed": failed}:
            answered = [
                (
                    query.get("subject")
                    or query.get("words")
                    or " + ".join(f"{view['query']} ({view['sha256'][:12]})" for view in query["views"])
                )
                + (f": ids {listed(query['ids'])}" if query["ids"] else ": no candidates")
                for query in queries
            ]
            return "; ".join([*answered, *(f"{label}: could not be used" for label in failed)])
        case {"action": "export" | "sheet" | "report", "ids": ids, "out": out}:
            return f"ids {listed(ids)} to {out}" + ("" if entry.get("finished", True) else ", broken off")
        case {"action": "mark", "subject": subject, "pictures": pictures}:
            acts = [f"{act.replace('_', ' ')} {listed(entry[act])}" for act in MARKINGS if entry[act]]
            acts += [] if entry.get("note") is None else [f'note "{entry["note"]}"']
            acts += [f"renamed from {entry['renamed_from']}"] if "renamed_from" in entry else []
            return f"{subject}: " + "; ".join([*(f"picture {view['sha256'][:12]}" for view in pictures), *acts])
        case {"action": "hide" | "unhide", "sha256": sha256, "first_frame": first, "last_frame": last}:
            return f"a region in frames {first} to {last} of {sha256[:12]}"
        case {"action": "correct" | "undo", "ids": ids, "text": text, "remarks": remarks}:
            return " ".join([*([f"{listed(list(map(sighting_name, ids)))}:"] if ids else []), text, *remarks])
        case {"action": "track", "ids": ids, "subjects": subjects, "gained": gained}:
            names = listed(list(map(sighting_name, ids)))
            return f"the mark for {listed(subjects)} now holds for {names}, with {counted(gained, 'new view')}"
        case {"action": "grow", "earlier_sha256": earlier, "sha256": now}:
            return f"{earlier[:12]} grew into {now[:12]}"
        case {"action": "repair", "ids": ids}:
            return counted(len(ids), "detection")
        case {"action": "retime", "files": files}:
            return f"corrected the times of {counted(files, 'file')}"
        case {"action": "forget", "files": files}:
            return counted(files, "file") + (f", {counted(n, 'subject')}" if (n := entry.get("subjects")) else "")
        case {"action": "upgrade", "before": before, "model": now}:
            return f"from {before['name']} ({str(before['sha256'])[:12]}) to {now['name']} ({now['sha256'][:12]})"
    return ""


def log_cells(entry: dict[str, Any]) -> dict[str, object]:
    model = entry["model"]["name"] if entry["intact"] else None
    shown = {name: entry.get(name) for name in ("time", "user", "action")}
    shown["time"] = str(shown["time"]).replace("T", " ")
    return {"#": entry["number"], **shown, "model": model, "details": _details(entry), "reason": entry.get("reason")}
