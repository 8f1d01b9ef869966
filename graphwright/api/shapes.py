"""Shapes as users type them: ``batch,3,224,224``, ``1x3x224x224`` or ``batch,seq:int64``."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphwright.errors import InputError
from graphwright.ir.types import DType, is_float, is_integer

_LARGEST_SIZE = 2**63 - 1


@dataclass(frozen=True)
class ShapeSpec:
    """Sizes and names of sizes, and perhaps a dtype."""

    dims: tuple[int | str, ...]
    dtype: DType | None = None


def parse_shape(shape: str | Sequence[int | str]) -> ShapeSpec:
    """Read a shape given as text, or as a sequence of sizes and names."""
    if not isinstance(shape, str):
        return ShapeSpec(tuple(_dim(str(item)) for item in shape))
    text, colon, dtype = shape.partition(":")
    text = text.strip().strip("[]()").strip()
    if "," in text:
        items = text.removesuffix(",").split(",")
    else:
        # An x separates only beside a digit, so that "max_length" stays one name.
        items = re.split(r"(?<=\d)\s*[xX\u00d7]|[xX\u00d7](?=\s*\d)", text) if text else []
    return ShapeSpec(tuple(map(_dim, items)), _dtype(dtype.strip()) if colon else None)


def _dim(text: str) -> int | str:
    text = text.strip()
    if text.isdecimal() and int(text) <= _LARGEST_SIZE:
        return int(text)
    if text.isidentifier() and text != "None":
        return text
    raise InputError(
        f"{text!r} is neither a size nor a name. "
        "Write a shape as 1,3,224,224, with a name for each size that varies: batch,3,224,224"
    )


def _dtype(name: str) -> DType:
    # NumPy reads "float" as float64, and ONNX as float32.
    if name == "bool" or (name[-1:].isdigit() and name in np.sctypeDict):
        dtype = np.dtype(name)
        if name == "bool" or is_float(dtype) or is_integer(dtype):
            return dtype
    raise InputError(f"{name!r} is not a dtype. Write float32, int64, bool or the like")
