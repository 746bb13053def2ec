"""The Typer app, and the one place where errors become exit codes."""

import gc
import io
import logging
import os
import sys
import warnings
from typing import Annotated

import typer

from abos import __version__
from abos.text import notes
from abos_cli.commands import casework, evaluate, handover, index, records, search, train, upgrade
from abos_cli.commands.options import Exit
from abos_cli.output.terminal import say
from abos_models.errors import AbosError

INTERRUPTED = 130

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command("index")(index.index)
app.command("search")(search.search)
app.command("list")(records.list_detections)
app.command("mark")(casework.mark)
app.command("route")(casework.route)
app.command("review")(casework.review)
app.command("status")(records.status)
app.command("export")(handover.export)
app.command("verify")(handover.verify)
app.command("log")(records.log)
app.command("forget")(handover.forget)
app.command("upgrade")(upgrade.upgrade)
app.command("repair")(upgrade.repair)
app.command("train")(train.train)
app.command("eval")(evaluate.evaluate)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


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
    notes.handlers, notes.propagate = [_Notes()], False
    notes.setLevel(logging.INFO)
    warnings.filterwarnings("ignore", module="PIL")  # what is wrong with a file is in its state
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


def run_process() -> int:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:] or ["--help"])
    gc.freeze()  # or Python spends a tenth of a search on collecting garbage as it exits
    return code
