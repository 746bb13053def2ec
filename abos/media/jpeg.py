"""What Pillow does not say of a JPEG: that another follows it, or that its decoder had to make a part up."""

import re

import simplejpeg

MARKER = re.compile(rb"\xff[^\x00\xd0-\xd8\xff]")  # that ends a scan, or begins a segment
START, END, FRAMES = b"\xff\xd8\xff", 0xD9, (0xC0, 0xC1, 0xC2)
BETWEEN = 4096  # bytes of padding, or of a stream's headers, from one picture to the next
LOST = re.compile(r"premature end|bad (Huffman|arithmetic) code|instead of RST|(\d+) extraneous bytes")
PADDING = 32  # bytes that cameras leave ahead of a marker


def _extent(content: bytes, place: int = 0) -> tuple[bytes, int]:
    """The size of the picture that begins there, as it is coded, and where it ends."""
    size = b""
    while marker := MARKER.search(content, place):
        kind, place = marker[0][1], marker.end()
        if kind == END:
            return size, place
        size = content[place + 3 : place + 7] if kind in FRAMES else size
        place += int.from_bytes(content[place : place + 2])
    return size, len(content)


def is_followed(content: bytes) -> bool:
    """By another picture of its size."""
    size, end = _extent(content)
    start = content.find(START, end, end + BETWEEN)
    return start > 0 and _extent(content, start)[0] == size


def damage_in(content: bytes) -> str | None:
    """libjpeg's warning, if it tells of lost pixels."""
    scans = content[: _extent(content)[1]].removesuffix(bytes([0xFF, END]))
    try:
        simplejpeg.decode_jpeg(
            scans[: len(scans.rstrip(b"\0")) + PADDING // 2] + bytes([0xFF, END]), "GRAY", min_height=1
        )
    except ValueError as error:
        if (lost := LOST.search(str(error))) and int(lost[2] or PADDING) >= PADDING:
            return str(error)
    return None


def is_whole(content: object) -> bool:
    """Of a JPEG that abos wrote."""
    try:
        return isinstance(content, bytes) and simplejpeg.decode_jpeg(content, "GRAY", min_height=1).size > 0
    except (ValueError, MemoryError):
        return False
