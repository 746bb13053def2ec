"""The layout that docs/architecture.md describes."""

import ast
import re
from configparser import ConfigParser
from pathlib import Path

ROOT = Path(__file__).parent.parent
# Each may import those after it, and none before it.
LAYERS = [
    "abos_cli",
    "abos.case",
    "abos.index_run",
    "abos.searching",
    "abos.viewing",
    "abos.evaluating",
    "abos.training",
    "abos.upgrading",
    "abos.repairing",
    "abos.handover",
    "abos.search",
    "abos.indexing",
    "abos.binding",
    "abos.model",
    "abos.store",
    "abos.media",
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
        assert importers_of(layer) <= allowed | {"abos.__init__", "abos.text"}, layer
    assert all(within(name, "abos_cli") for name in importers_of("abos_cli"))
    assert not any(within(name, "abos_models") for name in importers_of("abos"))


def test_only_the_store_speaks_sql():
    speakers = importers_of("sqlite3") | {
        name
        for name, tree in SOURCES.items()
        for node in ast.walk(tree)
        if (isinstance(node, ast.Constant) and SQL.search(str(node.value)))
        or (isinstance(node, ast.Attribute) and node.attr == "db")
    }
    assert {name.rpartition(".")[0] for name in speakers} == {"abos.store"}


def test_only_the_doors_to_a_model_pick_runtimes():
    pickers = {name for name in importers_of("abos_models.runtimes") if not within(name, "abos_models")}
    assert pickers == {"abos.model", "abos.binding", "abos.indexing.cluster"}


def test_every_package_is_installed():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    assert set(setup["options"]["packages"].split()) == {name.rpartition(".")[0] for name in SOURCES}
