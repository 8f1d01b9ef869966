"""Complex inputs and outputs. Between them, a graph holds complex numbers as pairs of real ones."""

from __future__ import annotations

from typing import NoReturn

import numpy as np

from graphwright.errors import ShapeError, UnsupportedError
from graphwright.ir import guards
from graphwright.ir.graph import Value
from graphwright.ir.registry import primitive
from graphwright.ir.types import FLOAT32, FLOAT64, Array, DType, Shape


def _refuse(x: Value) -> NoReturn:
    raise UnsupportedError(
        "this target has no complex inputs or outputs: "
        "take or return the pairs that torch.view_as_real gives"
    )


def _without_pairs(x: Value) -> Shape:
    guards.no_less(x.rank, 1, "the rank of the input")
    guards.same(x.shape[-1], 2, "the size of the last axis")
    return x.shape[:-1]


def _complex_dtype(x: Value) -> DType:
    if x.dtype not in (FLOAT32, FLOAT64):
        raise ShapeError("the parts of a complex number must be float32 or float64")
    return np.result_type(x.dtype, np.complex64)


def _part_dtype(x: Value) -> DType:
    if x.dtype.kind != "c":
        raise ShapeError("the operand must be complex")
    return np.finfo(x.dtype).dtype


@primitive("ViewAsComplex", shape=_without_pairs, dtype=_complex_dtype, decompose=_refuse)
def view_as_complex(x: Array) -> Array:
    return np.ascontiguousarray(x).view(np.result_type(x.dtype, np.complex64))[..., 0]


@primitive("ViewAsReal", shape=lambda x: (*x.shape, 2), dtype=_part_dtype, decompose=_refuse)
def view_as_real(x: Array) -> Array:
    return np.stack([x.real, x.imag], -1)
