"""A recipe: everything that decides a training run, read from a TOML file."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from abos_models.errors import AbosError
from abos_models.model_file import find_model, read_info
from abos_models.settings import (
    Count,
    InferenceSettings,
    NetworkSettings,
    Positive,
    Settings,
    Share,
    Side,
    Size,
    Weight,
)

BUILT_IN = Path(__file__).parent.parent / "recipes"
PARTS = "start", "embedder", "quick"  # each may be { recipe = NAME }: the model that this other recipe makes
MODEL = "model.safetensors"


class Source(Settings, frozen=True):
    name: str  # recorded in the checkpoint
    format: Literal["prw", "cuhk-sysu", "market1501", "cuhk03-np", "mot", "coco"]
    folder: str | None = None  # under --root; without it, --root is the set
    scenes: Weight = 0  # its share of the scenes, against the other sources'
    identities: Weight = 0  # its share of the people in the crops


class SceneSettings(Settings, frozen=True):
    per_step: Positive = 4
    long_side: tuple[Positive, Positive] | None = None  # whole scenes, scaled into this range; else patches
    patch: tuple[Side, Side] = (256, 256)  # height, width
    person_height: tuple[Size, Size] = (40, 260)  # each patch is scaled to show one person at a height in this range
    close: Share = 0  # of the patches show part of a far taller person, as a negative
    lying: Share = 0  # of the patches, and of the pasted people, are turned on their side
    steep: Share = 0  # of the scenes are shortened and slanted, as from a high camera
    night: Share = 0.08  # of the patches are made dark
    pasted: Count = 0  # at most this many outlined people from other scenes are pasted into a patch


class CropSettings(Settings, frozen=True):
    people: Annotated[int, Meta(ge=2)] = 16
    views: Positive = 4
    unlabelled: Count = 2  # people without an identity, cut from the step's scenes for the queue
    shortest: Positive = 64  # pixels; a smaller person in a scene is not used as a crop
    upright: Weight = 1.5  # nor is one whose height over width is less than this
    occluded: Share = 0.3
    cut: Share = 0.05  # of the crops are truncated above the feet
    widened: Share = 0  # of the crops have the person off-centre in up to 2.3 times their width, as users cut them
    harsh: Share = 0  # of the crops get haze and a strong colour cast, and half as many a high viewpoint
    untouched: Share = 0  # of the embedder's crops are not augmented, so that its outputs on clean crops hold
    invented: Share = 0  # of the people without an identity get other colours, or someone else's legs
    scatter: Size = 1  # for a re-ranker: the factor by which the model's embeddings of a person are moved apart


class LossSettings(Settings, frozen=True):
    # Label assignment: centre sampling, as in FCOS; or the best points, and then centre-ness predicts their IoU.
    points: Literal["central", "best"] = "central"
    temperature: Size = 0.1  # tau in Eq. 5
    momentum: Share = 0.5  # of the lookup table
    learned_table: bool = False  # the optimiser moves its rows, as a classifier's, and momentum plays no part
    queue: Positive = 500
    focus: Weight = 0  # gamma of AlignPS's focal OIM; 0 is Eq. 6
    handicap: Weight = 0  # the additive margin on the true identity's cosine, as in CosFace; 0 is Eq. 5
    triplet: bool = True
    margin: Weight = 0.3  # M in Eq. 8
    identity_weight: Weight = 1  # of TOIM, against the other losses
    teacher_weight: Weight = 1  # of distillation from the embedder, or the YOLOX, as it was before the run
    hint_weight: Weight = 0.3  # of the hint loss between the quick and the full embedder's feature maps
    cell_weight: Weight = 0  # of the same loss on the full embedder's last map, for both of its students
    ranked: Count = 0  # earlier crops that a student learns to rank as the teacher does, beside those of its batch


class OptimiserSettings(Settings, frozen=True):
    kind: Literal["adamw", "sgd", "quickprop"] = "adamw"
    rate: Size = 1e-3
    backbone_rate: Weight = 1e-4
    muon_rate: Weight = 0  # above 0, Muon (Jordan et al. 2024) trains the wide convolutions that are not pretrained
    relative: bool = False  # backbone_rate is a share of each filter's size, which suits folded norms
    bias_factor: Size = 1  # on the rates of biases and norms, which have no weight decay
    weight_decay: Weight = 1e-4
    warm_up: Count = 100  # steps
    warm_from: Share = 0
    decay: Share = 0.4  # the last share of the steps, over which the rates fall to zero; or instead:
    drops: tuple[Share, ...] = ()  # shares of the steps after which they fall tenfold
    frozen_stages: Annotated[int, Meta(ge=0, le=4)] = 1
    backbone_waits: Count = 0  # steps for which the whole backbone is frozen
    clip: Size = 35


class Recipe(Settings, frozen=True, kw_only=True):
    name: Annotated[str, Meta(pattern=r"^\w[\w .+-]*$")]
    steps: Count = 0
    epochs: Weight = 0  # passes over the scenes, instead of steps
    sources: Annotated[tuple[Source, ...], Meta(min_length=1)]
    seed: Count = 0
    start: str | None = None  # a model to fine-tune; or instead:
    backbone: str | None = None  # starting weights, as `pretrained` finds them
    embedder: str | None = None  # Intel's, or a model whose embedder takes the place of start's
    quick: str | None = None  # a model whose quick embedder takes the place of start's
    # The part to train. Unless it includes the detector, scenes serve only as occluders.
    # The "students" are the quick embedder and a new single pass.
    learns: Literal["network", "detector", "embedder", "quick", "students", "branch", "reranker"] = "network"
    branch_share: Share = 0.5  # after training a branch: its weight in the embedding, against P1's
    start_share: Share = 0  # after training a YOLOX or an embedder: its starting weights' share in the final average
    # How a new re-ranker's first filters are initialised; "pretrained" copies start's.
    filters: Literal["learned", "random", "pretrained"] = "learned"
    accumulate: Positive = 1  # batches whose gradients make one step
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"  # auto is mixed where that is native
    checkpoint_every: Positive = 100
    network: NetworkSettings = NetworkSettings()
    inference: InferenceSettings = InferenceSettings()
    scenes: SceneSettings = SceneSettings()
    close_ups: CropSettings = CropSettings()
    loss: LossSettings = LossSettings()
    optimiser: OptimiserSettings = OptimiserSettings()

    def __post_init__(self) -> None:
        if bool(self.steps) == bool(self.epochs):
            raise ValueError("give either steps or epochs")
        if self.learns == "branch" and not (self.start and self.network.branch_blocks):
            raise ValueError('learns = "branch" needs a start and network.branch_blocks')
        if self.learns == "reranker" and not (self.start and self.network.reranker):
            raise ValueError('learns = "reranker" needs a start and [network.reranker]')
        if (self.embedder or self.learns in ("detector", "embedder")) and self.network.embedding != "embedder":
            raise ValueError('`embedder`, and learning the detector or the embedder alone, need embedding = "embedder"')
        if (self.quick or self.learns == "quick") and not self.network.cascade:
            raise ValueError("a quick embedder needs network.cascade")
        if self.learns == "students" and not (self.start and self.network.samples_bodies):
            raise ValueError('learns = "students" needs a start of the family "yolox"')
        if not self.start and (self.network.reranker or self.network.branch_blocks):
            raise ValueError("a branch or a re-ranker is added to a trained model; give it as start")
        if self.inference.rerank and not self.network.reranker:
            raise ValueError("inference.rerank needs [network.reranker]")


@dataclass(frozen=True)
class _Dependency:
    content: dict[str, Any]


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key. Either of steps and epochs replaces both."""
    length = {"steps": 0, "epochs": 0} if changes.keys() & {"steps", "epochs"} else {}
    tables = {
        key: _merged(base[key], x)
        for key, x in changes.items()
        if isinstance(x, dict) and isinstance(base.get(key), dict)
    }
    return base | length | changes | tables


