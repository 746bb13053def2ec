"""A network, run by torch."""

import torch

from abos_models.network.abos import Abos
from abos_models.pictures import Floats, Pixels
from abos_models.settings import ModelInfo


class TorchRuntime:
    def __init__(self, network: Abos, info: ModelInfo, device: torch.device) -> None:
        self.network, self.info, self.device = network.to(device), info, device

    @torch.inference_mode()
    def scene(self, picture: Pixels) -> list[Floats]:
        stages = self.network.stages(torch.from_numpy(picture[None]).to(self.device))
        return [x.cpu().numpy() for x in self.network.answer_scene(stages)]

    @torch.inference_mode()
    def close_ups(self, crops: Pixels) -> Floats:
        return self.network.embed_close_ups(torch.from_numpy(crops).to(self.device)).cpu().numpy()
