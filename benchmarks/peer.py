"""The baseline: YOLOX-nano at 512 pixels and Intel's re-identification network, on OpenVINO in float32, on every core.

usage: python benchmarks/peer.py MODELS FILE...

MODELS holds yolox_nano.onnx and person-reidentification-retail-0277. It finds and embeds the people in
pictures, and in two frames a second of videos. It keeps nothing, and prints its seconds, which leave out starting and
compiling. Install OpenVINO with `pip install --no-deps openvino`, which leaves out its telemetry.
"""

import sys
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np

FPS, SIDE, LEAST, NMS_IOU = 2, 512, 0.3, 0.45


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


def network(path: Path, size: tuple[int, int], on_answer=None):
    """A queue, and what gives it a picture. `size` is a width and a height."""
    sys.modules["openvino_telemetry"] = None  # in case it is installed
    import openvino

    model = openvino.Core().read_model(path)
    model.reshape([1, 3, *size[::-1]])
    settings = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"}
    queue = openvino.AsyncInferQueue(openvino.Core().compile_model(model, "CPU", settings))
    if on_answer:
        queue.set_callback(on_answer)
    return queue, lambda picture: queue.start_async(cv2.dnn.blobFromImage(picture, size=size), picture)


def input_size(picture: np.ndarray) -> tuple[int, int]:
    return tuple(32 * max(1, round(side * SIDE / 32 / max(picture.shape))) for side in picture.shape[1::-1])


@cache
def grid(width: int, height: int) -> np.ndarray:
    """Each output's column, row and stride."""
    return np.array([(x, y, s) for s in (8, 16, 32) for y, x in np.ndindex(height // s, width // s)])


def main(models: Path, paths: list[Path]) -> None:
    crops = []

    def cut_out(request, picture: np.ndarray) -> None:
        answer, size = request.get_output_tensor().data[0], input_size(picture)
        scores = answer[:, 4] * answer[:, 5]
        answer, cells, scores = (x[scores >= LEAST] for x in (answer, grid(*size), scores))
        scales = cells[:, 2:] * np.divide(picture.shape[1::-1], size)
        sides = np.exp(answer[:, 2:4]) * scales
        boxes = np.hstack([(answer[:, :2] + cells[:, :2]) * scales - sides / 2, sides])
        for x, y, width, height in boxes[list(cv2.dnn.NMSBoxes(boxes, scores, LEAST, NMS_IOU))].astype(int):
            if (crop := picture[max(0, y) : y + height, max(0, x) : x + width]).size:
                crops.append(crop.copy())

    sizes = {input_size(next(frames(path))) for path in paths}
    detectors = {size: network(models / "yolox_nano.onnx", size, cut_out) for size in sizes}
    embedder, embed = network(models / "person-reidentification-retail-0277.xml", (128, 256))
    began, count = time.perf_counter(), 0
    for picture in (picture for path in paths for picture in frames(path)):
        detectors[input_size(picture)][1](picture)
        count += 1
    for queue, _ in detectors.values():
        queue.wait_all()
    for crop in crops:
        embed(crop)
    embedder.wait_all()
    print(count, len(crops), time.perf_counter() - began)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), list(map(Path, sys.argv[2:])))
