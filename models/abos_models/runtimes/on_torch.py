"""Inference with torch. Requests that arrive from several threads are batched dynamically."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from abos_models.checkpoint import load_model
from abos_models.devices import pick_device
from abos_models.errors import AbosError
from abos_models.network.abos import Abos
from abos_models.pictures import Floats, Pixels, resize
from abos_models.settings import ModelInfo

LARGEST_BATCH = 16_000_000  # pixels: about thirty scenes
TOLERANCE = 0.05  # of a confidence, or of one of an embedding's numbers


@dataclass(frozen=True, eq=False)
class _Request:
    pictures: Pixels  # [N, H, W, 3]
    part: str
    future: Future[list[Floats]] = field(default_factory=Future)

    @property
    def kind(self) -> tuple[object, ...]:
        return self.part, *self.pictures.shape[1:]


class TorchRuntime:
    def __init__(self, network: Abos, info: ModelInfo, device: torch.device, half: bool = False) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.info, self.device, self.half = info, device, half
        self.largest_batch = LARGEST_BATCH // (32 if device.type == "cpu" else 1)
        self.waiting: list[_Request] = []
        self.server = ThreadPoolExecutor(1)

    def scene(self, picture: Pixels) -> list[Floats]:
        return [output[0] for output in self._submit(_Request(picture[None], "detector"))]

    @torch.inference_mode()
    def bodies(self, colours: Floats, p1: Floats, boxes: Floats) -> Floats:
        given = (torch.from_numpy(x[None]).to(self.device) for x in (colours, p1, boxes))
        return self.network.sampler(*given).cpu().numpy()

    def crops(self, crops: Pixels, quick: bool = False) -> Floats:
        return self._submit(_Request(crops, "quick" if quick else "embedder"))[0]

    def _submit(self, request: _Request) -> list[Floats]:
        self.waiting.append(request)
        self.server.submit(self._serve, request)
        return request.future.result()

    def _serve(self, first: _Request) -> None:
        if first.future.done():
            return
        alike = [request for request in list(self.waiting) if request.kind == first.kind]
        for request in alike:
            self.waiting.remove(request)
        try:
            outputs = self._in_batches(np.concatenate([request.pictures for request in alike]), first.part)
        except Exception as error:
            for request in alike:
                request.future.set_exception(error)
            return
        ends = np.cumsum([len(request.pictures) for request in alike])
        for request, *own in zip(alike, *(np.split(column, ends[:-1]) for column in outputs), strict=True):
            request.future.set_result(own)

    def _in_batches(self, pictures: Pixels, part: str) -> list[Floats]:
        """Running out of memory halves this batch and the later ones."""
        area, parts = pictures.shape[1] * pictures.shape[2], []
        while len(pictures):
            batch = pictures[: max(1, self.largest_batch // area)]
            try:
                parts.append(self._run(batch, part))
                pictures = pictures[len(batch) :]
            except RuntimeError as error:
                if "out of memory" not in str(error):  # MPS has no class for it
                    raise
                if len(batch) == 1:
                    raise AbosError("the GPU is out of memory, even for one picture; try --device cpu") from error
                self.largest_batch = len(batch) // 2 * area
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    @torch.inference_mode()
    def _run(self, batch: Pixels, part: str) -> list[Floats]:
        with torch.autocast(self.device.type, torch.float16, enabled=self.half):
            pictures = torch.from_numpy(batch).to(self.device)
            embed = self.network.embed_quickly if part == "quick" else self.network.embed
            outputs: Sequence[Tensor] = self.network(pictures) if part == "detector" else [embed(pictures)]
        arrays = [x.float().cpu().numpy() for x in outputs]
        if self.half and not all(np.isfinite(x).all() for x in arrays):  # this model overflows in float16
            self.half = False
            return self._run(batch, part)
        return arrays


def runtime_problem(runtime: TorchRuntime, reference: TorchRuntime) -> str | None:
    """Run a test picture. Returns the problem if the runtime fails or disagrees with the reference, or else None."""
    picture = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    network = runtime.info.network

    def outputs(by: TorchRuntime) -> list[Floats]:
        crops = [] if network.embedding == "single-pass" else [by.crops(resize(picture, *network.close_up)[None])]
        return [by.scene(resize(picture, 256, 256))[0], *crops]

    try:
        pairs = zip(outputs(runtime), outputs(reference), strict=True)
    except (RuntimeError, AbosError) as error:
        return str(error).strip().partition("\n")[0]
    return None if all(np.allclose(*pair, atol=TOLERANCE) for pair in pairs) else "its outputs differ from the CPU's"


def load_runtime(path: Path, device: str, float32: bool = False) -> TorchRuntime:
    """A GPU works in half precision, unless told otherwise."""
    chosen = pick_device(device)
    return TorchRuntime(*load_model(path), chosen, half=chosen.type != "cpu" and not float32)
