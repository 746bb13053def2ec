"""A hand-over's manifest, in the format of `sha256sum`, and the check of a folder against it."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from abos_models.errors import AbosError
from abos_models.files import sha256_of

MANIFEST = "SHA256SUMS"
DESCRIPTION = "export.json"
LINE = re.compile(r"([0-9a-fA-F]{64}) [ *](?:\./)?(.+)")
# What Finder, Explorer and Dolphin leave in a folder that they have shown, copied or zipped.
LITTER = re.compile(r"(.*/)?(\.DS_Store|(eh)?thumbs\.db|desktop\.ini|\.directory|\._[^/]+)", re.IGNORECASE)


@dataclass(frozen=True)
class Verification:
    """A hand-over against its manifest. It is true if nothing differs."""

    files: dict[str, str]  # by name: ok, changed, missing, added or litter
    manifest_sha256: str  # to compare with the sender's

    @property
    def differences(self) -> dict[str, str]:
        return {name: verdict for name, verdict in self.files.items() if verdict not in ("ok", "litter")}

    @property
    def litter(self) -> list[str]:
        """Added files that have the names of a file manager's own. They are no part of the hand-over."""
        return [name for name, verdict in self.files.items() if verdict == "litter"]

    def __bool__(self) -> bool:
        return not self.differences


def manifest_text(hashes: dict[str, str]) -> str:
    return "".join(f"{sha256}  {name}\n" for name, sha256 in sorted(hashes.items()))


def _read_manifest(folder: Path) -> dict[str, str]:
    if not (folder / MANIFEST).is_file():
        raise AbosError(f"{folder} has no {MANIFEST}: it is not a hand-over, or its manifest is missing")
    hashes = {}
    for number, line in enumerate((folder / MANIFEST).read_text("utf-8-sig", "replace").splitlines(), 1):
        if line.strip():
            if not (found := LINE.fullmatch(line.strip())) or found[2] in hashes:
                raise AbosError(f"{folder / MANIFEST} has been changed: line {number} is not a hash and a new name")
            hashes[found[2]] = found[1].lower()
    return hashes


def _contents(folder: Path) -> Iterator[Path]:
    """All but folders. A link is never followed."""
    for path in folder.iterdir():
        yield from _contents(path) if path.is_dir() and not path.is_symlink() else [path]


def verify(folder: str | os.PathLike[str]) -> Verification:
    """Find any changed, missing or added file in a hand-over. Only files that are in the folder are ever opened."""
    folder = Path(folder)
    expected = _read_manifest(folder)
    present = {path.relative_to(folder).as_posix(): path for path in _contents(folder)}
    del present[MANIFEST]
    verdicts = dict.fromkeys([DESCRIPTION, *expected], "missing")
    for name, path in present.items():
        if name in expected:
            same = path.is_file() and not path.is_symlink() and sha256_of(path) == expected[name]
            verdicts[name] = "ok" if same else "changed"
        else:
            verdicts[name] = (
                "litter" if LITTER.fullmatch(name) and path.is_file() and not path.is_symlink() else "added"
            )
    if verdicts[DESCRIPTION] == "ok":  # its own list shows a manifest that was edited to fit
        try:
            listed = dict(json.loads(present[DESCRIPTION].read_bytes())["files"])
        except (ValueError, KeyError, TypeError):
            listed = {}
        for name in (listed.keys() | expected.keys()) - {DESCRIPTION}:
            if listed.get(name) != expected.get(name):
                verdicts[MANIFEST] = "changed"
                verdicts[name] = "added" if name not in listed else "changed" if name in present else "missing"
    return Verification(dict(sorted(verdicts.items())), sha256_of(folder / MANIFEST))
