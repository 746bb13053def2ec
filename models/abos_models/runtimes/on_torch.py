"""A checkpoint, run by torch."""

from pathlib import Path

import torch

from abos_models.checkpoint import load_model
from abos_models.pictures import Floats, Pixels


class TorchRuntime:
    def __init__(self, checkpoint: Path, device: torch.device) -> None:
        network, self.info = load_model(checkpoint)
        self.network, self.device = network.to(device), device

    @torch.inference_mode()
    def scene(self, picture: Pixels) -> list[Floats]:
        stages = self.network.stages(torch.from_numpy(picture[None]).to(self.device))
        return [x.cpu().numpy() for x in self.network.answer_scene(stages)]

    @torch.inference_mode()
    def close_ups(self, crops: Pixels) -> Floats:
        return self.network.embed_close_ups(torch.from_numpy(crops).to(self.device)).cpu().numpy()
