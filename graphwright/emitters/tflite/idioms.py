"""What one builtin does, recognised in the several ops that other frameworks need for it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.ir import Node, Value, bind, op
from graphwright.ir.ops.quantization import is_single
from graphwright.ir.ops.slicing import Span, pad_amounts, slice_spans
from graphwright.ir.pattern import P, Rule
from graphwright.ir.types import FLOAT32, is_integer


def _spatial_pads(pad: Node, fill: float) -> list[Any] | None:
    """The fixed amounts of a Pad in the order of a layer's ``pads``, if it spares the channels."""
    x, pads, value, axes = pad.inputs
    amounts = pad_amounts(x, pads, axes)
    if amounts is None or amounts[:2] != [(0, 0), (0, 0)] or (value.scalar if value else 0) != fill:
        return None
    flat = [amount for side in zip(*amounts[2:]) for amount in side]
    return flat if all(isinstance(amount, int) for amount in flat) else None


def _with_pads(pool: Node, pad: Node, pads: list[int] | None) -> Value | None:
    if not pads or min(pads) < 0 or any(pool.attrs["pads"]) or pool.attrs["ceil_mode"]:
        return None
    counts = {"count_include_pad": False} if pool.kind == "AveragePool" else {}
    return bind(pool.kind, pad.inputs[0], **pool.attrs | counts | {"pads": pads})


def _max_pool(pool: Node, pad: Node) -> Value | None:
    return _with_pads(pool, pad, _spatial_pads(pad, -math.inf))


def _average_pool(pool: Node, pad: Node, counter: Node, padded_ones: Node) -> Value | None:
    """The mean over padded windows, divided by the share of each that lies in the image."""
    ones, pads = padded_ones.inputs[0], _spatial_pads(pad, 0)
    filler = ones.made_by("Expand", "ConstantOfShape")
    item = filler and filler.attrs.get("value", filler.inputs[0].scalar)
    if item != 1 or pool.attrs != counter.attrs or pads != _spatial_pads(padded_ones, 0):
        return None
    return _with_pads(pool, pad, pads) if ones.shape[1:] == (1, *pad.inputs[0].shape[2:]) else None


def _folded_average_pool(pool: Node, pad: Node, shares: Value) -> Value | None:
    """The same, once the shares are a constant."""
    pads, sizes = _spatial_pads(pad, 0), pad.inputs[0].shape[2:]
    if shares.data is None or not pads or min(pads) < 0:
        return None
    if shares.shape != (1, 1, *pool.output.shape[2:]) or not all(isinstance(n, int) for n in sizes):
        return None
    assert pool.op.kernel is not None
    widths = [(0, 0), (0, 0), *zip(pads, pads[len(sizes) :])]
    expected = pool.op.kernel(np.pad(np.ones((1, 1, *sizes), FLOAT32), widths), **pool.attrs)
    return _with_pads(pool, pad, pads) if np.array_equal(expected, shares.data) else None


def _with_crop(layer: Node, crops: list[int] | None) -> Value | None:
    if not crops or min(crops) < 0 or not layer.output.only_consumer:
        return None
    pads = [own + more for own, more in zip(layer.attrs["pads"], crops)]
    return op.ConvTranspose(*layer.inputs, **layer.attrs | {"pads": pads})


def _cropped_by_pad(layer: Node, pad: Node) -> Value | None:
    pads = _spatial_pads(pad, 0)
    return _with_crop(layer, pads and [-amount for amount in pads])


def _cropped_by_slice(layer: Node, crop: Node) -> Value | None:
    shape, named = layer.output.shape, slice_spans(*crop.inputs)
    if named is None or crop.output.shape[:2] != shape[:2]:
        return None
    spans: list[Any] = [named.get(axis, Span(0, 1, size)) for axis, size in enumerate(shape)]
    if not all(span and span.step == 1 for span in spans):
        return None
    crops = [span.start for span in spans[2:]]
    crops += [size - span.start - span.length for size, span in zip(shape[2:], spans[2:])]
    return _with_crop(layer, crops) if all(isinstance(n, int) for n in crops) else None


def _depth_to_space(x: Value, turn: Node) -> Value | None:
    batch, size, other, depth, height, width = turn.inputs[0].shape
    if not isinstance(size, int) or size != other or size < 2:
        return None
    if x.shape != (batch, size * size * depth, height, width):
        return None
    return op.Reshape(op.DepthToSpace(x, blocksize=size), list(turn.output.shape))


def _quantised_layer(node: Node) -> Value | None:
    """QLinearConv and QLinearMatMul in QDQ form, from which the integer kernels are chosen."""
    x, x_scale, x_zero, weight, scale, zero, y_scale, y_zero, *rest = node.inputs
    if not all(is_single(v) and v.dtype == FLOAT32 for v in (x_scale, y_scale)):
        return None
    if scale.dtype != FLOAT32 or scale.rank > 1 or not is_integer(x.dtype):
        return None
    is_conv, x = node.kind == "QLinearConv", op.DequantizeLinear(x, x_scale, x_zero)
    weight = op.DequantizeLinear(weight, scale, zero, axis=0 if is_conv else weight.rank - 1)
    if not is_conv:
        return op.QuantizeLinear(x @ weight, y_scale, y_zero)
    bias = rest[0] and op.Cast(rest[0], to=FLOAT32) * (x_scale * scale)
    return op.QuantizeLinear(op.Conv(x, weight, bias, **node.attrs), y_scale, y_zero)


def _pool(kind: str, name: str = "pool", pad: str = "pad") -> Any:
    return getattr(P, kind)(P.Pad(name=pad, mode="constant"), name=name, auto_pad="NOTSET")


RULES: list[Rule] = [
    (_pool("MaxPool"), _max_pool),
    (P.Div(_pool("AveragePool"), _pool("AveragePool", "counter", "padded_ones")), _average_pool),
    (P.Div(_pool("AveragePool"), "shares"), _folded_average_pool),
    (P.Pad(P.ConvTranspose(name="layer"), name="pad", mode="constant"), _cropped_by_pad),
    (P.Slice(P.ConvTranspose(name="layer"), name="crop"), _cropped_by_slice),
    (P.Transpose(P.Reshape("x"), name="turn", perm=(0, 3, 4, 1, 5, 2)), _depth_to_space),
    (P.QLinearConv(name="node"), _quantised_layer),
    (P.QLinearMatMul(name="node"), _quantised_layer),
]
