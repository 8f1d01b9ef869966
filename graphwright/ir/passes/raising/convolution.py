"""The bias and the zero padding that exporters write beside a convolution."""

from __future__ import annotations

from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Node, Role, Value
from graphwright.ir.ops.slicing import pad_amounts
from graphwright.ir.passes.raising.inspection import private, stored_along
from graphwright.ir.pattern import P, Rule


def _with_bias(x: Value, weight: Value, layer: Node, offset: Value) -> Value | None:
    bias = stored_along(offset, layer.output, 1, layer.output.shape[1:2])
    if bias is None or not private(layer):
        return None
    return bind(layer.kind, x, weight, bias, **layer.attrs)


def _with_padding(pad: Node, layer: Node) -> Value | None:
    x, pads, fill, axes = pad.inputs
    amounts = pad_amounts(x, pads, axes)
    if fill is not None and (fill.scalar != 0 or fill.role is Role.PARAMETER):
        return None
    if amounts is None or amounts[:2] != [(0, 0), (0, 0)]:
        return None
    added = [before for before, _ in amounts[2:]] + [after for _, after in amounts[2:]]
    if not all(isinstance(amount, int) and amount >= 0 for amount in added):
        return None
    total = [own + more for own, more in zip(layer.attrs["pads"], added)]
    return op.Conv(x, *layer.inputs[1:], **layer.attrs | {"pads": total})


RULES: list[Rule] = [
    (P.Add(P.Conv("x", "weight", None, name="layer"), "offset"), _with_bias),
    (P.Add(P.ConvTranspose("x", "weight", None, name="layer"), "offset"), _with_bias),
    (P.Conv(P.Pad(name="pad", mode="constant"), name="layer", auto_pad="NOTSET"), _with_padding),
]
