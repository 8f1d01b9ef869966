"""``graphwright verify``."""

from __future__ import annotations

from typing import Any

import click

from graphwright.cli.options import cross_options, reading_options
from graphwright.cli.terminal import progress, say


@click.command(short_help="Run two models on the same inputs, and compare their results.")
@click.argument("a")
@click.argument("b")
@click.option("--rtol", type=float, metavar="R", help="Demand numpy.allclose(B, A) with this rtol.")
@click.option("--atol", type=float, metavar="T", help="Demand numpy.allclose(B, A) with this atol.")
@cross_options
@reading_options
def verify(a: str, b: str, data: tuple[str, ...], **options: Any) -> None:
    """Compare A and B, each a source or an emitted folder, and each in its own framework.

    If they differ, it names the first layer that does and exits with 1. If nothing could be
    proved, it exits with 2.
    """
    with progress() as show:
        from graphwright.api import verifying
        from graphwright.runtime.data import read_data

        arrays = read_data(data).arrays if data else None
        verdict = verifying.verify(a, b, data=arrays, progress=show, **options)
    say(str(verdict))
