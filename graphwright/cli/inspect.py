"""``graphwright inspect``."""

from __future__ import annotations

import shutil
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from graphwright.cli.options import force_option, source_options
from graphwright.cli.terminal import progress, say


@click.command(short_help="Show a model's modules, sizes and costs, or draw its graph.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
@click.option("--html", metavar="FILE", help="Also write one offline page with the graph drawn.")
@click.option(
    "--depth",
    type=click.IntRange(1),
    metavar="N",
    help="List every module down to N levels. Default: what fits a screen or two.",
)
@source_options
@force_option
def inspect(source: str, html: str | None, **options: Any) -> None:
    """Show the inputs and outputs of SOURCE, and each module's output shape, parameters,
    multiply-adds and activation memory.

    Sizes that vary come from --shape or --data, else typical ones are used and stated.
    """
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    # A source or a plug-in may print as it runs, which must not end up in the JSON.
    with progress() as show, redirect_stdout(sys.stderr):
        from graphwright.api import inspecting

        result = inspecting.inspect(source, html=html, width=width, progress=show, **options)
    for note in result.notes:
        say(note, err=True)
    say(result.text)
    if html is not None:
        say(f"wrote {html}", err=True)
