"""The weights that a run starts from: a pretrained ResNet, or a whole model."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file

from abos_models.checkpoint import read_weights
from abos_models.errors import AbosError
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


def load_start(network: Abos, path: Path) -> None:
    """A plain model may start a deformable one, whose offsets begin at zero."""
    offsets = {name: tensor for name, tensor in network.state_dict().items() if ".offsets." in name}
    try:
        network.load_state_dict(offsets | read_weights(path))
    except RuntimeError as error:
        raise AbosError(f"the recipe's [network] does not fit the model that it starts from, {path}") from error
