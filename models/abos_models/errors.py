"""The error that a user can act on."""

from importlib.util import find_spec

EXTRAS = {"torch": ("torch", "torchvision", "onnxscript"), "research": ("scipy", "h5py", "matplotlib")}


class AbosError(Exception):
    """Bad input or an unusable file. The message is one line that names the cause."""


def has_extra(name: str) -> bool:
    return all(map(find_spec, EXTRAS[name]))


def require_extra(name: str, purpose: str) -> None:
    if not has_extra(name):
        raise AbosError(f'{purpose} needs {EXTRAS[name][0]}; from the clone of abos, run: pip install ".[{name}]"')
