"""The baseline: facebook/detr-resnet-50, detecting alone through transformers with its defaults.

usage: python benchmarks/detr.py PICTURE...

Prints its frames a second. Starting up, loading the model and a first frame are not counted.
"""

import sys
import time

import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForObjectDetection

NAME = "facebook/detr-resnet-50"


@torch.inference_mode()
def main(pictures: list[str]) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    processor = AutoImageProcessor.from_pretrained(NAME)
    model = AutoModelForObjectDetection.from_pretrained(NAME).to(device)
    times = []
    for path in pictures[0], *pictures:
        image = Image.open(path).convert("RGB")
        outputs = model(**processor(images=image, return_tensors="pt").to(device))
        processor.post_process_object_detection(outputs, target_sizes=[image.size[::-1]])[0]["boxes"].cpu()
        times.append(time.perf_counter())
    print(len(pictures) / (times[-1] - times[0]))


if __name__ == "__main__":
    main(sys.argv[1:])
