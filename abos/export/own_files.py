"""Sheets, reports and stills carry a mark. `index` passes over marked files, and only they are ever overwritten."""

import io
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from abos.media import OWN_MARK
from abos_models.errors import AbosError

PAGE_MARK = '<meta name="generator" content="abos">'


def marked_png(image: Image.Image) -> bytes:
    info, file = PngInfo(), io.BytesIO()
    info.add_text(*OWN_MARK)
    image.save(file, "PNG", pnginfo=info)
    return file.getvalue()


def check_destination(path: Path, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes:
        raise AbosError(f"{path} must end in {suffixes[0]}")
    if not path.parent.is_dir():
        raise AbosError(f"cannot write {path}: the folder {path.parent} does not exist")
    if path.exists():
        head = b""
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(200)
        if PAGE_MARK.encode() not in head and "tEXt{}\0{}".format(*OWN_MARK).encode() not in head:
            raise AbosError(f"{path} exists and was not made by abos; choose another name")
