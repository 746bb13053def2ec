"""`abos index` on a CUDA GPU and on the same machine's cores, beside the peer's networks on that GPU.

usage: python benchmarks/gpu.py DATA FOOTAGE...

DATA is the folder that holds `weights`. Each FOOTAGE is a folder of pictures or videos, and gets a row. OpenVINO does
not run on CUDA, so the peer's two networks run in torch, in half precision and in batches, fed by a thread for each
core. As on a CPU, the peer keeps nothing. Its time leaves out its start, and a first pass that warms it up.
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from peer import LEAST, NMS_IOU, frames, input_size
from timing import ABOS, cost, heading, row
from torch.nn import functional as F
from torchvision.ops import batched_nms, roi_align

from abos_models.devices import cores
from abos_models.network.abos import Abos
from abos_models.training.pretrained import load_starting_weights
from abos_models.training.recipe import plan

FRAMES, CROPS = 32, 128  # in a batch


class Peer:
    def __init__(self, data: Path, device: str = "cuda") -> None:
        """Before its first step, the default detector's recipe holds just the peer's networks."""
        recipe, *_ = next(plan("default-detector"))
        load_starting_weights(network := Abos(recipe.network), recipe, data)
        self.network, self.device = network.eval().to(device, memory_format=torch.channels_last), device

    def embed_everyone(self, pictures: list[np.ndarray]) -> int:
        """Find and embed the people in BGR pictures of one size. Returns their number."""
        network, (width, height) = self.network, input_size(pictures[0])
        whole = torch.from_numpy(np.stack(pictures)).to(self.device).flip(3).permute(0, 3, 1, 2).float()
        stages = network.backbone(F.interpolate(whole, (height, width), mode="bilinear"))
        no_p1 = stages[1].new_zeros(1, network.settings.p1_channels, *stages[1].shape[2:])
        outputs = network.head(stages, no_p1)
        frame, point = torch.where(outputs.scores[..., 0] >= LEAST)
        boxes = outputs.boxes[frame, point] * whole.new_tensor([whole.shape[3] / width, whole.shape[2] / height] * 2)
        kept = batched_nms(boxes, outputs.scores[frame, point, 0], frame, NMS_IOU)
        for rois in torch.cat([frame[kept, None], boxes[kept]], 1).split(CROPS) if len(kept) else ():
            crops = roi_align(whole, rois, network.settings.close_up, sampling_ratio=1)
            embedder = network.embedder.omniscale
            embedder.pool(embedder.stages[-1](embedder.front(network.normalised(crops.permute(0, 2, 3, 1))))).cpu()
        return len(kept)

    @torch.inference_mode()
    def run(self, paths: list[Path]) -> tuple[int, int, float]:
        """The frames, the people and the seconds."""
        began, count, people, waiting = time.perf_counter(), 0, 0, dict[tuple[int, ...], list[np.ndarray]]()
        with ThreadPoolExecutor(cores()) as pool, torch.autocast(self.device, torch.float16):
            for picture in (each for file in pool.map(lambda path: list(frames(path)), paths) for each in file):
                (batch := waiting.setdefault(picture.shape, [])).append(picture)
                people += self.embed_everyone(waiting.pop(picture.shape)) if len(batch) == FRAMES else 0
                count += 1
            people += sum(map(self.embed_everyone, waiting.values()))
        return count, people, time.perf_counter() - began


def main(data: Path, folders: list[Path]) -> None:
    peer = Peer(data)
    title = f"frames a second, {torch.cuda.get_device_name()} and {cores()} cores"
    heading(title, "`--device cuda`", "`--device cpu`", "the peer's networks on the GPU")
    for folder in folders:
        paths, rates = sorted(path for path in folder.rglob("*") if path.is_file()), []
        count, _, seconds = [peer.run(paths) for _ in range(2)][-1]
        for device in "cuda", "cpu":
            with tempfile.TemporaryDirectory() as store:
                rates.append(count / cost(*ABOS, "index", folder, "--store", store, "--device", device).seconds)
        row(f"{folder.name}, {count:,} frames", *rates, count / seconds)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), list(map(Path, sys.argv[2:])))
