"""Index the example gallery, search it, and hand over the best candidates; then do the same sums by hand.

usage: python examples/library.py FOLDER
"""

import sys
from pathlib import Path

import abos

HERE = Path(__file__).parent


def main(out: Path) -> None:
    with abos.Case(out / "store", create=True) as case:
        summary = case.index(HERE / "gallery", reason="the example")
        print(f"{summary.detections} detections in {summary.states['indexed']} files")

        candidates = case.search(HERE / "query.jpg", top=5, sheet=out / "sheet.png")
        for candidate in candidates:
            print(f"{candidate.rank}. {candidate.path.name} {candidate.box} {candidate.similarity:.2f}")

        # In real work, a person chooses these.
        case.export([candidate.id for candidate in candidates[:2]], out / "hand-over")
        print("The hand-over is intact:", bool(abos.verify(out / "hand-over")))
        detections = case.detections()

    # Without a store: a model gives boxes and unit vectors, whose products are cosines.
    model = abos.Model.load()
    query = model.embed(HERE / "query.jpg")[0]
    print("Nearest in the store:", detections.paths[(detections.embeddings @ query).argmax()].name)

    scene = HERE / "gallery/frame-488.jpg"
    found = model.detect(scene)
    cosines = model.embed(scene, found.boxes) @ query
    print(f"Nearest in {scene.name}:", found.boxes[cosines.argmax()].round().astype(int).tolist())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
