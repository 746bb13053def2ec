"""Pictures as cameras and editors save them give the same people as a clean copy."""

import struct
import sys
import zlib
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from abos import Case
from abos.media.probing import read_picture
from abos_models.boxes import iou
from conftest import EXAMPLES, abos, spawn, states

pillow_heif.register_heif_opener()  # to write HEIC

UNDOING = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # an EXIF orientation, and the transposition that it undoes


def write_variants(folder, clean):
    for suffix in "jpg", "png", "webp", "tif", "heic":
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[0x0112] = orientation
            stored = clean.transpose(UNDOING[orientation]) if orientation > 1 else clean
            quality = {} if suffix == "tif" else {"quality": 95}
            stored.save(folder / f"turned-{orientation}.{suffix}", exif=exif.tobytes(), **quality)
    clean.save(folder / "UPPER.BMP")
    clean.save(folder / "really-png.jpg", "PNG")
    clean.save(folder / "no-suffix", "JPEG", quality=95, progressive=True)
    clean.save(folder / "phone.jpg", "MPO", save_all=True, append_images=[clean.resize((64, 48))], quality=95)
    clean.convert("CMYK").save(folder / "cmyk.jpg", quality=95)
    clean.convert("CMYK").save(folder / "cmyk.tif")
    clean.convert("RGBA").save(folder / "alpha.png")
    for suffix in "png", "tif":
        cv2.imwrite(str(folder / f"16-bit.{suffix}"), np.asarray(clean)[..., ::-1].astype(np.uint16) * 257)
    grey = np.asarray(clean.convert("L"))
    Image.fromarray(grey).save(folder / "grey.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(folder / "grey-16.png")
    Image.fromarray((grey.astype(np.uint16) * 257).astype(">u2")).save(folder / "grey-16-big-endian.tif")
    Image.fromarray(grey.astype(np.float32) / 255).save(folder / "grey-float.tif")


def test_every_form_gives_the_same_people():
    folder = Path("forms")
    folder.mkdir()
    clean = Image.open(EXAMPLES / "gallery/frame-488.jpg").crop((330, 180, 570, 372))
    clean.save(folder / "clean.png")
    write_variants(folder, clean)
    abos("index", folder)
    sure = [row for row in abos("list", "--json").rows if row["confidence"] > 0.5]
    stored = Case().detections()
    for reference in "clean.png", "grey.png":
        people = [row for row in sure if Path(row["path"]).name == reference]
        assert len(people) == 2
        for person in people:
            alike = stored.embeddings @ stored.embeddings[stored.ids == person["id"]][0] >= 0.85
            found = {path.name for path in stored.paths[alike & (iou(stored.boxes, np.array(person["box"])) > 0.8)]}
            assert found >= {p.name for p in folder.iterdir() if p.name.startswith("grey") == (reference == "grey.png")}
    assert len(sure) == 2 * len(states())


def test_further_pages_are_reported(toy):
    page = Image.new("RGB", (64, 64))
    page.save("pages.tif", save_all=True, append_images=[page, page])
    abos("index", "pages.tif", *toy, code=3)
    assert states()["pages.tif"]["reason"] == "only the first of its 3 pictures was read"


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_a_picture_past_the_limit_is_refused_under_a_2_gb_cap(drive):
    import resource

    for side in 16_000, 60_000:
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
        (drive / f"{side}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(999))))

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)

    done = spawn("index", "drive", preexec_fn=cap)
    assert done.code == 3 and done.err.count("larger than the limit of 250 million pixels") == 2
    done = spawn("search", "drive/16000.png", preexec_fn=cap)
    assert done.code == 2 and "250 million pixels" in done.err


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_random_damage_never_stops_a_run(toy):
    rng, folder = np.random.default_rng(0), Path("damaged")
    folder.mkdir()
    clean = Image.open(EXAMPLES / "query.jpg")
    for suffix in "jpg", "png", "webp", "tif", "bmp", "heic", "gif", "avif":
        clean.save(f"clean.{suffix}")
        content = np.fromfile(f"clean.{suffix}", np.uint8)
        for number in range(12):
            damaged = content[: rng.integers(1, len(content))] if number % 2 else content.copy()
            damaged[rng.integers(min(len(damaged), 600), size=3)] ^= 0x10
            damaged.tofile(folder / f"{number}.{suffix}")
    abos("index", folder, *toy, code=3)
    assert len(states()) == 96
    assert not any("yet" in (row["reason"] or "") or row["state"] == "skipped" for row in states().values())


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("name", ["grey.png", "colour.png", "colour.tif"])
def test_few_bits_in_a_file_of_16_are_not_black(name, bits):
    clean = np.asarray(Image.open(EXAMPLES / "gallery/frame-488.jpg").convert("L" if "grey" in name else "RGB"))
    cv2.imwrite(name, (clean if "grey" in name else clean[..., ::-1]).astype(np.uint16) << (bits - 8))
    assert np.abs(read_picture(name)[0].pixels.astype(int) - np.atleast_3d(clean)).max() <= 1


def test_a_profile_or_a_coded_gamut_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    described = swapped.replace("sRGB".encode("utf-16-be"), "wide".encode("utf-16-be"))
    Image.new("RGB", (8, 8), (30, 30, 200)).save("a.png", icc_profile=described)
    assert read_picture("a.png")[0].pixels[0, 0].tolist() == pytest.approx([200, 30, 30], abs=2)
    Image.new("RGB", (8, 8), (184, 48, 41)).save("p3.png")
    content = Path("p3.png").read_bytes()
    Path("p3.png").write_bytes(content[:33] + chunk(b"cICP", bytes([12, 13, 0, 1])) + content[33:])
    assert read_picture("p3.png")[0].pixels[0, 0].tolist() == pytest.approx([200, 10, 20], abs=12)
