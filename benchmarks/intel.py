"""The baseline: Intel's pedestrian detector and re-identification network on OpenVINO, in float32, on every core.

usage: python benchmarks/intel.py MODELS FILE...

MODELS holds person-detection-retail-0013 and person-reidentification-retail-0277. It finds and embeds the people in
pictures, and in two frames a second of videos. It keeps nothing, and prints its seconds, which leave out starting and
compiling. Install OpenVINO with `pip install --no-deps openvino`, which leaves out its telemetry.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

sys.modules["openvino_telemetry"] = None  # in case it is installed
import openvino  # noqa: E402

FPS, LEAST = 2, 0.3


def frames(path: Path) -> Iterator[np.ndarray]:
    """As BGR."""
    if (picture := cv2.imread(str(path))) is not None:
        yield picture
        return
    with av.open(str(path)) as container:
        slot = None
        for frame in container.decode(video=0):
            if slot != (slot := int(frame.time * FPS + 1e-6)):
                yield frame.to_ndarray(format="bgr24")


def queue_for(path: Path):
    compiled = openvino.Core().compile_model(
        path, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"}
    )
    queue, size = openvino.AsyncInferQueue(compiled), list(compiled.input().shape)[:1:-1]
    return queue, lambda picture, tag: queue.start_async(cv2.dnn.blobFromImage(picture, size=size), tag)


def main(models: Path, paths: list[Path]) -> None:
    (detector, detect), (embedder, embed) = map(queue_for, sorted(models.glob("person-*.xml")))
    crops, began, count = [], time.perf_counter(), 0

    def cut_out(request, picture: np.ndarray) -> None:
        for number, _, confidence, *box in request.get_output_tensor().data[0, 0].tolist():
            if number < 0:
                break
            x1, y1, x2, y2 = (np.clip(box, 0, 1) * np.tile(picture.shape[1::-1], 2)).astype(int)
            crops.extend([picture[y1:y2, x1:x2].copy()] * bool(confidence >= LEAST and x2 > x1 and y2 > y1))

    detector.set_callback(cut_out)
    for count, picture in enumerate((picture for path in paths for picture in frames(path)), 1):  # noqa: B007
        detect(picture, picture)
    detector.wait_all()
    for crop in crops:
        embed(crop, None)
    embedder.wait_all()
    print(count, len(crops), time.perf_counter() - began)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), list(map(Path, sys.argv[2:])))
