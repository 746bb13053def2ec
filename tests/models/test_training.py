"""`abos train`, on the toy world.

Training rounds differently on each CPU. So a trained model only has to be far better than chance, and a test that needs
a good model starts from the committed one.
"""

import json
import pickle
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import toys
from abos.model.loader import Checkpoint
from abos_models.checkpoint import load_model, read_weights
from abos_models.model_file import find_model, read_info
from abos_models.pictures import unit
from abos_models.reranking import Reranker
from conftest import COMMAND, abos, refused

ABOVE_CHANCE = 40  # mAP. Ranking six people at random gives about half of this
SINGLE_PASS = """
[network]
embedding = "single-pass"
pyramid_norm = false
[scenes]
long_side = [180, 220]
per_step = 2
"""


def unfinished():
    """For runs whose checkpoint is all that matters, since making graphs takes most of a short run's time."""
    return patch("abos_models.training.run.finish", lambda *_: None)


def checkpoint(name):
    return load_file(f"runs/{name}/checkpoint.safetensors")


def metrics(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def loss_falls(folder, name):
    """Whether it is lower in the last third of a run than in the first steps. Single steps are too noisy."""
    losses = [row[name] for row in metrics(folder)]
    return np.mean(losses[-len(losses) // 3 :]) < np.mean(losses[:5])


def test_a_tiny_run_learns_and_writes_its_logs(toy_run):
    trained = "--model", toy_run / "run/model.safetensors"
    (scores,) = abos("eval", "--dataset", "coco", "--root", toy_run / "data", *trained, "--json").rows
    assert scores["map"] > ABOVE_CHANCE and scores["detection_ap"] > 50
    assert scores["trained_on_footage"] and "Not a clean score" in scores["notes"][0]
    run = toy_run / "run"
    assert [row["step"] for row in metrics(run)] == list(range(1, 321))
    assert all(loss_falls(run, name) for name in ("focal", "giou", "oim"))
    described = json.loads((run / "run.json").read_text())
    assert (described["seed"], described["versions"]["torch"]) == (0, torch.__version__.split("+")[0])
    assert described["recipe"]["loss"]["temperature"] == 0.1
    assert (run / "losses.png").read_bytes().startswith(b"\x89PNG")
    assert load_file(run / "checkpoint.safetensors")["toim.table"].norm(dim=1).tolist() == pytest.approx([1] * 6)


def test_the_single_pass_learns_and_its_model_indexes_a_gallery(recipe, toy_run):
    model = abos(*recipe("steps = 200" + SINGLE_PASS)).out.strip()
    (scores,) = abos("eval", "--dataset", "coco", "--root", toy_run / "data", "--model", model, "--json").rows
    assert scores["map"] > ABOVE_CHANCE and loss_falls("runs/r", "oim")
    abos("index", toy_run / "data/images", "--model", model)
    best = abos("search", "--id", 1, "--json").rows[0]
    assert best["id"] == 1 and best["cosine"] == pytest.approx(1, abs=0.01)
    assert len(abos("search", toys.save_crop(Path("q.png"), 1), "--top", 5, "--json").rows) == 5


@pytest.mark.parametrize("optimiser", ["muon_rate = 0.01", 'kind = "sgd"'])  # with Muon, AdamW trains the rest
@unfinished()
def test_a_killed_run_resumes_to_the_same_weights(recipe, optimiser):
    arguments = recipe(f"steps = 24\ncheckpoint_every = 5\n[optimiser]\n{optimiser}\nbackbone_waits = 7")
    abos(*arguments, "--out", "runs/whole")
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
        log = Path("runs/r/metrics.jsonl")
        while process.poll() is None and (not log.exists() or log.read_text().count("\n") < 12):
            time.sleep(0.005)
        process.kill()
    assert "holds a run already" in refused(*arguments)
    assert 10 <= read_info(Path("runs/r/checkpoint.safetensors")).steps < 24
    abos(*arguments, "--resume")
    torch.testing.assert_close(checkpoint("r"), checkpoint("whole"), rtol=0, atol=0)
    assert metrics("runs/r") == metrics("runs/whole")
    assert "loss" in abos(*recipe("steps = 24\n[loss]\nmargin = 0.1"), "--resume", code=2).err


@unfinished()
def test_two_processes_learn_what_one_does_with_twice_the_accumulation(recipe, toy_run):
    data = toys.write_coco(Path("data"), range(8))
    content = json.loads((data / "annotations.json").read_text())
    for annotation in content["annotations"][::3]:
        del annotation["person_id"]  # for the queue
    (data / "annotations.json").write_text(json.dumps(content))
    # With the paper's group norm, since a batch norm's running statistics are each process's own.
    text = (
        "steps = 4" + SINGLE_PASS.replace("[network]", '[network]\nhead_norm = "group"') + '[optimiser]\nkind = "sgd"'
    )
    abos(*recipe("accumulate = 2\n" + text, "one", data))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    done = subprocess.run([*torchrun, "-m", "abos_cli", *recipe(text, "two", data)], capture_output=True, text=True)
    assert done.stdout.split() == [str(Path("runs/two/model.safetensors"))], done.stderr
    assert checkpoint("two")["toim.queue"].any()
    torch.testing.assert_close(checkpoint("two"), checkpoint("one"), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@unfinished()
def test_mixed_precision_gives_about_the_same_losses(recipe, precision):
    abos(*recipe("steps = 1", "full"))
    abos(*recipe(f'steps = 1\nprecision = "{precision}"'))
    abos(*recipe(f'steps = 2\nprecision = "{precision}"'), "--resume")
    mixed, full = ({k: v for k, v in metrics(run)[0].items() if k != "gradient"} for run in ("runs/r", "runs/full"))
    assert mixed != full
    assert mixed == pytest.approx(full, rel=0.1)


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(recipe):
    text = 'steps = 50\ncheckpoint_every = 1\n[optimiser]\nkind = "sgd"\nrate = 1e30\nbackbone_rate = 1e30'
    message = abos(*recipe(text), code=2).err
    assert "gave a non-finite" in message and "checkpoint.safetensors holds step" in message
    assert all(tensor.isfinite().all() for tensor in checkpoint("r").values())
    assert not Path("runs/r/model.safetensors").exists()


@unfinished()
def test_fine_tuning_the_default_model_keeps_its_settings_and_history():
    data = toys.write_coco(Path("data"), range(4))
    Path("mine.toml").write_text('extends = "coco"\nsteps = 1\n[scenes]\nper_step = 1\n[close_ups]\npeople = 2')
    abos("train", "--recipe", "mine.toml", "--root", data)
    tuned = read_info(Path("runs/mine/checkpoint.safetensors"))
    default = read_info(find_model("default"))
    assert (tuned.network, tuned.inference) == (default.network, default.inference)
    assert tuned.trained_on == (*default.trained_on, "your COCO set")


def test_training_on_crops_alone_leaves_the_detector_as_it_was(toy_run):
    for who in range(3):
        toys.save_crop(Path(f"data/market1501/bounding_box_train/000{who + 1}_c1s1_000001_00.jpg"), who)
    start = toy_run / "run/model.safetensors"
    Path("r.toml").write_text(f'extends = "market1501"\nsteps = 2\nstart = {json.dumps(str(start))}')
    abos("train", "--recipe", "r.toml")
    before, after = (Checkpoint.find(path) for path in (start, "runs/r/model.safetensors"))
    weights = read_weights(before.path)
    changed = [name for name, x in read_weights(after.path).items() if not torch.equal(weights[name], x)]
    assert "pooling.project.weight" in changed
    assert all("pooling" in name or ".norms.1." in name for name in changed)
    assert after.graphs.detector == before.graphs.detector and after.graphs.embedder != before.graphs.embedder
    assert after.info.strangers == before.info.strangers


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


def test_loading_a_checkpoint_runs_no_code():
    Path("model.pth").write_bytes(pickle.dumps(Trap()))
    assert "not a safetensors file" in refused("eval", "--dataset", "prw", "--model", "model.pth")
    assert not Path("sprung").exists()


@unfinished()
def test_fine_tuning_initialises_the_oim_table_from_the_starting_model(recipe, toy_run, toy):
    abos(*recipe(f"steps = 1\nstart = {json.dumps(str(toy[1]))}"))
    assert metrics("runs/r")[0]["oim"] < metrics(toy_run / "run")[0]["oim"] / 4


def test_a_branch_learns_alone_and_joins_the_embedding(recipe, toy_run, toy):
    start = toy[1]
    text = f'steps = 40\nlearns = "branch"\nstart = {json.dumps(str(start))}\n[network]\nbranch_blocks = 1\n'
    model = abos(*recipe(text + "[loss]\nlearned_table = true\nhandicap = 0.1")).out.strip()
    before, after = load_file(start), checkpoint("r")
    assert all(torch.equal(before[name].float(), after[name].float()) for name in before if name.startswith("network."))
    assert loss_falls("runs/r", "oim")
    of_p1, of_branch = after["network.blend.weight"].chunk(2, 1)
    assert min(of_p1.norm(), of_branch.norm()) > 0.3  # it starts with none of the branch
    (scores,) = abos("eval", "--dataset", "coco", "--root", toy_run / "data", "--model", model, "--json").rows
    assert scores["map"] > ABOVE_CHANCE


@pytest.mark.parametrize(
    ("top", "settings"),
    [('filters = "learned"', "rounds = 3"), ('filters = "pretrained"', 'decoder = "generative"')],
)
def test_the_papers_system_trains_resumes_and_converts(toy_run, toy, top, settings):
    start = toy[1]

    def train(steps, out, *more):
        text = toys.reranker_recipe(start, "memory", steps, top, settings) + "[optimiser]\ndecay = 0"
        Path("r.toml").write_text(text)
        return Path(abos("train", "--recipe", "r.toml", "--root", toy_run / "data", "--out", out, *more).out.strip())

    model = train(30, "whole")
    with unfinished():
        train(10, "parts")
        train(30, "parts", "--resume")
    checkpoints = (load_file(f"{out}/checkpoint.safetensors") for out in ("parts", "whole"))
    torch.testing.assert_close(*checkpoints, rtol=0, atol=0)
    assert Checkpoint.find(model).graphs.hashes == Checkpoint.find(start).graphs.hashes
    assert loss_falls("whole", "oim")
    torch.testing.assert_close({k: read_weights(model)[k] for k in read_weights(start)}, read_weights(start))

    parts = Checkpoint.find(model).graphs
    network, graphs = load_model(model)[0].reranker, Reranker(parts.reranker, lambda _: parts.embedder)
    rng = np.random.default_rng(0)
    for count, queries in (1, 1), (9, 1), (70, 3):
        crops, embeddings = (
            rng.integers(256, size=(count, 48, 16, 3), dtype=np.uint8),
            unit(rng.normal(size=(count, 16))),
        )
        groups = rng.integers(count, size=count)
        inputs = torch.tensor(embeddings).float(), torch.tensor(groups), torch.arange(queries)
        described = graphs.describe(crops)
        for ours, theirs in zip(described, network.describe(torch.tensor(crops)), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=0.01, rtol=0.01)
        # Both score the same features, since rounding them to float16 can reorder near neighbours.
        expected = network.score(*(torch.tensor(x).float() for x in described), *inputs)
        np.testing.assert_allclose(graphs.score(described, embeddings, groups, queries), expected, atol=0.03)
