"""The argument and options that every command with a SOURCE shares."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

from graphwright.emitters import TARGETS
from graphwright.quantization import MODES

F = TypeVar("F", bound=Callable[..., Any])


class TargetChoice(click.Choice):
    """A row of the table of targets as it stands, or one of ``others``."""

    def __init__(self, *others: str) -> None:
        self._others, self.case_sensitive = others, True

    @property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*TARGETS, *self._others)


def _shapes(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    shapes = {}
    for text in texts:
        name, _, shape = text.rpartition("=")
        if name in shapes:
            twice = f"{name!r} is given twice" if name else "two shapes need names: NAME=DIMS"
            raise click.BadParameter(twice)
        shapes[name] = shape
    return shapes


def _pairs(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, _, value = text.partition("=")
        if not (name and value):
            raise click.BadParameter(f"write {option.metavar}, not {text!r}")
        if name in pairs:
            raise click.BadParameter(f"{name!r} is given twice")
        pairs[name] = value
    return pairs


def _values(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    return {name: _value(name, text) for name, text in _pairs(ctx, option, texts).items()}


def _value(name: str, text: str) -> Any:
    """A number, a bool, a list of those, or the array in a file. Anything else is a text."""
    if text.lower().endswith(".npy"):
        from graphwright.runtime.data import read_data

        return read_data([f"{name}={text}"]).arrays[name]
    for parse in (int, float, lambda text: json.loads(text.lower())):
        try:
            return text if (value := parse(text)) is None or isinstance(value, str) else value
        except (ValueError, RecursionError):
            continue
    return text


def _plug_in(ctx: click.Context, option: click.Parameter, files: tuple[str, ...]) -> None:
    if files and not ctx.resilient_parsing:
        from graphwright.frontends.common.plugins import plugged_in

        ctx.with_resource(plugged_in(files))


_READING_OPTIONS = (
    click.option(
        "--data",
        multiple=True,
        metavar="FILE.npz|NAME=FILE.npy",
        help="Inputs by name, and the example for tracing. Without it, they are drawn. Repeatable.",
    ),
    click.option(
        "--shape",
        "shapes",
        multiple=True,
        callback=_shapes,
        metavar="[NAME=]DIMS[:DTYPE]",
        help="Fix or name an input's sizes: x=batch,3,224,224 or x=1x3x224x224. Repeatable.",
    ),
    click.option(
        "--input",
        "inputs",
        multiple=True,
        metavar="NAME",
        help="Cut the graph so that it starts at this value, or this module's result. Repeatable.",
    ),
    click.option(
        "--output",
        "outputs",
        multiple=True,
        metavar="NAME",
        help="Cut the graph so that it ends at this value, or this module's result. Repeatable.",
    ),
    click.option(
        "--fix",
        multiple=True,
        callback=_values,
        metavar="NAME=VALUE",
        help="Turn an input into a constant: sr=16000, training=false or x=FILE.npy. Repeatable.",
    ),
    click.option(
        "--state",
        multiple=True,
        callback=_pairs,
        metavar="OUTPUT=INPUT",
        help="This output is the next call's input, which starts as zeros. Repeatable.",
    ),
    click.option(
        "--weights",
        metavar="FILE",
        help="For net.py:Name: safetensors, or a saved state dict. "
        "For a .prototxt or a .cfg: its .caffemodel or .weights.",
    ),
    click.option(
        "--tracer",
        type=click.Choice(["torch", "own"]),
        help="For net.py:Name. Default: whichever can read the module.",
    ),
    click.option(
        "--task",
        metavar="NAME",
        help="For a transformers or timm model: optimum's name for it. Default: from the config.",
    ),
    click.option(
        "--dtype",
        type=click.Choice(["float32", "float16", "bfloat16"]),
        help="For a transformers or timm model: what it computes in. Default: float32.",
    ),
    click.option(
        "--signature",
        metavar="NAME",
        help="For a TFLite file or a SavedModel. Default: the only one, or serving_default.",
    ),
    click.option(
        "--plugin",
        multiple=True,
        callback=_plug_in,
        expose_value=False,
        metavar="FILE.py",
        help="Run this file, which defines custom operators. Repeatable.",
    ),
)

opset_option = click.option("--opset", type=int, metavar="N", help="The opset of an ONNX output.")

quantize_option = click.option(
    "--quantize",
    type=click.Choice(MODES),
    help="int8 calibrates weights and activations on --data. The other two need no data.",
)

threads_option = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="Default: one for each core."
)

force_option = click.option(
    "--force", is_flag=True, help="Overwrite files that were edited, or are not graphwright's."
)


def cross_options(command: F) -> F:
    """Add the options that verify a folder of C on another machine."""
    compiler = click.option(
        "--compiler", metavar="COMMAND", help="For C: verify a build by this, in place of CC."
    )
    emulator = click.option(
        "--emulator", metavar="COMMAND", help="For C: run that build under this, as qemu-aarch64."
    )
    return compiler(emulator(command))


def reading_options(command: F) -> F:
    """Add ``data`` and the keywords of ``graphwright.load``. Plug-ins last for the command."""
    for option in reversed(_READING_OPTIONS):
        command = option(command)
    return command


def source_options(command: F) -> F:
    """Add SOURCE, and the options for reading it."""
    return click.argument("source")(reading_options(command))
