"""The bias and the zero padding that exporters write beside a convolution."""

from __future__ import annotations

from typing import Any

from graphwright.ir import dims
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Node, Role, Value
from graphwright.ir.ops.slicing import Span, pad_amounts, slice_spans
from graphwright.ir.passes.raising.inspection import private, stored_along
from graphwright.ir.pattern import P, Rule


def _with_bias(x: Value, weight: Value, layer: Node, offset: Value) -> Value | None:
    bias = stored_along(offset, layer.output, 1, layer.output.shape[1:2])
    if bias is None or not private(layer):
        return None
    return bind(layer.kind, x, weight, bias, **layer.attrs)


def _zeros_added(pad: Node) -> list[Any] | None:
    """The amounts in the order of a layer's ``pads``, if only the spatial axes get zeros."""
    x, pads, fill, axes = pad.inputs
    amounts = pad_amounts(x, pads, axes)
    if fill is not None and (fill.scalar != 0 or fill.role is Role.PARAMETER):
        return None
    if pad.attrs["mode"] != "constant" or amounts is None or amounts[:2] != [(0, 0), (0, 0)]:
        return None
    added = [before for before, _ in amounts[2:]] + [after for _, after in amounts[2:]]
    return added if all(n is not None and dims.at_least(n, 0) for n in added) else None


def _with_padding(pad: Node, layer: Node) -> Value | None:
    added = _zeros_added(pad)
    if added is None or not all(isinstance(amount, int) for amount in added):
        return None
    total = [own + more for own, more in zip(layer.attrs["pads"], added)]
    return op.Conv(pad.inputs[0], *layer.inputs[1:], **layer.attrs | {"pads": total})


def _with_crop(layer: Node, crop: Node) -> Value | None:
    """Padding is not added just to have its results cut off, as it is around BatchToSpace."""
    attrs, x = layer.attrs, layer.inputs[0]
    spans, count = slice_spans(*crop.inputs), x.rank - 2
    if spans is None or not private(layer) or set(attrs["strides"]) != {1}:
        return None
    starts = list(attrs["pads"][:count])
    if (pad := x.made_by("Pad")) and (added := _zeros_added(pad)):
        x, starts = pad.inputs[0], [own + more for own, more in zip(starts, added)]
    for axis, span in spans.items():
        if span is None or span.step != 1 or (axis < 2 and span != Span(0, 1, x.shape[axis])):
            return None
        if axis >= 2:
            starts[axis - 2] -= span.start
    sizes = zip(crop.output.shape[2:], x.shape[2:], layer.inputs[1].shape[2:], attrs["dilations"])
    totals = [new - old + (width - 1) * dilation for new, old, width, dilation in sizes]
    pads = starts + [total - start for total, start in zip(totals, starts)]
    if not all(isinstance(amount, int) and amount >= 0 for amount in pads):
        return None
    return op.Conv(x, *layer.inputs[1:], **attrs | {"pads": pads})


def _with_late_crop(layer: Node, activation: Node, crop: Node) -> Value | None:
    y = _with_crop(layer, crop) if private(activation) else None
    return y and bind(activation.kind, y, *activation.inputs[1:])


_CONV = P.Conv(name="layer", auto_pad="NOTSET")

CROP_RULES: list[Rule] = [
    (P.Slice(_CONV, name="crop"), _with_crop),
    (P.Slice(P.Relu(_CONV, name="activation"), name="crop"), _with_late_crop),
    (P.Slice(P.Clip(_CONV, name="activation"), name="crop"), _with_late_crop),
]

PADDING_RULES: list[Rule] = [
    (P.Conv(P.Pad(name="pad", mode="constant"), name="layer", auto_pad="NOTSET"), _with_padding),
]

RULES: list[Rule] = [
    (P.Add(P.Conv("x", "weight", None, name="layer"), "offset"), _with_bias),
    (P.Add(P.ConvTranspose("x", "weight", None, name="layer"), "offset"), _with_bias),
    *PADDING_RULES,
]
