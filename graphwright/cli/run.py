"""``graphwright run``."""

from __future__ import annotations

from contextlib import nullcontext
from functools import partial
from typing import Any

import click

from graphwright.cli.options import force_option, quantize_option, source_options, threads_option
from graphwright.cli.terminal import Steps, progress, say
from graphwright.runtime.engines import ENGINES


def _bytes(ctx: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    from graphwright.runtime.batching.memory import parse_size

    return parse_size(text)


@click.command(short_help="Run a model on graphwright's runtime.")
@click.option("-o", "dest", metavar="OUT.npz", help="Write the outputs, not a summary of them.")
@click.option(
    "--engine",
    type=click.Choice(ENGINES),
    help="Default: native where there is a C compiler, else numpy.",
)
@threads_option
@click.option("--device", metavar="D", help="For the torch engine, such as cuda. Default: cpu.")
@click.option(
    "--batch-size", type=click.IntRange(1), metavar="N", help="Run this many rows at a time."
)
@click.option(
    "--memory",
    callback=_bytes,
    metavar="SIZE",
    help="Run as many rows at a time as fit in this, such as 2GB, beside the model itself.",
)
@click.option("--trace", is_flag=True, help="Print each layer's range, and mark the first NaN.")
@quantize_option
@source_options
@force_option
def run(source: str, dest: str | None, trace: bool, **options: Any) -> None:
    """Run SOURCE on the given data, or on drawn inputs."""
    if options["batch_size"] is not None and options["memory"] is not None:
        raise click.UsageError("give --batch-size or --memory, not both")
    if trace and (options["batch_size"], options["memory"]) != (None, None):
        raise click.UsageError("--trace follows one run, so it takes no --batch-size or --memory")
    options["trace"] = say if trace else None
    with nullcontext(Steps()) if trace else progress() as show:
        from graphwright.api import running

        result = running.run(
            source,
            dest,
            progress=show,
            advance=show.rows,
            bar=show.bar,
            tell=partial(say, err=True),
            **options,
        )
    for note in result.notes:
        say(note, err=True)
    say(result.text if dest is None else f"wrote {dest}")
