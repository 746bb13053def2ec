"""Set a re-identification set's crops in plain scenes, as a benchmark for street.py, with a folder for each camera.

usage: python benchmarks/staged.py CROPS BENCHMARK

CROPS has Market-1501's layout. As there, a query's person is not scored on its own camera.
"""

import json
import shutil
import sys
from pathlib import Path

from PIL import Image

from abos_models.datasets.catalogue import read_test

SCENE, GREY = (256, 224), (128, 128, 128)


def main(crops: Path, out: Path) -> None:
    test = read_test("market1501", crops, None, None)
    gallery, queries = {}, {}
    for crop in test.gallery:
        picture, scene = Image.fromarray(crop.read()), Image.new("RGB", SCENE, GREY)
        x, y = (SCENE[0] - picture.width) // 2, (SCENE[1] - picture.height) // 2
        scene.paste(picture, (x, y))
        name = f"c{crop.camera}/{crop.path.name}"
        (out / "gallery" / name).parent.mkdir(parents=True, exist_ok=True)
        scene.save(out / "gallery" / name, quality=95)
        gallery[name] = [{"id": crop.identity, "box": [x, y, x + picture.width, y + picture.height], "hard": False}]
    (out / "queries").mkdir()
    for crop in test.queries:
        shutil.copy(crop.path, out / "queries")
        own = f"c{crop.camera}/"
        skipped = [name for name, (p,) in gallery.items() if name.startswith(own) and p["id"] == crop.identity]
        queries[crop.path.name] = {"id": crop.identity, "skip": skipped}
    (out / "truth.json").write_text(json.dumps({"iou": 0.4, "gallery": gallery, "queries": queries}))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
