"""What the standard operators meant before opset 7, where that differs from what they mean now."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.onnx.converters import layout, normalization, randomness, resizing
from graphwright.frontends.onnx.converters.casting import cast_to
from graphwright.frontends.onnx.converters.elementwise import power
from graphwright.frontends.onnx.converters.pooling import average_pool
from graphwright.frontends.onnx.registry import Call, early_form
from graphwright.frontends.onnx.tensors import element_type
from graphwright.ir import guards
from graphwright.ir.builder import as_value, bind, op
from graphwright.ir.graph import Value
from graphwright.ir.ops.positions import counting
from graphwright.ir.ops.rules import cast, per_channel
from graphwright.ir.types import INT64, Ints


@early_form("Add", "Sub", "Mul", "Div", "Pow", before=7)
@early_form("And", "Or", "Xor", "Equal", "Less", "Greater", before=7)
def binary(
    call: Call, a: Value, b: Value, *, broadcast: bool = False, axis: int | None = None
) -> Value:
    """``axis`` is the axis of ``a`` at which those of ``b`` start."""
    if broadcast and axis is not None and any(size != 1 for size in b.shape):
        missing = a.rank - guards.axis_index(axis, a.rank) - b.rank
        if missing < 0:
            raise ModelError(f"{b.rank} axes do not fit into {a.rank} from axis {axis} on")
        if missing:
            b = op.Unsqueeze(b, list(range(b.rank, b.rank + missing)))
    return power(call, a, b) if call.op_type == "Pow" else bind(call.op_type, a, b)


@early_form("Gemm", before=7)
def gemm(call: Call, a: Value, b: Value, c: Value, *, broadcast: bool = False, **attrs: Any) -> Any:
    return call.forward(a, b, c, **attrs)


@early_form("PRelu", before=7)
def prelu(_: Call, x: Value, slope: Value) -> Value:
    """A vector has a slope for each channel, not for each place on the last axis."""
    is_vector = slope.rank == 1 and slope.shape != (1,)
    return op.PRelu(x, per_channel(slope, x.rank) if is_vector and x.rank > 2 else slope)


@early_form("BatchNormalization", before=7)
def batch_norm(call: Call, *operands: Value, is_test: int | None = None, **attrs: Any) -> Any:
    """The number of outputs gives the mode, and ``is_test`` must not say otherwise."""
    trains = any(call.step.outputs[1:])
    if is_test is not None and bool(is_test) == trains:
        raise ModelError(f"is_test is {is_test}, but it has the outputs of the other mode")
    return call.run(normalization.batch_norm, list(operands), attrs)


@early_form("Dropout", before=7)
def dropout(call: Call, x: Value, *, is_test: int = 1, ratio: float = 0.5) -> list[Value]:
    """As in onnx's version converter, only a node that says so is in training mode."""
    return randomness.dropout(call, x, None, None if is_test else as_value(np.True_), ratio=ratio)


@early_form("Cast", before=6)
def cast_by_name(call: Call, x: Value, *, to: str) -> Any:
    if to.upper() not in TensorProto.DataType.keys():  # noqa: SIM118
        raise ModelError(f"there is no element type {to!r}")
    return cast_to(call, x, to=element_type(TensorProto.DataType.Value(to.upper())))


@early_form("Reshape", before=5)
def reshape(call: Call, x: Value, *, shape: Ints) -> Value:
    return layout.reshape(call, x, as_value(np.array(shape, np.int64)))


@early_form("Concat", before=4)
def concat(_: Call, first: Value, *others: Value, axis: int = 1) -> Value:
    return op.Concat(first, *others, axis=axis)


@early_form("Pad", before=2)
def pad(call: Call, x: Value, *, paddings: Ints, mode: str = "constant", value: float = 0.0) -> Any:
    """All the starts come first, as the schema says, though its example interleaves them."""
    return layout.pad(call, x, pads=paddings, mode=mode, value=value)


@early_form("Split", before=2)
def split(call: Call, x: Value, sizes: Value | None = None, **attrs: Any) -> list[Value]:
    """The sizes have the dtype of the data."""
    return layout.split_parts(call, x, sizes and cast(sizes, INT64), **attrs)


@early_form("Tile", before=6)
def tile(_: Call, x: Value, tiles: Value, axis: Value | None = None) -> Value:
    """Repeats along one axis. Exporters also wrote the later form, which has no ``axis``."""
    if axis is None:
        return op.Tile(x, tiles)
    count, chosen = (op.Reshape(cast(v, INT64), []) for v in (tiles, axis))
    if chosen.scalar is not None:
        guards.axis_index(int(chosen.scalar), x.rank)
    return op.Tile(x, op.Where(op.Equal(counting(x.rank), op.Mod(chosen, x.rank)), count, 1))


@early_form("Upsample", before=7)
def upsample(
    call: Call, x: Value, *, height_scale: float, width_scale: float, mode: str = "nearest"
) -> Value:
    return resizing.upsample(call, x, mode=mode, scales=(1.0, 1.0, height_scale, width_scale))


@early_form("LpPool", "GlobalLpPool", before=2)
def lp_pool(call: Call, x: Value, *, p: float = 2.0, **attrs: Any) -> list[Value]:
    if not p.is_integer():
        raise UnsupportedError(f"p must be a whole number, not {p}")
    if call.op_type == "LpPool":
        return average_pool(call, x, p=int(p), **attrs)
    return call.forward(x, p=int(p))
