"""MPEG transport streams: telling a recorder that paused from two recordings that were joined."""

from typing import BinaryIO

SIZES = 188, 192, 204  # of a packet: plain, with Blu-ray's time code, and with error correction
SYNC, PADDING = 0x47, 0x1FFF
LOOK_BACK = 4000  # packets, among which each of the stream's tables has appeared


def is_spliced(file: BinaryIO, before: int | None, after: int | None) -> bool:
    """Whether the stream breaks between the frames at those two offsets, or that cannot be told.

    A multiplexer numbers the packets of each PID in turn. It counts on through a pause, and a new one starts afresh.
    """
    if before is None or after is None or not 0 < after - before < 2**26:
        return True
    position, start = file.tell(), max(0, before - LOOK_BACK * SIZES[0])
    file.seek(start)
    content = file.read(after - start + SIZES[-1])
    file.seek(position)
    last = content.find(SYNC, after - start)
    syncs = (range(last % size, last + 1, size) for size in SIZES)
    if not (offsets := next((each for each in syncs if last >= 0 and all(content[n] == SYNC for n in each)), None)):
        return True
    counters: dict[int, int] = {}
    for offset in offsets:
        high, low, flags, adaptation_size, adaptation = content[offset + 1 : offset + 6].ljust(5, b"\0")
        pid, counter = (high & 0x1F) << 8 | low, flags & 0x0F
        declared = flags & 0x20 and adaptation_size and adaptation & 0x80  # the discontinuity indicator
        skips = flags & 0x10 and pid != PADDING and (counters.get(pid, counter - 1) + 1) % 16 != counter
        if (declared or skips) and start + offset > before:
            return True
        counters[pid] = counter
    return False
