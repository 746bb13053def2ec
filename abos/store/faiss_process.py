"""Keeping FAISS and torch apart on macOS, where each brings an OpenMP runtime and a process with both aborts.

If torch is installed there, FAISS runs in a child process, since a program may import torch before or after a search.
`multiprocessing` cannot start that process: it would import the program's main module again, and torch with it.
"""

import atexit
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from threading import Lock
from typing import Any, TypeVar

from abos_models.errors import AbosError

Result = TypeVar("Result")

# The child finds its modules where this process does.
_START = "import sys; sys.path[:] = sys.argv[1:]; from abos.store.faiss_process import serve; serve()"
_one_call_at_a_time = Lock()


@cache
def may_clash() -> bool:
    return sys.platform == "darwin" and find_spec("torch") is not None


@cache
def _child() -> "subprocess.Popen[bytes]":
    """It has a session of its own, so that Ctrl-C reaches this process alone."""
    command = [sys.executable, "-I", "-c", _START, *sys.path]
    atexit.register(_stop)
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)


def _stop() -> None:
    with suppress(BrokenPipeError), _child() as child:
        child.kill()
    _child.cache_clear()
    atexit.unregister(_stop)


def start_faiss() -> None:
    """Begin to load FAISS, which can go on while a network embeds the query."""
    if may_clash():
        with _one_call_at_a_time:
            _child()
    elif "faiss" not in sys.modules:
        ThreadPoolExecutor(1).submit(import_module, "faiss")  # an error recurs on first use


def with_faiss(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function that imports FAISS."""
    if not may_clash():
        return function(*arguments)
    with _one_call_at_a_time:
        child = _child()
        assert child.stdin and child.stdout
        try:
            pickle.dump((function, arguments), child.stdin)
            child.stdin.flush()
            return pickle.load(child.stdout)
        except BaseException as error:  # an answer that is half read would be taken for the next one
            _stop()
            if isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise AbosError("the process that runs FAISS has stopped; try again") from error
            raise


def serve() -> None:
    """Answer calls until the parent has gone."""
    import_module("faiss")
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(function(*arguments), sys.stdout.buffer)
            sys.stdout.buffer.flush()
