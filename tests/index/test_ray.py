"""`abos index --ray`, on a real cluster of two workers that listens on loopback alone."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import pytest

import toys
from conftest import COMMAND, abos, count, everything, refused, spawn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="several Ray nodes on one machine need Linux")
LOOPBACK = "127.0.0.1"
NODES = """
import sys
from ray.cluster_utils import Cluster

small = {"num_gpus": 0, "object_store_memory": 100_000_000, "include_dashboard": False}
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, **small})
workers = [cluster.add_node(num_cpus=1, **small) for _ in range(2)]
print(cluster.address, *(node.all_processes["raylet"][0].process.pid for node in workers), flush=True)
sys.stdin.read()
cluster.shutdown()
"""


def free_port():
    with closing(socket.create_server((LOOPBACK, 0))) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))  # short, for its sockets
        # Without this file, Ray's head asks cloud metadata services where it is, even with usage statistics off.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        env = os.environ | {"HOME": folder, "RAY_TMPDIR": folder, "RAY_USAGE_STATS_ENABLED": "0"}
        env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # or it would listen on the machine's own address
        env |= {f"RAY_health_check_{name}_ms": "500" for name in ("initial_delay", "period")}
        env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        command = [sys.executable, "-c", NODES]
        nodes = stack.enter_context(subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        address, *workers = nodes.stdout.readline().decode().split()
        assert address.startswith(LOOPBACK)
        yield SimpleNamespace(option=f"--ray={address}", env=env, workers=list(map(int, workers)))


@pytest.fixture(scope="module")
def footage(tmp_path_factory, toy):
    """Pictures, and videos that go by span and by frame. Returns the arguments, and what one process makes of them."""
    folder = tmp_path_factory.mktemp("footage")
    for seed in range(6):
        toys.save_scene(folder / f"d/{seed}.png", toys.crowd(seed), seed)
    (folder / "d/6.jpg").write_bytes(toys.save_scene(folder / "whole.jpg", {}).read_bytes()[:650])
    toys.write_video(folder / "d/long.mp4", toys.passers_by(160))
    toys.write_video(folder / "d/raw.h264", toys.passers_by(6))
    arguments = ["index", str(folder / "d"), *map(str, toy), "--fps=5"]
    abos(*arguments, "--store", folder / "alone", code=3)
    return arguments, everything(folder / "alone")


def test_a_cluster_makes_the_store_that_one_process_does(cluster, footage):
    arguments, alone = footage
    done = spawn(*arguments, cluster.option, env=cluster.env)
    assert done.code == 3 and not done.raw, done.err
    assert everything(".abos") == alone
    assert "has no GPU" in spawn(*arguments, cluster.option, "--device=cuda", "--store=other", env=cluster.env).err
    done = spawn(*arguments, cluster.option, env=cluster.env | {"RAY_AUTH_TOKEN": "another"})
    assert done.code == 2 and "cannot join" in done.err and "Traceback" not in done.err


def test_a_cluster_skims_as_one_process_does(cluster, footage):
    abos(*footage[0], "--skim", "--store", "alone", code=3)
    done = spawn(*footage[0], "--skim", cluster.option, env=cluster.env)
    assert done.code == 3 and "Only skimmed: 2 videos" in done.err, done.err
    assert everything(".abos") == everything("alone")


def test_sigterm_has_its_usual_exit_code(cluster, footage):
    with subprocess.Popen([*COMMAND, *footage[0], cluster.option], env=cluster.env, stderr=subprocess.PIPE) as run:
        while run.poll() is None and not count("detections"):
            time.sleep(0.002)
        run.terminate()
        message = run.communicate()[1].decode()
    assert run.returncode == 143 and "Traceback" not in message


def test_the_store_is_the_same_when_a_worker_is_killed_and_losing_the_last_is_an_error(cluster, footage):
    arguments, alone = footage
    for worker in cluster.workers:
        if Path(".abos").exists():
            Path(".abos").rename("first")
        with subprocess.Popen([*COMMAND, *arguments, cluster.option], env=cluster.env, stderr=subprocess.PIPE) as run:
            while run.poll() is None and not count("detections"):
                time.sleep(0.002)
            os.kill(worker, signal.SIGKILL)
            assert count("detection_paths") < len(alone[0])
            message = run.communicate()[1].decode()
    assert everything("first") == alone
    assert run.returncode == 2 and "lost all its workers" in message
    abos(*arguments, code=3)
    assert everything(".abos") == alone


def test_an_address_without_a_cluster_is_refused_at_once(toy):
    picture = toys.save_scene(Path("a.png"), {})
    for address in f"{LOOPBACK}:{free_port()}", "local", "", f"{LOOPBACK}:port":
        assert "cannot join a cluster" in refused("index", picture, *toy, "--ray", address)
    assert not Path(".abos").exists()
