"""``graphwright run``."""

from __future__ import annotations

from typing import Any

import click

from graphwright.cli.options import ENGINES, force_option, source_options, threads_option
from graphwright.cli.terminal import progress, say


@click.command(short_help="Run a model on graphwright's runtime.")
@click.option("-o", "dest", metavar="OUT.npz", help="Write the outputs, not a summary of them.")
@click.option(
    "--engine",
    type=click.Choice([*ENGINES, "torch"]),
    help="Default: native where there is a C compiler, else numpy.",
)
@threads_option
@click.option("--device", metavar="D", help="For the torch engine, such as cuda. Default: cpu.")
@source_options
@force_option
def run(source: str, dest: str | None, **options: Any) -> None:
    """Run SOURCE on the given data, or on drawn inputs."""
    with progress() as show:
        from graphwright.api import execution

        result = execution.run(source, dest, progress=show, **options)
    for note in result.notes:
        say(note, err=True)
    say("\n".join(result.summary()) if dest is None else f"wrote {dest}")
