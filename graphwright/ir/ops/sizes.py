"""Ops that read sizes, and ops that make tensors from sizes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.rules import partial_dims
from graphwright.ir.registry import EVERY_OPERAND, composite, primitive
from graphwright.ir.types import INT64, Array, DType, Ints, Shape


def _shape_shape(x: Value, *, start: int, end: int | None) -> Shape:
    return (len(x.shape[start:end]) if x.has_rank else dims.fresh(),)


def _shape_contents(node: Node) -> Array:
    return np.array(node.inputs[0].shape[node.attrs["start"] : node.attrs["end"]], dtype=object)


@primitive(
    "Shape", shape=_shape_shape, dtype=INT64, contents=_shape_contents, exact=True, untrained=(0,)
)
def shape_of(x: Array, *, start: int = 0, end: int | None = None) -> Array:
    """Simplification turns this into Dims wherever the rank is known."""
    return np.array(x.shape[start:end], np.int64)


def _dims_contents(node: Node) -> Array | None:
    if not all(value.has_rank for value in node.inputs):
        return None
    read = {
        str(i): x.shape[axis] for i, (x, axis) in enumerate(zip(node.inputs, node.attrs["axes"]))
    }
    items = [dims.substitute(expr, read) for expr in node.attrs["exprs"]]
    return np.array(items, dtype=object).reshape(node.attrs["shape"])


def _dims_arithmetic(
    *tensors: Value, axes: Ints, exprs: tuple[Dim, ...], shape: Ints, dtype: DType
) -> Value:
    """Shape nodes and integer arithmetic on one-item vectors."""
    read = [op.Gather(op.Shape(x), [axis]) for x, axis in zip(tensors, axes)]
    functions = {
        "floordiv": lambda a, b: (a - op.Mod(a, b)) / b,
        "mod": op.Mod,
        "min": op.Min,
        "max": op.Max,
        "broadcast": lambda a, b: op.Where(op.Equal(a, [1]), b, a),
    }

    def compute(dim: Dim) -> Any:
        if isinstance(dim, int):
            return np.array([dim], np.int64)
        total: Any = None
        for monomial, coefficient in dim.terms:
            term = None if monomial and coefficient == 1 else compute(coefficient)
            for atom in monomial:
                args = [compute(arg) for arg in atom.args]
                factor = functions[atom.kind](*args) if args else read[int(atom.name)]
                term = factor if term is None else term * factor
            total = term if total is None else total + term
        return total

    parts = [compute(expr) for expr in exprs]
    vector = op.Concat(*parts, axis=0) if len(parts) > 1 else parts[0]
    vector = vector if len(shape) == 1 else op.Reshape(vector, list(shape))
    return vector if dtype == INT64 else op.Cast(vector, to=dtype)


@primitive(
    "Dims",
    shape=lambda *_, shape, **__: shape,
    dtype=lambda *_, dtype, **__: dtype,
    contents=_dims_contents,
    decompose=_dims_arithmetic,
    exact=True,
    untrained=EVERY_OPERAND,
)
def compute_dims(
    *tensors: Array, axes: Ints, exprs: tuple[Dim, ...], shape: Ints, dtype: DType
) -> Array:
    """Integers computed from sizes alone; the operands' items are never read.

    In ``exprs``, the symbol "i" stands for ``tensors[i].shape[axes[i]]``.
    """
    read = {str(i): x.shape[axis] for i, (x, axis) in enumerate(zip(tensors, axes))}
    return np.array([dims.substitute(expr, read) for expr in exprs], dtype).reshape(shape)


@composite("Size", shape=lambda _: (), dtype=INT64)
def size(x: Value) -> Any:
    return dims.product(x.shape) if x.has_rank else op.ReduceProd(op.Shape(x), keepdims=False)


def requested_shape(shape: Value) -> Shape:
    """The sizes that an operand asks for."""
    return tuple(
        dims.fresh() if size is None else guards.no_less(size, 0, "a size")
        for size in partial_dims(shape)
    )


def _fill_dtype(_: Value, value: Any) -> DType:
    if not isinstance(value, np.generic | np.ndarray):
        raise ShapeError("it fills a tensor with numbers, not with strings")
    return value.dtype


@primitive(
    "ConstantOfShape",
    shape=lambda shape, **_: requested_shape(shape),
    dtype=_fill_dtype,
    decompose=lambda shape, value: op.Expand(value, shape),
    sizes=(0,),
)
def full(shape: Array, *, value: np.generic) -> Array:
    """``value`` is a NumPy scalar."""
    return np.full(shape.ravel().tolist(), value)


def _range_shape(start: Value, limit: Value, delta: Value) -> Shape:
    first, last, step = start.scalar, limit.scalar, delta.scalar
    if step == 0:
        raise ShapeError("the step is zero")
    if start.dtype.kind == "i" and step is not None and start.dims and limit.dims:
        span = (limit.dims[0] - start.dims[0]) * (1 if step > 0 else -1)
        return (dims.maximum(dims.ceildiv(span, abs(step)), 0),)
    if None in (first, last, step):
        return (dims.fresh(),)
    if not math.isfinite((last - first) / step):
        raise ShapeError("the range has no finite length")
    return (max(math.ceil((last - first) / step), 0),)


@primitive("Range", shape=_range_shape, alike=(0, 1, 2), untrained=(0, 1, 2))
def arange(start: Array, limit: Array, delta: Array) -> Array:
    first, last, step = start.item(), limit.item(), delta.item()
    count = -((first - last) // step) if isinstance(step, int) else math.ceil((last - first) / step)
    return start.reshape(()) + np.arange(max(count, 0)).astype(start.dtype) * delta.reshape(())
