"""The ``graphwright`` command. Each subcommand is a module that imports the library when run."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from graphwright.cli.bench import bench
from graphwright.cli.convert import convert
from graphwright.cli.inspect import inspect
from graphwright.cli.ops import ops
from graphwright.cli.run import run
from graphwright.cli.terminal import DIFFERENT, FAILED, say
from graphwright.cli.verify import verify
from graphwright.errors import GraphwrightError, MismatchError


class _Commands(click.Group):
    """Turns every failure into one message, before click can give it an exit status of 1."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except MismatchError as error:
            say(str(error), err=True)
            ctx.exit(DIFFERENT)
        except (Exception, KeyboardInterrupt) as error:
            if os.environ.get("GRAPHWRIGHT_DEBUG"):
                raise
            if isinstance(error, BrokenPipeError):
                # The reader has had enough, as `head` does. Python flushes once more as it exits.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            else:
                say(f"error: {_explain(error)}", err=True)
            ctx.exit(FAILED)


def _explain(error: BaseException) -> str:
    match error:
        case GraphwrightError():
            return str(error)
        case KeyboardInterrupt():
            return "interrupted"
        case MemoryError():
            return f"out of memory. {error}".strip()
        case OSError(filename=filename, strerror=reason) if filename and reason:
            return f"{filename}: {reason}"
        case OSError():
            return str(error.strerror or error)
    return (
        f"graphwright failed unexpectedly: {type(error).__name__}: {error}\n"
        "Set GRAPHWRIGHT_DEBUG=1 to see where."
    )


@click.group(
    cls=_Commands,
    commands=[convert, run, verify, inspect, bench, ops],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="graphwright")
def graphwright() -> None:
    """Convert trained neural networks to readable source, and run them.

    Exit status: 0 done; 1 results differ; 2 bad input, an unsupported model or wrong usage.
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command line, and exit."""
    graphwright.main(arguments, prog_name="graphwright")
