"""Recipes: the paper's, bad ones, and those that are made of other recipes' models."""

from pathlib import Path

import pytest
import torch

from abos.model.loader import Checkpoint
from abos_models.checkpoint import read_weights
from abos_models.model_file import BUILT_IN as MODELS
from abos_models.model_file import read_info
from abos_models.training.optimiser import lr_factor
from abos_models.training.recipe import BUILT_IN, plan
from conftest import abos, refused


def test_the_papers_recipes_hold_its_settings():
    names = [path.stem for path in BUILT_IN.glob("*.toml") if path.stem != "branch"]  # which needs a start
    recipes = {recipe.name: recipe for recipe, *_ in (next(plan(name)) for name in names)}
    for name in "prw", "cuhk-sysu":
        paper, baseline = recipes[name], recipes[f"alignps-{name}"]
        assert (paper.optimiser.kind, paper.optimiser.rate, paper.optimiser.weight_decay) == ("sgd", 1e-4, 1e-4)
        assert (paper.scenes.per_step, paper.scenes.long_side, paper.inference.fit) == (1, (667, 2000), (1500, 900))
        assert (paper.loss.temperature, paper.network.embedding, paper.network.deformable) == (0.1, "single-pass", True)
        assert paper.sources[0].format == baseline.sources[0].format == name
        assert not baseline.network.fusion and not baseline.network.channel_attention
    epoch = 5704
    steps = 0, 499, 16 * epoch - 1, 16 * epoch, 22 * epoch
    shares = [lr_factor(step, 24 * epoch, recipes["prw"].optimiser) for step in steps]
    assert shares == pytest.approx([1 / 3, 1, 1, 0.1, 0.01], rel=0.01)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stpes = 3", "unknown field `stpes`"),
        ("steps = -1", "$.steps"),
        ("steps = ", "is not TOML"),
        ("[scenes]\npatch = [100, 100]", "multiple of 32"),
        ('start = { recipe = "r.toml" }', "starts from itself"),
        ('learns = "embedder"', 'need embedding = "embedder"'),
        ('start = "nowhere"', "neither a model file"),
        ('sources = [{ name = "x", format = "prw", scenes = 1 }]', "frame_test.mat is missing. PRW is at https://"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_cause(recipe, text, cause):
    assert cause in refused(*recipe(text))
    assert not Path("runs").exists()


def test_a_recipe_trains_its_parts_first_and_takes_each_ones_weights(recipe):
    small = 'embedding = "embedder"\nembedder_widths = [32, 64, 128, 192]\nclose_up = [128, 64]\n'
    recipe(f'steps = 3\nlearns = "detector"\n[network]\n{small}', "finds")
    recipe(f'steps = 3\nlearns = "embedder"\n[network]\n{small}', "embeds")
    parts = 'start = { recipe = "finds.toml" }\nembedder = { recipe = "embeds.toml" }\n'
    reranker = "[network.reranker]\nreads_embedder = true\nwidth = 4\nsize = 16"
    arguments = recipe(f'steps = 2\nlearns = "reranker"\n{parts}[network]\n{small}{reranker}')
    whole = Checkpoint.find(abos(*arguments).out.strip())
    finds, embeds = (Checkpoint.find(f"runs/r/{name}/model.safetensors") for name in ("finds", "embeds"))
    for model, part in (finds, "head."), (embeds, "embedder."):
        own = {name: x for name, x in read_weights(model.path).items() if name.startswith(part)}
        torch.testing.assert_close({name: read_weights(whole.path)[name] for name in own}, own)
    assert "an embedder alone" in refused("index", ".", "--model", embeds.path, "--store", "../store")
    assert abos(*arguments, "--resume").err.count("is finished") == 3


def test_starting_weights_are_checked_against_their_hashes(recipe, toy_run):
    Path("data/weights").mkdir(parents=True)
    sources = f"sources = [{{ name = 'toys', format = 'coco', folder = '{toy_run / 'data'}', scenes = 1 }}]"
    Path("r.toml").write_text(f'extends = "default-detector"\n{sources}')
    assert "yolox_nano.onnx is missing" in abos("train", "--recipe", "r.toml", code=2).err
    Path("data/weights/yolox_nano.onnx").write_bytes(b"other weights")
    assert "its SHA-256 should be c789161e" in abos("train", "--recipe", "r.toml", code=2).err


def test_the_shipped_model_says_what_it_was_trained_on():
    info = read_info(MODELS / "default.safetensors")
    assert set(info.trained_on) == {"COCO", "Intel's sample videos", "PA-100K"}  # none of them is for research only
    assert info.network.fusion and info.network.spatial_attention and info.network.channel_attention
