"""Ops and dtypes that TFLite lacks, in terms of those that it has."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from graphwright.emitters.tflite.writer import SPELLINGS, computed_dtype
from graphwright.ir import Node, Value, bind, dims, op
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.reductions import value_range
from graphwright.ir.ops.rules import anywhere, cast, positions_along, recomputed
from graphwright.ir.ops.slicing import pad_amounts
from graphwright.ir.types import FLOAT16, FLOAT32, INT32, INT64, DType, is_float

_WIDER: dict[DType, DType] = {
    FLOAT16: FLOAT32,
    np.dtype(np.uint32): INT64,
    **{np.dtype(name): INT32 for name in ("bool", "int8", "uint8", "int16", "uint16")},
}


def widen(node: Node) -> list[Value] | None:
    """Compute in a dtype that the builtin has. Casting back wraps as the narrow one would."""
    if node.subgraphs or not node.operands or not node.outputs or node.kind in ("Cast", "BitCast"):
        return None
    dtype, found = computed_dtype(node), SPELLINGS.get(node.kind)
    if dtype not in _WIDER or (found and dtype in found.dtypes):
        return None
    if node.kind.startswith("tflite.") or not (found or node.op.kernel):
        return None
    if node.kind in ("ReduceMax", "ReduceMin") and dtype != FLOAT16:
        # Over no items, the result is an end of the dtype's own range.
        y = bind(node.kind, cast(node.inputs[0], _WIDER[dtype]), node.inputs[1], **node.attrs)
        return [cast(op.Clip(y, *map(int, value_range(np.zeros((), dtype)))), dtype)]
    first = int(node.kind == "Where")
    return recomputed(
        node,
        [
            cast(x, _WIDER[dtype]) if x and x.dtype == dtype and index >= first else x
            for index, x in enumerate(node.inputs)
        ],
    )


def substitute(node: Node) -> Any:
    if node.kind in _FLOAT_FORMULAS:
        is_float32 = node.inputs[0].dtype == FLOAT32
        return _FLOAT_FORMULAS[node.kind](*node.inputs) if is_float32 else None
    rule = _RULES.get(node.kind)
    return rule(node, *node.inputs) if rule else None


def _in_int32(node: Node, *operands: Value) -> Any:
    """For the builtins that have no int64 form. A run stops if an item does not fit."""
    if computed_dtype(node) != INT64:
        return None
    narrow = [cast(x, INT32) for x in operands]
    for x, y in zip(operands, narrow):
        op.Check(~anywhere(~op.Equal(cast(y, INT64), x)), message="an integer must fit in 32 bits")
    return recomputed(node, narrow)


def _erf(x: Value) -> Value:
    """The Maclaurin series near zero, and elsewhere formula 7.1.26 of Abramowitz and Stegun."""
    series = [
        (-1) ** n / (math.factorial(n) * (2 * n + 1)) * 2 / math.sqrt(math.pi) for n in range(11)
    ]
    size = op.Abs(x)
    t = op.Reciprocal(size * 0.3275911 + 1)
    tail = t * _polynomial(t, [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429])
    far = op.Sign(x) * (1 - tail * op.Exp(-(x * x)))
    return op.Where(size >= 1, far, x * _polynomial(x * x, series))


def _polynomial(x: Value, coefficients: list[float]) -> Any:
    highest: Any = coefficients[-1]
    return reduce(lambda total, c: x * total + c, coefficients[-2::-1], highest)


def _sinh(x: Value) -> Value:
    return op.Tanh(x) * op.Cosh(x)


def _asinh(x: Value) -> Value:
    size = op.Abs(x)
    near = op.Log1p(size + x * x / (op.Sqrt(x * x + 1) + 1))
    return op.Sign(x) * op.Where(size > 1e4, op.Log(size) + math.log(2), near)


def _acosh(x: Value) -> Value:
    near = op.Log1p(x - 1 + op.Sqrt(x - 1) * op.Sqrt(x + 1))
    return op.Where(x > 1e4, op.Log(x) + math.log(2), near)


_FLOAT_FORMULAS: dict[str, Callable[..., Value]] = {
    "Erf": _erf,
    "Reciprocal": lambda x: 1 / x,
    "Tan": lambda x: op.Sin(x) / op.Cos(x),
    "Asin": lambda x: op.Atan(x / op.Sqrt((1 - x) * (1 + x))),
    "Acos": lambda x: op.Atan(op.Sqrt((1 - x) / (1 + x))) * 2,
    "Sinh": _sinh,
    "Cosh": lambda x: op.Exp(x - math.log(2)) + op.Exp(-x - math.log(2)),
    "Asinh": _asinh,
    "Acosh": _acosh,
    "Atanh": lambda x: (op.Log1p(x) - op.Log1p(-x)) * 0.5,
    "IsNaN": lambda x: ~op.Equal(x, x),
    "IsInf": lambda x: op.Equal(op.Abs(x), math.inf),
}


def _power(node: Node, x: Value, exponent: Value) -> Any:
    if exponent.scalar in (1, 2, 3) and x.shape == node.output.shape:
        return reduce(op.Mul, [x] * int(exponent.scalar))
    if x.dtype == FLOAT32 and exponent.dtype != FLOAT32:
        return x ** cast(exponent, FLOAT32)
    return None


def _divide(_: Node, a: Value, b: Value) -> Value | None:
    """int64 has no DIV. Each division of what is left, in float32, finds 22 more bits."""
    if a.dtype != INT64:
        return None
    if b.known is None or not b.known.all():
        op.Check(~anywhere(op.Equal(b, 0)), message="an integer is divided by zero")
    divisor, largest = cast(b, FLOAT32), 2.0**63 - 2.0**39
    quotient = cast(op.Clip(cast(a, FLOAT32) / divisor, -largest, largest), INT64)
    for _round in range(2):
        quotient += cast(op.Round(cast(a - quotient * b, FLOAT32) / divisor), INT64)
    # A quotient that was rounded away from zero leaves a remainder of the other sign.
    is_past = op.Max(-op.Sign(a - quotient * b) * op.Sign(a), 0)
    return quotient - is_past * op.Sign(a) * op.Sign(b)


def _remainder(node: Node, a: Value, b: Value) -> Value | None:
    """The remainder with the sign of ``a``, from FLOOR_MOD's, which has the sign of ``b``."""
    if not node.attrs["fmod"]:
        return None
    if is_float(a.dtype):
        return op.Mod(op.Abs(a), op.Abs(b)) * op.Sign(a)
    rest = op.Mod(a, b)  # The lowest integer has no absolute value.
    return op.Where(op.Equal(rest, 0) | op.Equal(a < 0, b < 0), rest, rest - b)


