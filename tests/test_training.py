"""`abos train`, on the toy world."""

import json
import pickle
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import toys
from abos_models.model_file import find_model, read_info
from abos_models.training.optimiser import rate_share
from abos_models.training.recipe import BUILT_IN, load_recipe
from conftest import COMMAND, abos, refused

SINGLE_PASS = """
[network]
embedding = "single-pass"
pyramid_norm = false
[scenes]
long_side = [180, 220]
per_step = 2
"""


@pytest.fixture
def recipe(toy_run):
    """Writes a variation of the toy recipe, and returns the arguments that train by it."""

    def write(text, name="r", root=toy_run / "data"):
        Path(f"{name}.toml").write_text(f"extends = {json.dumps(str(toy_run / 'toy.toml'))}\n{text}")
        return ["train", "--recipe", f"{name}.toml", "--root", str(root), "--device", "cpu"]

    return write


def checkpoint(name):
    return load_file(f"runs/{name}/checkpoint.safetensors")


def metrics(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def test_a_tiny_run_overfits_and_leaves_its_record(toy_run, toy):
    (scores,) = abos("eval", "--dataset", "coco", "--root", toy_run / "data", *toy, "--json").rows
    assert scores["map"] > 95 and scores["detection_ap"] > 95
    assert scores["trained_on_footage"] and "Not a clean score" in scores["notes"][0]
    run = toy_run / "run"
    assert [row["step"] for row in metrics(run)] == list(range(1, 321))
    described = json.loads((run / "run.json").read_text())
    assert (described["seed"], described["versions"]["torch"]) == (0, torch.__version__.split("+")[0])
    assert described["recipe"]["loss"]["temperature"] == 0.1
    assert (run / "losses.png").read_bytes().startswith(b"\x89PNG")
    assert load_file(run / "checkpoint.safetensors")["toim.table"].norm(dim=1).tolist() == pytest.approx([1] * 6)


def test_the_single_pass_overfits_and_its_checkpoint_indexes_a_gallery(recipe, toy_run):
    model = abos(*recipe("steps = 200" + SINGLE_PASS)).out.strip()
    (scores,) = abos("eval", "--dataset", "coco", "--root", toy_run / "data", "--model", model, "--json").rows
    assert scores["map"] > 85
    toys.save_scene(Path("gallery/a.png"), {0: (20, 20), 1: (120, 40)})
    abos("index", "gallery", "--model", model)
    best = abos("search", toys.save_crop(Path("q.png"), 1), "--json").rows[0]
    assert best["box"] == pytest.approx(toys.box_at(120, 40), abs=8)


@pytest.mark.parametrize("kind", ["adamw", "sgd"])
def test_a_killed_run_resumes_to_the_same_weights(recipe, kind):
    arguments = recipe(f'steps = 24\ncheckpoint_every = 5\n[optimiser]\nkind = "{kind}"\nbackbone_waits = 7')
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


def test_fine_tuning_the_default_model_keeps_its_settings_and_history():
    data = toys.write_coco(Path("data"), range(4))
    Path("mine.toml").write_text('extends = "coco"\nsteps = 1\n[scenes]\nper_step = 1\n[close_ups]\npeople = 2')
    tuned = read_info(Path(abos("train", "--recipe", "mine.toml", "--root", data).out.strip()))
    default = read_info(find_model("default"))
    assert (tuned.network, tuned.inference) == (default.network, default.inference)
    assert tuned.trained_on == (*default.trained_on, "your COCO set")


def test_training_on_crops_alone_leaves_the_detector_as_it_was(toy_run):
    for who in range(3):
        toys.save_crop(Path(f"data/market1501/bounding_box_train/000{who + 1}_c1s1_000001_00.jpg"), who)
    start = toy_run / "run/checkpoint.safetensors"
    Path("r.toml").write_text(f'extends = "market1501"\nsteps = 2\nstart = {json.dumps(str(start))}')
    abos("train", "--recipe", "r.toml")
    before, after = load_file(start), checkpoint("r")
    changed = [name for name in before if name.startswith("network.") and not torch.equal(before[name], after[name])]
    assert "network.pooling.project.weight" in changed
    assert all("pooling" in name or ".norms.1." in name for name in changed)


def test_the_papers_recipes_hold_its_settings():
    recipes = {path.stem: load_recipe(path.stem) for path in BUILT_IN.glob("*.toml")}
    assert all(recipe.name == name for name, recipe in recipes.items())
    for name in "prw", "cuhk-sysu":
        paper, baseline = recipes[name], recipes[f"alignps-{name}"]
        assert (paper.optimiser.kind, paper.optimiser.rate, paper.optimiser.weight_decay) == ("sgd", 1e-4, 1e-4)
        assert (paper.scenes.per_step, paper.scenes.long_side, paper.inference.fit) == (1, (667, 2000), (1500, 900))
        assert (paper.loss.temperature, paper.network.embedding, paper.network.deformable) == (0.1, "single-pass", True)
        assert paper.sources[0].format == baseline.sources[0].format == name
        assert not baseline.network.fusion and not baseline.network.channel_attention
    epoch = 5704
    steps = 0, 499, 16 * epoch - 1, 16 * epoch, 22 * epoch
    shares = [rate_share(step, 24 * epoch, recipes["prw"].optimiser) for step in steps]
    assert shares == pytest.approx([1 / 3, 1, 1, 0.1, 0.01], rel=0.01)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stpes = 3", "unknown field `stpes`"),
        ("steps = -1", "$.steps"),
        ("steps = ", "is not TOML"),
        ("[scenes]\npatch = [100, 100]", "multiple of 32"),
        ('start = "nowhere"', "neither a model file"),
        ('sources = [{ name = "x", format = "prw", scenes = 1 }]', "frame_test.mat is missing. PRW is at https://"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_cause(recipe, text, cause):
    assert cause in refused(*recipe(text))
    assert not Path("runs").exists()


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


def test_loading_a_checkpoint_runs_no_code():
    Path("model.pth").write_bytes(pickle.dumps(Trap()))
    assert "not a safetensors file" in refused("eval", "--dataset", "prw", "--model", "model.pth")
    assert not Path("sprung").exists()


def test_fine_tuning_begins_with_a_table_that_knows_its_people(recipe, toy_run):
    abos(*recipe(f"steps = 1\nstart = {json.dumps(str(toy_run / 'run/model.safetensors'))}"))
    assert metrics("runs/r")[0]["oim"] < metrics(toy_run / "run")[0]["oim"] / 4


def test_a_branch_learns_alone_and_joins_the_embedding(recipe, toy_run):
    start = toy_run / "run/checkpoint.safetensors"
    text = f'steps = 40\nlearns = "branch"\nstart = {json.dumps(str(start))}\n[network]\nbranch_blocks = 1\n'
    model = abos(*recipe(text + "[loss]\nlearned_table = true\nhandicap = 0.1")).out.strip()
    before, after = load_file(start), checkpoint("r")
    assert all(torch.equal(before[name], after[name]) for name in before if name.startswith("network."))
    assert metrics("runs/r")[-1]["oim"] < metrics("runs/r")[0]["oim"] / 4
    of_p1, of_branch = after["network.blend.weight"].chunk(2, 1)
    assert of_p1.norm() > 1 and of_branch.norm() > 1
    assert abos("eval", "--dataset", "coco", "--root", toy_run / "data", "--model", model, "--json").rows[0]["map"] > 95
