"""What a run of `index` was asked to do."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abos.store import GATED, SKIM, THOROUGH
from abos.text import Row
from abos_models.errors import AbosError
from abos_models.files import sha256_of

if TYPE_CHECKING:
    from abos_models.pictures import Floats


def _real(names: Iterable[str]) -> list[Path]:
    return list(dict.fromkeys(Path(os.path.realpath(name)) for name in names))


@dataclass(frozen=True, kw_only=True)
class IndexOptions:
    """The arguments of `Case.index`, checked on creation."""

    paths: Sequence[str] = ()
    listed: Sequence[str] = ()  # further paths, of which the log keeps only a count and a hash
    boxes: Mapping[Any, Any] = field(default_factory=dict)  # by path: a still's people, in place of the detector
    model: str | os.PathLike[str] | None = None
    sources: Path | None = None
    fps: float = 2.0
    cameras: Sequence[str] = ()
    after: str | datetime | None = None
    before: str | datetime | None = None
    include_forgotten: bool = False
    examine_unchanged: bool = False
    skim: bool = False  # examine only videos' keyframes
    ray: str | None = None
    device: str = "auto"
    float32: bool = False
    reason: str | None = None

    def __post_init__(self) -> None:
        if not 0.001 <= self.fps <= 1000:
            raise AbosError("--fps must be between 0.001 and 1000")
        if self.skim and self.examine_unchanged:
            raise AbosError("--skim and --examine-unchanged ask for opposite things; give one")
        if self.ray is not None and (self.float32 or self.device == "mps"):
            raise AbosError("--ray takes neither --float32 nor --device mps")
        if "" in (*self.paths, *self.listed):
            raise AbosError("a PATH is empty")
        if strays := [path for path in self.given_boxes if not any(map(path.is_relative_to, self.roots))]:
            raise AbosError(f"boxes are given for {strays[0]}, which is not among the paths to index")

    @cached_property
    def given_boxes(self) -> "dict[Path, Floats]":
        if not self.boxes:
            return {}
        from abos_models.boxes import checked_boxes

        return {Path(os.path.realpath(path)): checked_boxes(boxes) for path, boxes in self.boxes.items()}

    @property
    def limits(self) -> tuple[str | datetime | None, str | datetime | None]:
        return self.after, self.before

    @property
    def depth(self) -> int:
        """How closely video is to be examined."""
        return SKIM if self.skim else THOROUGH if self.examine_unchanged else GATED

    @property
    def restricted(self) -> bool:
        """Whether only some cameras, or only a period, are asked for."""
        return bool(self.cameras) or any(self.limits)

    @cached_property
    def roots(self) -> list[Path]:
        return _real([*self.paths, *self.listed])

    def for_log(self) -> Row:
        table = self.sources and {"path": os.path.abspath(self.sources), "sha256": sha256_of(self.sources)}
        details: Row = {"paths": list(map(str, _real(self.paths))), "sources": table}
        details |= {
            name: vars(self)[name]
            for name in ("fps", "ray", "include_forgotten", "examine_unchanged", "skim", "float32")
        }
        details |= {name: str(limit) for name, limit in zip(("after", "before"), self.limits, strict=True) if limit}
        if self.boxes:
            details["given_boxes"] = len(self.boxes)
        if self.cameras:
            details["cameras"] = list(self.cameras)
        if self.listed:
            digest = hashlib.sha256(b"".join(os.fsencode(name) + b"\0" for name in self.listed)).hexdigest()
            details["listed"] = {"count": len(self.listed), "sha256": digest}
        return details
