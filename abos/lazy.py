"""Lazy re-exports, so that importing one name from a package does not load all of the package."""

import ast
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path


@cache
def exports(package: str) -> dict[str, str]:
    """The names that a package's `__init__.py` imports under `if TYPE_CHECKING:`, each with its module."""
    tree = ast.parse(Path(str(sys.modules[package].__file__)).read_bytes())
    imports = (node for block in tree.body if isinstance(block, ast.If) for node in block.body)
    return {name.name: str(node.module) for node in imports if isinstance(node, ast.ImportFrom) for name in node.names}


def lazy_exports(package: str) -> Callable[[str], object]:
    """A module `__getattr__` that imports each of the package's `exports` when it is first used."""

    def load(name: str) -> object:
        if name not in exports(package):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(exports(package)[name]), name)

    return load
