"""How far a long run has come."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    share: float  # of the work, from 0 to 1; an estimate
    item: int  # the file, detection, picture or step that has been reached, from 1
    items: int
    examined: int  # frames or detections, so far
    detail: str = ""  # a description, where `item` of `items` would say too little
