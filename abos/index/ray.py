"""Indexing on a Ray cluster. Workers read stills and spans by path, or else are sent frames."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any
from urllib.parse import urlsplit

from abos import __version__
from abos.index.processing import Job, Processed, process, process_keyframes
from abos.index.workers import Workers
from abos.media import Keyframe, KeyframeDecoder, SpanMismatchError, UnreadableError, VideoSpan
from abos.model import PortableModel, on_cuda
from abos.store import Chunk
from abos_models.encoder import Encoder, Runtime
from abos_models.errors import AbosError
from abos_models.pictures import Floats, Pixels
from abos_models.runtimes.on_onnx import OnnxRuntime
from abos_models.settings import ModelInfo

PER_GPU = 4  # processes that share one, since each spends most of its time decoding
RETRIES = 5  # of a task whose process or machine died
CONNECT_TIMEOUT = 5  # seconds, for the cluster to answer

_loaded: dict[tuple[str, bool], Runtime] = {}  # a worker process's model, kept from one task to the next


@dataclass(frozen=True)
class _Model:
    version: str
    key: str
    info: ModelInfo
    graphs: Any  # Ray's references to their bytes
    checkpoint: Any


def _first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0]


def _runtime(model: _Model, gpu: bool) -> Runtime:
    import ray

    if model.version != __version__:
        raise AbosError(f"a worker has abos {__version__}, and this machine has {model.version}")
    if (model.key, gpu) not in _loaded:
        _loaded.clear()
        _loaded[model.key, gpu] = (
            on_cuda(ray.get(model.checkpoint)) if gpu else OnnxRuntime(model.info, ray.get(model.graphs).get, 1)
        )
    return _loaded[model.key, gpu]


def _work(model: _Model, gpu: bool, action: str, *arguments: Any) -> Any:
    """One task on a worker. A problem with the file is returned, since raising would look like a cluster failure."""
    runtime = _runtime(model, gpu)
    if action == "keyframes":
        return process_keyframes(arguments[0], arguments[1], arguments[2], Encoder(runtime))
    if action != "examine":
        return getattr(runtime, action)(*arguments)
    try:
        return process(arguments[0], arguments[1], Encoder(runtime))
    except (OSError, MemoryError, UnreadableError, SpanMismatchError) as error:
        return error


@dataclass
class _RemoteRuntime:
    info: ModelInfo
    ask: Callable[..., Any]

    def scene(self, picture: Pixels) -> list[Floats]:
        return self.ask("scene", picture)

    def bodies(self, colours: Floats, p1: Floats, boxes: Floats) -> Floats:
        return self.ask("bodies", colours, p1, boxes)

    def crops(self, crops: Pixels, quick: bool = False) -> Floats:
        return self.ask("crops", crops, quick)


class Cluster(Workers):
    def __init__(self, model: PortableModel, device: str) -> None:
        import ray

        checkpoint, resources = model.checkpoint, ray.cluster_resources()
        gpus = PER_GPU * int(resources.get("GPU", 0)) if checkpoint and device != "cpu" else 0
        cpus = 0 if device == "cuda" else max(0, int(resources.get("CPU", 0)) - gpus)
        if not gpus + cpus:
            raise AbosError(f"the Ray cluster has no {'GPU' if device == 'cuda' else 'CPU'} to work on")
        super().__init__(lambda: _RemoteRuntime(model.info, self._ask), gpus + cpus)
        self.fewest_spans, self.resources = 2, resources  # as they were last seen
        weights = checkpoint and gpus and ray.put(checkpoint.read_bytes())
        self.model = _Model(__version__, model.key, model.info, ray.put(model.graphs), weights)
        self.task = ray.remote(max_retries=RETRIES, max_calls=0)(_work)
        self.free: SimpleQueue[bool] = SimpleQueue()  # free task slots; True for one on a GPU
        for place in range(gpus + cpus):
            self.free.put(place < gpus)

    def examine(self, job: Job, span: VideoSpan | None) -> Processed:
        done = self._ask("examine", job, span)
        if isinstance(done, OSError):  # the worker cannot read the file, so it is decoded here
            return super().examine(job, span)
        if isinstance(done, Exception):
            raise done
        return done

    def examine_keyframes(self, job: Job, decoder: KeyframeDecoder, keyframes: list[Keyframe]) -> list[Chunk]:
        return self._ask("keyframes", job, decoder, keyframes)

    def _ask(self, *arguments: object) -> Any:
        import ray

        gpu = self.free.get()
        try:
            while True:
                task = self.task.options(num_gpus=gpu / PER_GPU).remote(self.model, gpu, *arguments)
                if self._finishes(task, "GPU" if gpu else "CPU"):
                    return ray.get(task)
                gpu = gpu and bool(self.resources.get("GPU"))
                if not (gpu or self.resources.get("CPU")):
                    raise AbosError("the Ray cluster has lost all its workers; run this again to go on")
        except ray.exceptions.RayError as error:
            raise AbosError(f"the Ray cluster failed: {_first_line(getattr(error, 'cause', error))}") from error
        finally:
            self.free.put(gpu)

    def _finishes(self, task: Any, resource: str) -> bool:
        """Wait for a task. False if the cluster loses a machine meanwhile, which may have been running it.

        Ray itself would wait some minutes for a machine that fell silent, and for ever once none is left.
        """
        import ray

        most = self.resources.get(resource, 0)
        while not ray.wait([task], timeout=1)[0]:
            if self.stop.is_set():
                raise CancelledError
            self.resources = ray.cluster_resources()
            if not (now := self.resources.get(resource, 0)) or now < most:
                ray.cancel(task)
                return False
            most = now
        return True


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """`ray.init` installs a handler of its own, which exits with 15. The program's is put back."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Connect to a running cluster. It never starts one."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError as error:
        raise AbosError('--ray needs Ray; from the clone of abos, run: pip install ".[ray]"') from error
    try:
        if address != "auto":  # Ray would keep trying for minutes
            parts = urlsplit(f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("give HOST:PORT, as `ray start --head` prints it, or auto")
            socket.create_connection((parts.hostname, parts.port), CONNECT_TIMEOUT).close()
        with _keeping_sigterm():
            ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise AbosError(f"--ray {address}: cannot join a cluster there: {_first_line(error)}") from error
    try:
        yield
    finally:
        ray.shutdown()
