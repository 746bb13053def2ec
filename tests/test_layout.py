"""The layout that docs/architecture.md describes."""

import ast
import re
from configparser import ConfigParser
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest

from abos.lazy import exports

ROOT = Path(__file__).parent.parent
STAGES = "export", "casework", "search", "index", "tracking", "model", "store", "media"
# Each may import those after it, and none before it.
LAYERS = [
    "abos_cli",
    "abos.case",
    "abos.evaluation",
    "abos.training",
    "abos.maintenance",
    *(f"abos.{stage}" for stage in STAGES),
    "abos.progress",
    "abos.text",
    "abos.lazy",
    "abos_models",
]
SQL = re.compile(r"\b(SELECT .*FROM|INSERT .*INTO|DELETE FROM|UPDATE \w+ SET|PRAGMA \w)", re.DOTALL)
SOURCES = {
    ".".join(path.relative_to(folder.parent).with_suffix("").parts): ast.parse(path.read_bytes())
    for folder in (ROOT / "abos_cli", ROOT / "abos", ROOT / "models/abos_models")
    for path in folder.rglob("*.py")
}


def within(name, package):
    return f"{name}.".startswith(f"{package}.")


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def importers_of(package):
    return {name for name, tree in SOURCES.items() if any(within(used, package) for used in imports(tree))}


def test_imports_run_one_way():
    for place, layer in enumerate(LAYERS[1:], 1):
        allowed = {name for name in SOURCES if any(within(name, above) for above in LAYERS[: place + 1])}
        assert importers_of(layer) <= allowed | {"abos.__init__"}, layer
    assert {name for name in SOURCES if not any(within(name, layer) for layer in LAYERS)} == {"abos.__init__"}
    assert all(within(name, "abos_cli") for name in importers_of("abos_cli"))
    assert not any(within(name, "abos_models") for name in importers_of("abos"))


def test_no_modules_import_each_other_in_a_circle():
    graph = {name: {used.rpartition(".")[0] for used in imports(tree)} for name, tree in SOURCES.items()}
    TopologicalSorter({name: used for name, used in graph.items() if within(name, "abos")}).prepare()


@pytest.mark.parametrize("package", [f"abos.{stage}" for stage in STAGES])
def test_a_stage_is_imported_only_through_its_package_which_exports_just_what_is_used(package):
    outside = (tree for name, tree in SOURCES.items() if not within(name, package))
    used = {name.removeprefix(f"{package}.") for tree in outside for name in imports(tree) if within(name, package)}
    module = import_module(package)
    assert used - {"audit"} == exports(package).keys()  # `audit` is used as a namespace
    assert all(hasattr(module, name) for name in exports(package))


def test_tracking_works_on_arrays_alone():
    assert not any(
        within(name, "abos.tracking") for x in ("model", "store", "media") for name in importers_of(f"abos.{x}")
    )


def test_only_the_store_speaks_sql():
    speakers = importers_of("sqlite3") | {
        name
        for name, tree in SOURCES.items()
        for node in ast.walk(tree)
        if (isinstance(node, ast.Constant) and SQL.search(str(node.value)))
        or (isinstance(node, ast.Attribute) and node.attr == "db")
    }
    assert {name.rpartition(".")[0] for name in speakers} == {"abos.store"}


def test_only_the_model_package_and_ray_workers_pick_runtimes():
    pickers = {name for name in importers_of("abos_models.runtimes") if not within(name, "abos_models")}
    assert pickers == {"abos.model.loader", "abos.model.store_model", "abos.index.ray"}


def test_every_package_is_installed():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    assert set(setup["options"]["packages"].split()) == {name.rpartition(".")[0] for name in SOURCES}
