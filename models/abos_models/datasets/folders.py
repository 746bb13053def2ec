"""Finding a data set's folder, and reading its MATLAB files, with errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from abos_models.errors import AbosError, require_extra


def locate(root: Path, *markers: str) -> Path:
    """Find the folder that holds one of `markers`: `root`, or a folder up to two levels below it."""
    if not root.is_dir():
        raise AbosError(f"{root} is not a folder")
    for depth in "", "*/", "*/*/":
        found = {path.parents[marker.count("/")] for marker in markers for path in root.glob(depth + marker)}
        found = {folder for folder in found if "__MACOSX" not in folder.relative_to(root).parts}
        if len(found) > 1:
            raise AbosError(f"{root} holds several sets ({', '.join(map(str, sorted(found)))}); name one as the --root")
        if found:
            return found.pop()
    raise AbosError(f"{root / markers[0]} is missing")


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Turn any error from parsing a binary file into one that names the file. Damage raises almost any type."""
    if not path.is_file():
        raise AbosError(f"{path} is missing")
    try:
        yield
    except (AbosError, MemoryError):
        raise
    except Exception as error:
        raise AbosError(f"{path} is malformed ({type(error).__name__}: {error})") from error


@contextmanager
def matlab(path: Path, *names: str, as_lists: bool = False) -> Iterator[Any]:
    """Yield the first of the named variables that the file has. `as_lists` avoids the dependency on SciPy."""
    if as_lists:
        from mat4py import loadmat
    else:
        require_extra("research", "this data set")
        from scipy.io import loadmat

    with parsing(path), path.open("rb") as file:
        variables = loadmat(file)
        if (name := next((name for name in names if name in variables), None)) is None:
            raise AbosError(f"{path} is malformed: it has no variable {' or '.join(names)}")
        yield variables[name]
