"""Shapes as users type them: ``batch,3,224,224``, ``1x3x224x224`` or ``batch,seq:int64``."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from graphwright.errors import InputError
from graphwright.ir.dims import symbol
from graphwright.ir.names import size_name
from graphwright.ir.types import FLOAT32, DType, TensorType, dtype_named, is_float, is_integer

_MOST_DIGITS = 18
_UNKNOWN = ("?", "-1", "None")
# An x separates only beside a size or between spaces, so that "max_length" stays one name.
_TIMES = re.compile(r"\u00d7|\s[xX]\s|(?<=[\d?])\s*[xX]|(?<=.)[xX](?=\s*(?:[\d?]|-1))")

SOLE_INPUT = ""
"""The name under which a shape is given for a model's only input."""


@dataclass(frozen=True)
class ShapeSpec:
    """Sizes and names of sizes, with None for one that varies under any name; perhaps a dtype."""

    dims: tuple[int | str | None, ...]
    dtype: DType | None = None

    def named(self, value: str) -> tuple[int | str, ...]:
        """The sizes, with a name made up after the input ``value`` for each that lacks one."""
        taken = {size for size in self.dims if isinstance(size, str)}
        return tuple(
            size_name(value, i, taken) if n is None else n for i, n in enumerate(self.dims)
        )

    def tensor_type(self, value: str) -> TensorType:
        """The type of the input ``value``, which is float32 unless a dtype is given."""
        sizes = (symbol(n) if isinstance(n, str) else n for n in self.named(value))
        return TensorType(FLOAT32 if self.dtype is None else self.dtype, tuple(sizes))


def by_input(shapes: Mapping[str, ShapeSpec], inputs: Sequence[str]) -> dict[str, ShapeSpec]:
    """``shapes``, in which one that names no input has gone to the only one of ``inputs``."""
    named = {name: shape for name, shape in shapes.items() if name != SOLE_INPUT}
    if SOLE_INPUT not in shapes:
        return named
    if len(inputs) != 1:
        raise InputError(
            f"a shape needs no name only where there is one input, and here there are "
            f"{', '.join(map(repr, inputs)) or 'none'}. Write --shape NAME=DIMS"
        )
    if inputs[0] in named:
        raise InputError(f"the shape of {inputs[0]!r} is given twice")
    return named | {inputs[0]: shapes[SOLE_INPUT]}


def parse_shape(shape: str | Sequence[int | str | None]) -> ShapeSpec:
    """Read a shape given as text, or as a sequence of sizes and names."""
    if not isinstance(shape, str):
        return ShapeSpec(tuple(_dim(str(item)) for item in shape))
    text, colon, dtype = shape.partition(":")
    if colon and not dtype.strip().isidentifier():  # Other tools write NAME:DIMS.
        raise InputError(f"{dtype!r} is not a dtype. A name takes =, as in --shape {text}={dtype}")
    text = text.strip().strip("[]()").strip()
    items = text.removesuffix(",").split(",") if "," in text else _TIMES.split(text)
    sizes = tuple(map(_dim, items)) if text else ()
    return ShapeSpec(sizes, _dtype(dtype.strip()) if colon else None)


def _dim(text: str) -> int | str | None:
    text = text.strip().strip("'\"")
    if text in _UNKNOWN:
        return None
    if text.isdecimal() and len(text) <= _MOST_DIGITS:
        return int(text)
    if text.isidentifier():
        return text
    raise InputError(
        f"{text!r} is neither a size nor a name. "
        "Write a shape as 1,3,224,224, with a name for each size that varies: batch,3,224,224"
    )


def _dtype(name: str) -> DType:
    # NumPy reads "float" as float64, and ONNX as float32.
    if name == "bool" or (name[-1:].isdigit() and name.isidentifier()):
        with suppress(TypeError):
            dtype = dtype_named(name)
            if name in np.sctypeDict and (name == "bool" or is_float(dtype) or is_integer(dtype)):
                return dtype
    raise InputError(f"{name!r} is not a dtype. Write float32, int64, bool or the like")
