"""Intervals of seconds: their union, and what two lists of them share."""

from collections.abc import Iterable

MAX_SEAM = 2.0  # seconds between two frames, or two recordings, that make no gap

Seconds = tuple[float, float]


def merge_intervals(intervals: Iterable[Seconds], seam: float) -> list[Seconds]:
    """The union of intervals, in order. Gaps up to `seam` are closed."""
    whole: list[Seconds] = []
    for start, end in sorted(intervals):
        if whole and start <= whole[-1][1] + seam:
            whole[-1] = whole[-1][0], max(end, whole[-1][1])
        else:
            whole.append((start, end))
    return whole


def common_intervals(some: Iterable[Seconds], others: list[Seconds]) -> list[Seconds]:
    pairs = ((max(a, c), min(b, d)) for a, b in some for c, d in others)
    return merge_intervals((pair for pair in pairs if pair[0] < pair[1]), 0)
