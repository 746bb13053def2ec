"""The weights that a run starts from: a pretrained ResNet, a whole model, or a re-ranker's first filters."""

from collections.abc import Iterable
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from abos_models.checkpoint import read_weights
from abos_models.errors import AbosError
from abos_models.memory.deconvolution import learn_filters
from abos_models.network.abos import Abos
from abos_models.network.backbone import ResNet

FIRST_BLOCK = "layer1.0.conv1.weight"


def load_backbone(backbone: ResNet, name: str) -> None:
    """`name` is a safetensors file or a Hugging Face model. The ResNet may be part of a larger network, as in DETR."""
    try:
        tensors = load_file(name if Path(name).is_file() else hf_hub_download(name, "model.safetensors"))
    except (OSError, ValueError, SafetensorError) as error:
        raise AbosError(f"cannot load the backbone {name}: {str(error).splitlines()[0]}") from error
    prefix = next((key.removesuffix(FIRST_BLOCK) for key in tensors if key.endswith(FIRST_BLOCK)), "")
    for key, tensor in backbone.state_dict().items():
        if not key.endswith("num_batches_tracked"):
            if prefix + key not in tensors or tensors[prefix + key].shape != tensor.shape:
                raise AbosError(f"{name} does not hold the recipe's ResNet: {key} is absent or has another shape")
            tensor.copy_(tensors[prefix + key])


def load_start(network: Abos, path: Path, learns: str) -> None:
    """The network may add offsets, which begin at zero, and the part that `learns`. A re-ranker always begins anew."""
    new = {"network": (), "branch": ("branch.", "blend."), "reranker": ("reranker.",)}[learns]
    added = {name: x for name, x in network.state_dict().items() if ".offsets." in name or name.startswith(new)}
    weights = {name: x for name, x in read_weights(path).items() if learns != "reranker" or not name.startswith(new)}
    try:
        network.load_state_dict(added | weights)
    except RuntimeError as error:
        raise AbosError(f"the recipe's [network] does not fit the model that it starts from, {path}") from error
    if learns == "branch" and "blend.weight" not in weights:
        network.branch.copy_stage(network.backbone)


@torch.no_grad()
def set_filters(network: Abos, kind: str, close_ups: Iterable[Tensor]) -> None:
    """Of a new re-ranker's first two convolutions."""
    regions = network.reranker.regions
    first, second = regions.first_convolutions()
    if kind == "learned":
        learn_filters(first, second, map(regions.scaled, close_ups))
    elif kind == "pretrained":
        if network.settings.width != first.out_channels:
            raise AbosError(f"pretrained filters need a re-ranker as wide as the backbone: {network.settings.width}")
        for own, name in (first, "conv1.weight"), (second, "layer1.0.conv2.weight"):
            own.weight.copy_(network.backbone.get_parameter(name))
    for own in first, second:  # ahead of a batch norm, a filter's length only decides how fast it turns
        own.weight.copy_(F.normalize(own.weight.flatten(1)).view(own.weight.shape))
