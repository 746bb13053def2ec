"""Regions of a video that a reviewer has asked to hide. They hold for every later export of those frames."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from abos.export.redaction import as_boxes
from abos.store import Detection, File, Store
from abos_models.errors import AbosError
from abos_models.pictures import Floats

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class HiddenRegion(msgspec.Struct, frozen=True):
    box: tuple[Share, Share, Share, Share]  # x1, y1, x2, y2, as shares of the frame's width and height
    first_frame: int  # of the source
    last_frame: int

    def __post_init__(self) -> None:
        if self.box[0] >= self.box[2] or self.box[1] >= self.box[3] or self.first_frame > self.last_frame:
            raise ValueError("a region to hide needs an area, and at least one frame")


def _key(file: File) -> str:
    return f"hidden_regions {file.sha256}"  # by content, so that they outlast a move


def regions_of(store: Store, found: Detection | File) -> list[HiddenRegion]:
    """The regions in a file, or in a detection's, oldest first."""
    file = found if isinstance(found, File) else found.file
    try:
        return msgspec.json.decode(store.get(_key(file)) or "[]", type=list[HiddenRegion])
    except msgspec.DecodeError as error:
        raise AbosError(f"the store's list of what to hide in {file.path} is damaged: {error}") from error


def put_regions(store: Store, found: Detection, regions: Sequence[HiddenRegion]) -> None:
    store.put(_key(found.file), msgspec.json.encode(regions).decode())


def boxes_at(regions: Sequence[HiddenRegion], frame: int, shape: tuple[int, ...]) -> Floats:
    shares = as_boxes(region.box for region in regions if region.first_frame <= frame <= region.last_frame)
    return shares * as_boxes([shape[1::-1] * 2])
