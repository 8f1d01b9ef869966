"""``graphwright ops``."""

from __future__ import annotations

from typing import Any

import click

from graphwright.cli.options import TargetChoice, opset_option, reading_options
from graphwright.cli.terminal import FAILED, progress, say


@click.command(short_help="Say what each target takes, and what a model lacks.")
@click.argument("source", required=False)
@click.option("--to", type=TargetChoice("native"), help="Only this target or engine.")
@opset_option
@click.option("--freestanding", is_flag=True, help="With --to c: for microcontrollers.")
@reading_options
def ops(
    source: str | None,
    to: str | None,
    opset: int | None,
    freestanding: bool,
    data: tuple[str, ...],
    **options: Any,
) -> None:
    """List the operators that each target and engine takes, or try SOURCE on each.

    Exits with 2 if one of them cannot take SOURCE.
    """
    if source is None and (data or any(options.values())):
        raise click.UsageError("the options for reading a model need a SOURCE")
    if freestanding and to != "c":
        raise click.UsageError("--freestanding needs --to c")
    with progress():
        from graphwright.api import support
        from graphwright.runtime.data import read_data

        if source is None:
            report = support.of_targets(to, opset, freestanding)
        else:
            arrays = read_data(data).arrays
            report = support.of_model(source, to, opset, freestanding, data=arrays, **options)
    say(report.text)
    if report.lacking:
        raise click.exceptions.Exit(FAILED)