def _sign(_: Node, x: Value) -> Value | None:
    return op.Max(op.Min(x, 1), -1) if x.dtype in (INT32, INT64) else None


def _search(node: Node, x: Value) -> Any:
    axis = node.attrs["axis"]
    if not node.attrs["select_last_index"]:
        return _in_int32(node, x)
    backwards = op.Slice(x, [-1], [-(2**62)], [axis], [-1])
    return op.Sub(
        x.shape[axis] - 1, bind(node.kind, backwards, **node.attrs | {"select_last_index": False})
    )


def _top_k(node: Node, x: Value, k: Value) -> list[Value] | None:
    axis, largest = node.attrs["axis"], node.attrs["largest"]
    if largest and axis == x.rank - 1:
        return None

    def ordered(v: Value) -> Value:
        return v if largest else -v if is_float(v.dtype) else -1 - v

    values, indices = op.TopK(ordered(move_axis(x, axis, -1)), k)
    return [move_axis(ordered(values), -1, axis), move_axis(indices, -1, axis)]


def _pad(
    node: Node, x: Value, pads: Value, value: Value | None, axes: Value | None
) -> Value | None:
    """Negative amounts become a slice, and the modes that TFLite lacks a gather."""
    amounts: Any = pad_amounts(x, pads, axes)
    if amounts is None or any(n is None for pair in amounts for n in pair):
        return None
    mode = node.attrs["mode"]
    if not all(dims.at_least(n, 0) for pair in amounts for n in pair):
        starts = [dims.maximum(-before, 0) for before, _ in amounts]
        ends = [n + dims.minimum(after, 0) for n, (_, after) in zip(x.shape, amounts)]
        grown = [dims.maximum(n, 0) for side in zip(*amounts) for n in side]
        if mode != "constant":
            return op.Pad(op.Slice(x, starts, ends), grown, value, mode=mode)
        # A crop may reach past the items, into the padding of the other end.
        ends = [start + size for start, size in zip(starts, node.output.shape)]
        return op.Slice(op.Pad(x, grown, value), starts, ends)
    if mode == "constant":
        return None
    for axis, (before, after) in enumerate(amounts):
        if before == after == 0:
            continue
        size = x.shape[axis]
        places = op.Range(-before, size + after, 1)
        if mode == "edge":
            places = op.Clip(places, 0, size - 1)
        elif mode == "wrap":
            places = op.Mod(places, size)
        else:
            period = dims.maximum(2 * size - 2, 1)
            places = op.Min(op.Mod(places, period), op.Mod(-places, period))
        x = op.Gather(x, places, axis=axis)
    return x


