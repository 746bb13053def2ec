"""Whether a Ray cluster makes the same store as one process, across a network and with a worker killed midway.

usage: python benchmarks/cluster.py PATH... [OPTIONS OF abos index]       (as root, on Linux, with iproute2)

The head and two workers each get a network namespace, joined by a bridge that leads nowhere else. A worker is killed as
a machine dies: its link goes down first, so that nothing tells the others.
"""

import os
import secrets
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from timing import ABOS, heading, output, row

HEAD, WORKERS, PORT = 1, (2, 3), 6379  # hosts go by the last number of their address
BUSY = 2.0  # seconds of CPU that the doomed worker has spent when it is killed. Starting takes about one
# The command `ray start` cannot be kept from looking up its route to a public DNS server.
NODE = f"""import sys
from ray._private.node import Node
from ray._private.parameter import RayParams
own, head = sys.argv[1:]
role = dict(gcs_server_port={PORT}, num_cpus=0) if own == head else dict(gcs_address=head + ":{PORT}", num_cpus=1)
small = dict(num_gpus=0, object_store_memory=200_000_000, include_dashboard=False)
Node(RayParams(node_ip_address=own, **role, **small), head=own == head, shutdown_at_exit=False, spawn_reaper=False)"""
WAIT_FOR_WORKERS = """import ray, sys, time
ray.init(sys.argv[1], logging_level=50)
while ray.cluster_resources().get("CPU") != 2: time.sleep(0.5)"""


def address(host: int) -> str:
    return f"10.77.0.{host}"


def namespace(host: int) -> str:
    return f"abos-{os.getpid()}-{host}"


def ip(command: str) -> str:
    return subprocess.run(["ip", *command.split()], check=True, capture_output=True, text=True).stdout


def kill_all_on(host: int) -> None:
    for process in ip(f"netns pids {namespace(host)}").split():
        with suppress(ProcessLookupError):
            os.kill(int(process), signal.SIGKILL)


def _seconds_in_tasks(host: int) -> float:
    """The CPU time of a host's Ray process that is running a task now."""
    for process in ip(f"netns pids {namespace(host)}").split():
        with suppress(OSError):
            if b"ray::_work" in Path(f"/proc/{process}/cmdline").read_bytes():
                return int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11]) / 100
    return 0


@contextmanager
def network() -> Iterator[None]:
    with ExitStack() as stack:
        for host in HEAD, *WORKERS:
            ip(f"netns add {namespace(host)}")
            stack.callback(ip, f"netns delete {namespace(host)}")
            stack.callback(kill_all_on, host)
            ip(f"-n {namespace(host)} link set lo up")
        ip(f"-n {namespace(HEAD)} link add eth0 type bridge")
        for host in WORKERS:
            ip(f"-n {namespace(HEAD)} link add to{host} type veth peer name eth0 netns {namespace(host)}")
            ip(f"-n {namespace(HEAD)} link set to{host} master eth0 up")
        for host in HEAD, *WORKERS:
            ip(f"-n {namespace(host)} address add {address(host)}/24 dev eth0")
            ip(f"-n {namespace(host)} link set eth0 up")
        yield


class Cluster:
    def __init__(self, folder: Path) -> None:
        # Without this file, Ray's head asks cloud metadata services where it is, even with usage statistics off.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.env = os.environ | {"HOME": str(folder), "RAY_TMPDIR": str(folder), "RAY_USAGE_STATS_ENABLED": "0"}
        self.env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self.env |= {"RAY_health_check_period_ms": "1000", "RAY_health_check_timeout_ms": "4000"}
        self.env |= {"RAY_worker_niceness": "0"}  # or they starve on a busy machine
        self.env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # so that no process works out an address for itself
        for host in HEAD, *WORKERS:
            self._start(host)
        self.on(HEAD, sys.executable, "-c", WAIT_FOR_WORKERS, f"{address(HEAD)}:{PORT}").wait(300)

    def on(self, host: int, *command: object) -> subprocess.Popen[bytes]:
        inside = ["ip", "netns", "exec", namespace(host), *map(str, command)]
        return subprocess.Popen(inside, env=self.env, stdout=subprocess.DEVNULL)

    def _start(self, host: int) -> None:
        if self.on(host, sys.executable, "-c", NODE, address(host), address(HEAD)).wait():
            sys.exit(f"Ray did not start on {address(host)}")

    def received(self, host: int) -> int:
        return int(ip(f"netns exec {namespace(host)} cat /sys/class/net/eth0/statistics/rx_bytes"))

    def index(self, arguments: list[object], doomed: int | None) -> str:
        """Returns what the workers received."""
        before = {host: self.received(host) for host in WORKERS}
        with self.on(HEAD, *ABOS, "index", *arguments, f"--ray={address(HEAD)}:{PORT}") as run:
            while doomed and _seconds_in_tasks(doomed) < BUSY:
                if run.poll() is not None:
                    sys.exit("the run ended before the worker could be killed; give more footage")
                time.sleep(0.1)
            if doomed:
                ip(f"-n {namespace(doomed)} link set eth0 down")
                kill_all_on(doomed)
        if run.returncode:
            sys.exit(f"abos index ended with {run.returncode}")
        return " and ".join(f"{(self.received(host) - before[host]) / 1e6:.0f}" for host in WORKERS) + " MB"


def contents_of(store: Path) -> dict[str, list[object]]:
    """Every table but the log, which has the time and the cluster's address."""
    with closing(sqlite3.connect(store / "abos.sqlite")) as db:
        names = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'") if name != "log"]
        return {name: sorted(db.execute(f"SELECT * FROM {name}"), key=repr) for name in names}


def print_table(arguments: list[str]) -> None:
    heading("on the cluster", "the workers received", "detections, sightings", "against one process")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name, network():
        output(*ABOS, "index", *arguments, "--store", alone := Path(name, "alone"))
        cluster, wanted = Cluster(Path(name)), contents_of(alone)
        for what, doomed in ("Two workers", None), ("One of them killed", WORKERS[0]):
            received = cluster.index([*arguments, "--store", store := Path(name, what)], doomed)
            tables = contents_of(store)
            differing = ", ".join(table for table in wanted if tables[table] != wanted[table])
            verdict = f"DIFFERS in {differing}" if differing else "the same in every table"
            row(what, received, f"{len(tables['detections'])}, {len(tables['sightings'])}", verdict)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the namespaces are removed
    print_table(sys.argv[1:])