def _read(name: str, within: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Read a recipe, merged with the one that it `extends`, and with the recipes of its parts."""
    built_in = {path.stem: path for path in BUILT_IN.glob("*.toml")}
    path = built_in.get(name) or (within[-1].parent / name if within else Path(name))
    if not path.is_file():
        raise AbosError(f"{name} is neither a file nor a built-in recipe ({', '.join(sorted(built_in))})")
    if path.resolve() in within:
        raise AbosError(f"{path} extends itself, or starts from itself")
    within = *within, path.resolve()
    try:
        content = {"name": re.sub(r"^\W|[^\w .+-]", "_", path.stem)} | tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise AbosError(f"{path} is not TOML in UTF-8: {error}") from error
    for key in PARTS:
        if isinstance(part := content.get(key), dict) and part.keys() == {"recipe"}:
            content[key] = _Dependency(_read(str(part["recipe"]), within))
    base = _read(str(content.pop("extends")), within) if "extends" in content else {}
    return _merged(base, content)


def _validated(name: str, content: dict[str, Any]) -> Recipe:
    if start := content.get("start"):
        info = read_info(find_model(str(start)))
        inherited = msgspec.to_builtins({"network": info.network, "inference": info.inference})
        if content.get("learns") == "reranker":  # a new re-ranker is off by default
            inherited = _merged(inherited, {"network": {"reranker": None}, "inference": {"rerank": False}})
        content = _merged(inherited, content)
    try:
        return msgspec.convert(content, Recipe)
    except msgspec.ValidationError as error:
        raise AbosError(f"{name} is not a valid recipe: {error}") from error


def plan(name: str, out: Path | None = None) -> Iterator[tuple[Recipe, Path, bool]]:
    """Yield the runs in order: (recipe, folder, whether it is last), for each part and then for the recipe itself.

    A recipe inherits from the model that it starts from, so each run has to be finished before the next is asked for.
    """
    whole = _read(name)
    top = out or Path("runs", str(whole["name"]))

    planned = set()

    def runs(content: dict[str, Any], folder: Path) -> Iterator[tuple[Recipe, Path, bool]]:
        planned.add(folder)
        for key in PARTS:
            if isinstance(needed := content.get(key), _Dependency):
                inner = top / str(needed.content["name"])
                yield from () if inner in planned else runs(needed.content, inner)
                content = content | {key: str(inner / MODEL)}
        yield _validated(name if folder == top else content["name"], content), folder, folder == top

    return runs(whole, top)