def _element_indices(indices: Value, axis: int) -> Value:
    """The whole index of each item that ``indices`` picks along one axis."""
    columns = (
        cast(indices, INT64)
        if i == axis
        else op.Expand(positions_along(indices, i), list(indices.shape))
        for i in range(indices.rank)
    )
    return op.Concat(*(op.Unsqueeze(column, [-1]) for column in columns), axis=-1)


def _with_flat_indices(node: Node, x: Value, indices: Value) -> Value | None:
    if indices.rank <= 2:
        return None
    kept = indices.shape[-1:] if node.kind == "GatherND" else ()
    flat = op.Reshape(indices, [dims.product(indices.shape[: indices.rank - len(kept)]), *kept])
    return op.Reshape(bind(node.kind, x, flat, **node.attrs), list(node.output.shape))


def _gather_nd(node: Node, x: Value, indices: Value) -> Value | None:
    if not (count := node.attrs["batch_dims"]):
        return _with_flat_indices(node, x, indices)
    shape = [*indices.shape[:-1], 1]
    batch = [op.Expand(positions_along(indices, axis), shape) for axis in range(count)]
    return op.GatherND(x, op.Concat(*batch, cast(indices, INT64), axis=-1))


def _scatter_nd(node: Node, x: Value, indices: Value, updates: Value) -> Value | None:
    """Each row of the result is a segment, of the old row and those that are written to it."""
    depth, reduction = indices.shape[-1], node.attrs["reduction"]
    if not isinstance(depth, int) or (reduction != "none" and x.dtype not in (FLOAT32, INT32)):
        return None
    count, width = dims.product(x.shape[:depth]), dims.product(x.shape[depth:])
    written = dims.product(indices.shape[:-1])
    own = cast(op.Range(0, count, 1), INT32)
    targets = op.GatherND(
        op.Reshape(own, list(x.shape[:depth])), op.Reshape(indices, [written, depth])
    )
    ids = op.Concat(own, targets, axis=0)
    rows = op.Concat(op.Reshape(x, [count, width]), op.Reshape(updates, [written, width]), axis=0)
    if reduction == "none":
        order = cast(op.Range(0, count + written, 1), INT32)
        y = op.Gather(rows, bind("tflite.Segments", order, ids, count, reduction="max"))
    else:
        y = bind("tflite.Segments", rows, ids, count, reduction=reduction)
    return op.Reshape(y, list(x.shape))


def _nothing_reduced(node: Node, x: Value, axes: Value | None) -> Value | None:
    return x if x.rank == 0 or (axes and axes.shape == (0,)) else None


_RULES: dict[str, Callable[..., Any]] = {
    "Pow": _power,
    "Div": _divide,
    "Mod": _remainder,
    "Sign": _sign,
    "Abs": lambda _, x: op.Max(x, -x) if x.dtype in (INT32, INT64) else None,
    "BitwiseNot": lambda _, x: -1 - x if x.dtype in (INT32, INT64) else None,
    "Xor": lambda _, a, b: ~op.Equal(a, b),
    "ArgMax": _search,
    "ArgMin": _search,
    "TopK": _top_k,
    "Pad": _pad,
    "Gather": _with_flat_indices,
    "GatherND": _gather_nd,
    "GatherElements": lambda node, x, i: op.GatherND(x, _element_indices(i, node.attrs["axis"])),
    "ScatterND": _scatter_nd,
    "ScatterElements": lambda node, x, i, updates: op.ScatterND(
        x, _element_indices(i, node.attrs["axis"]), updates, reduction=node.attrs["reduction"]
    ),
    **dict.fromkeys(
        ["ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"], _nothing_reduced
    ),
}
