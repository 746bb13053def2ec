"""The weights that a run starts from: a pretrained backbone, YOLOX-nano, Intel's embedder, or a model's parts."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from abos_models.checkpoint import read_weights
from abos_models.errors import AbosError
from abos_models.files import sha256_of
from abos_models.model_file import find_model
from abos_models.network.abos import Abos
from abos_models.network.backbone import ResNet
from abos_models.network.light import MobileNet
from abos_models.network.yolox import CspDarknet, DecoupledHead
from abos_models.training.converters import load_omniscale, load_yolox
from abos_models.training.recipe import Recipe

MOBILENET, MOBILENET_FILE = "timm/mobilenetv3_large_100.ra_in1k", "mobilenetv3_large.safetensors"
YOLOX, INTEL_EMBEDDER = "yolox_nano.onnx", "person-reidentification-retail-0277"
HASHES = {
    MOBILENET: "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
    "facebook/detr-resnet-50": "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    YOLOX: "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
    f"{INTEL_EMBEDDER}.bin": "105f5897019274c6373c00ecaee2f2cbbb6f7e9cc8e371796536fc95bd1a1167",
    f"{INTEL_EMBEDDER}.xml": "cc7612d775eef845ae28e1723f9ffe816da1d0d6a0e700882837f798e1949df6",
}
FIRST_BLOCK = "layer1.0.conv1.weight"
# The layers of one of timm's MobileNet blocks, in the order in which they run. The first block expands nothing.
LAYERS = "conv_pw", "bn1", "conv_dw", "bn2", "se.conv_reduce", "se.conv_expand", "conv_pwl", "bn3"
FIRST_LAYERS = "conv_dw", "bn1", "conv_pw", "bn2"


def checked(path: Path, name: str) -> Path:
    if not path.is_file():
        raise AbosError(f"{path} is missing; models/README.md says where the starting weights are")
    if name in HASHES and sha256_of(path) != HASHES[name]:
        raise AbosError(f"{path} is not the {name} that abos knows: its SHA-256 should be {HASHES[name]}")
    return path


def intel_graph(name: str, root: Path) -> Path:
    checked(root / "weights" / f"{name}.bin", f"{name}.bin")
    return checked(root / "weights" / f"{name}.xml", f"{name}.xml")


def _tensors(name: str) -> dict[str, Tensor]:
    """`name` is a safetensors file or a Hugging Face model."""
    try:
        return load_file(
            checked(Path(name if Path(name).is_file() else hf_hub_download(name, "model.safetensors")), name)
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise AbosError(f"cannot load the backbone {name}: {str(error).splitlines()[0]}") from error


def _copy(backbone: nn.Module, name: str, tensors: dict[str, Tensor], layers: dict[str, str]) -> None:
    """Copy pretrained tensors into the backbone. `layers` maps our layer names to theirs."""
    for key, tensor in backbone.state_dict().items():
        layer, _, kind = key.rpartition(".")
        if kind != "num_batches_tracked":
            if (given := tensors.get(f"{layers.get(layer)}.{kind}")) is None or given.shape != tensor.shape:
                raise AbosError(f"{name} does not hold the recipe's backbone: {key} is absent or has another shape")
            tensor.copy_(given)


def _layers(backbone: nn.Module) -> list[str]:
    return list(dict.fromkeys(key.rpartition(".")[0] for key in backbone.state_dict()))


def load_resnet(backbone: ResNet, name: str) -> None:
    """Load a pretrained ResNet, which may be part of a larger network, as in DETR."""
    tensors = _tensors(name)
    prefix = next((key.removesuffix(FIRST_BLOCK) for key in tensors if key.endswith(FIRST_BLOCK)), "")
    _copy(backbone, name, tensors, {layer: prefix + layer for layer in _layers(backbone)})


def load_mobilenet(backbone: MobileNet, name: str = MOBILENET) -> None:
    """Load timm's MobileNet, whose layers have other names."""
    tensors = _tensors(name)
    blocks = sorted({".".join(key.split(".")[:3]) for key in tensors if key.startswith("blocks.")})
    inner = (f"{block}.{layer}" for block in blocks for layer in (FIRST_LAYERS if block == blocks[0] else LAYERS))
    theirs = ["conv_stem", "bn1", *(layer for layer in inner if f"{layer}.weight" in tensors)]
    _copy(backbone, name, tensors, dict(zip(_layers(backbone), theirs, strict=False)))


def _load_backbone(network: Abos, name: str, root: Path) -> None:
    if isinstance(network.backbone, ResNet):
        load_resnet(network.backbone, name)
    elif isinstance(network.backbone, MobileNet):
        load_mobilenet(network.backbone, name)
    elif isinstance(network.backbone, CspDarknet) and isinstance(network.head, DecoupledHead) and name == YOLOX:
        load_yolox(network.backbone, network.head, checked(root / "weights" / name, name))
    else:
        raise AbosError(f'{name} is no backbone for the family "{network.settings.family}"')


def _load_start(network: Abos, path: Path, recipe: Recipe) -> None:
    """Load the model to fine-tune. The network may add offsets and a branch. A part made anew is left out."""
    anew = {"reranker": ("reranker.",), "students": ("sampler.",)}.get(recipe.learns, ())
    new = ("branch.", "blend.") if recipe.learns == "branch" else anew
    added = {name: x for name, x in network.state_dict().items() if ".offsets." in name or name.startswith(new)}
    weights = {name: x for name, x in read_weights(path).items() if not name.startswith(anew)}
    try:
        network.load_state_dict(added | weights)
    except RuntimeError as error:
        raise AbosError(f"the recipe's [network] does not fit the model that it starts from, {path}") from error
    if "blend.weight" in added.keys() - weights.keys() and isinstance(network.backbone, ResNet):
        network.branch.copy_stage(network.backbone)


@torch.no_grad()
def load_starting_weights(network: Abos, recipe: Recipe, root: Path) -> list[Path]:
    """Initialise the network as the recipe says. Returns the model files that it took parts from."""
    models = []
    if recipe.start:
        models.append(find_model(recipe.start))
        _load_start(network, models[-1], recipe)
    elif recipe.backbone:
        _load_backbone(network, recipe.backbone, root)
    if recipe.embedder == INTEL_EMBEDDER:
        if network.settings.close_up != (256, 128) or network.settings.embedder_widths != (64, 256, 384, 512):
            raise AbosError(f"{INTEL_EMBEDDER} needs close_up = [256, 128], and the default embedder_widths")
        load_omniscale(network.embedder.omniscale, intel_graph(INTEL_EMBEDDER, root))
        if recipe.learns in ("network", "embedder"):
            at_hand = root / "weights" / MOBILENET_FILE
            name = str(checked(at_hand, MOBILENET)) if at_hand.exists() else MOBILENET
            load_mobilenet(network.embedder.visibility.backbone, name)
    for part, model in ("embedder", recipe.embedder), ("quick", recipe.quick):
        if model and model != INTEL_EMBEDDER:
            models.append(find_model(model))
            own = {k.partition(".")[2]: x for k, x in read_weights(models[-1]).items() if k.startswith(f"{part}.")}
            try:
                network.get_submodule(part).load_state_dict(own)
            except (RuntimeError, AttributeError) as error:
                raise AbosError(f"the recipe's [network] does not fit the {part} of {models[-1]}") from error
    return models
