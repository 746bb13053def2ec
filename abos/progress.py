"""How far a long run has come."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    share: float  # of the work, from 0 to 1; an estimate
    item: int  # the file that `index` has reached, or the detection that `upgrade` has, from 1; or a picture or step
    items: int
    examined: int  # frames or detections, so far
    detail: str = ""  # in words, where `item` of `items` would say too little
