"""The Typer app, and the one place where errors become exit codes."""

import gc
import io
import logging
import os
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from abos import __version__
from abos.text import notes
from abos_cli.commands import casework, correct, evaluate, handover, index, records, search, train, upgrade
from abos_cli.commands.options import Exit
from abos_cli.output.terminal import say
from abos_models.errors import AbosError

INTERRUPTED = 130
# The commands that multiply large matrices. In others, NumPy's idle threads would only spin on cores that are needed.
WITH_BLAS_THREADS = "train", "eval", "list"


class _Command(TyperCommand):
    def get_short_help_str(self, limit: int = 45) -> str:
        """Its whole first sentence, which Click would cut off at the end of the line."""
        return super().get_short_help_str(sys.maxsize)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse an option that takes one value and is given two, of which Click would drop the first."""
        for option, count in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise AbosError(f"{option.opts[0]} is given {count} times, and takes one value")
        return super().parse_args(ctx, args)


def _group(commands: dict[str, Callable[..., Exit]], about: str | None = None) -> typer.Typer:
    group = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, help=about)
    for name, function in commands.items():
        group.command(name, cls=_Command)(function)
    return group


app = _group(
    {
        "index": index.index,
        "search": search.search,
        "list": records.list_detections,
        "show": records.show,
        "mark": casework.mark,
        "route": casework.route,
        "review": casework.review,
        "status": records.status,
        "export": handover.export,
        "verify": handover.verify,
        "log": records.log,
        "forget": handover.forget,
        "upgrade": upgrade.upgrade,
        "repair": upgrade.repair,
        "train": train.train,
        "eval": evaluate.evaluate,
    }
)
_CORRECTIONS = correct.split, correct.join, correct.add, correct.clock, correct.undo
_ABOUT_CORRECT = "Split or join sightings, add someone, or set a clock. Each is logged, and disclosed with its result."
app.add_typer(_group({function.__name__: function for function in _CORRECTIONS}, _ABOUT_CORRECT), name="correct")


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def _show_version(asked: bool) -> None:
    if asked:
        print(f"abos {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Find where a person appears in pictures and footage. Results are candidates for you to review."""
    if context.invoked_subcommand not in WITH_BLAS_THREADS:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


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
