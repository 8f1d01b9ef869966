"""``graphwright convert``."""

from __future__ import annotations

from typing import Any

import click

from graphwright.cli.options import (
    TargetChoice,
    cross_options,
    force_option,
    opset_option,
    quantize_option,
    source_options,
)
from graphwright.cli.terminal import progress, say, terminating_cleanly


@click.command(short_help="Convert a model, and verify the result by running it.")
@click.option("-o", "dest", required=True, metavar="DEST", help="The folder or file to write.")
@click.option(
    "--to",
    type=TargetChoice(),
    help="Default: onnx for DEST.onnx, tflite for DEST.tflite, ir for DEST.gw, else pytorch.",
)
@opset_option
@click.option("--flat", is_flag=True, help="Write one class, with no hierarchy.")
@click.option("--half", is_flag=True, help="Store weights as float16, and compute in float32.")
@click.option(
    "--name", help="For C: what the files and the identifiers start with. Default: model."
)
@click.option("--freestanding", is_flag=True, help="For C: no heap and no operating system.")
@quantize_option
@click.option("--channels-last", is_flag=True, help="Make image inputs and outputs NHWC.")
@source_options
@click.option("--no-verify", is_flag=True, help="Do not run the result.")
@cross_options
@force_option
def convert(source: str, dest: str, data: tuple[str, ...], no_verify: bool, **options: Any) -> None:
    """Convert SOURCE, then run what was written beside it and compare their results.

    A mismatch exits with 1 and leaves DEST as it was.
    """
    with terminating_cleanly(), progress() as show:
        from graphwright.api import conversion
        from graphwright.runtime.data import read_data

        arrays = read_data(data).arrays if data else None
        verdict = conversion.convert(
            source, dest, data=arrays, verify=not no_verify, progress=show, bar=show.bar, **options
        )
    say(f"wrote {dest}\n{verdict}")
