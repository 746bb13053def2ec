"""The docs keep up with the command line."""

import re
import shutil
from pathlib import Path

import typer

from abos_cli.app import app

ROOT = Path(__file__).parent.parent


def commands_of(group, prefix="abos"):
    for name, command in group.commands.items():
        yield f"{prefix} {name}", command
        if hasattr(command, "commands"):
            yield from commands_of(command, f"{prefix} {name}")


def test_the_options_page_has_every_option():
    page = (ROOT / "docs/options.md").read_text()
    sections = dict(re.findall(r"## `(abos [\w ]+)`\n(.*?)(?=\n##|\Z)", page, re.DOTALL))
    commands = dict(commands_of(typer.main.get_command(app)))
    assert sections.keys() == commands.keys()
    for name, command in commands.items():
        options = {flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")}
        assert set(re.findall(r"^\* `(-[\w-]+)", sections[name], re.MULTILINE)) == options | {"--help"}


def test_links_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_recipes_for_research_run():
    section = (ROOT / "docs/library.md").read_text().split("## Recipes for research")[1].split("\n## ")[0]
    blocks = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    assert len(blocks) == 5 and all("assert" in block for block in blocks)
    shutil.copytree(ROOT / "examples", "examples")
    exec("".join(blocks), {})
