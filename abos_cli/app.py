"""The Typer app, and the one place where errors become exit codes."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from abos_cli import __version__
from abos_cli.commands import evaluate, export, forget, index, listing, log, search, status, train, upgrade, verify
from abos_cli.commands.options import Exit
from abos_cli.output.terminal import say
from abos_models.errors import AbosError

INTERRUPTED = 130

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command("index")(index.index)
app.command("search")(search.search)
app.command("list")(listing.list_detections)
app.command("status")(status.status)
app.command("export")(export.export)
app.command("verify")(verify.verify)
app.command("log")(log.log)
app.command("forget")(forget.forget)
app.command("upgrade")(upgrade.upgrade)
app.command("train")(train.train)
app.command("eval")(evaluate.evaluate)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"abos {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Find where a person appears in pictures and footage. Results are candidates for you to review."""


def run(arguments: list[str]) -> int:
    """Returns the exit code."""
    command = typer.main.get_command(app)
    try:
        with command.make_context("abos", list(arguments)) as context:
            code = command.invoke(context)
        sys.stdout.flush()
        return int(code)
    except typer.Exit as finished:
        return finished.exit_code
    except typer.TyperException as error:
        say(f"abos: {error.format_message()}")
    except (KeyboardInterrupt, typer.Abort):
        say("abos: interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return Exit.DONE
    except AbosError as error:
        say(f"abos: {error}")
    except OSError as error:
        say(f"abos: {error.filename}: {error.strerror}" if error.filename else f"abos: {error.strerror or error}")
    except MemoryError:
        say("abos: out of memory")
    return Exit.CANNOT_RUN


def main() -> None:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:] or ["--help"])
    gc.freeze()  # or Python spends a tenth of a search on collecting garbage as it exits
    sys.exit(code)
