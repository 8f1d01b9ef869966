"""Finding the layers that dynamic quantisation has left as several nodes each."""

from __future__ import annotations

from graphwright.ir import Graph, Node, Role, Value, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.registry import composite
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT32, Shape

_MOST_TERMS = 2**31 // 255**2
"""A longer sum may wrap around in int32, which the emitted layer would not do."""


@composite("QuantizedLinear")
def quantized_linear(
    x: Value, weight: Value, scale: Value, zero_point: Value | None, bias: Value | None = None
) -> Value:
    """``x``, quantised by its own range, times an 8-bit weight of (inputs, outputs)."""
    codes, x_scale, x_zero = op.DynamicQuantizeLinear(x)
    y = cast(op.MatMulInteger(codes, weight, x_zero, zero_point), FLOAT32) * (x_scale * scale)
    return y if bias is None else y + bias


@composite("QuantizedEmbedding")
def quantized_embedding(ids: Value, weight: Value, scale: Value, zero_point: Value) -> Value:
    """Rows of an 8-bit table that has one scale and one zero point."""
    return op.DequantizeLinear(op.Gather(weight, ids, axis=0), scale, zero_point)


def raise_quantized_layers(graph: Graph) -> bool:
    """Put these layers wherever they fit. Those that share an input each quantise it."""
    return rewrite(graph, _raise)


def _raise(node: Node) -> Value | None:
    if node.kind == "DequantizeLinear":
        return _looked_up(node, *node.inputs)
    rule = {"Mul": _scaled_product, "Add": _with_bias}.get(node.kind)
    return rule and (rule(*node.inputs) or rule(*node.inputs[::-1]))


def _private_maker(value: Value, kind: str) -> Node | None:
    return value.made_by(kind) if value.only_consumer else None


def _is_constant(factor: Value, shapes: list[Shape]) -> bool:
    return factor.data is not None and factor.shape in shapes


def _looked_up(node: Node, rows: Value, scale: Value, zero_point: Value | None) -> Value | None:
    lookup = _private_maker(rows, "Gather")
    if lookup is None or lookup.attrs["axis"] or zero_point is None:
        return None
    table, ids = lookup.inputs
    if table.data is None or table.rank != 2 or not table.only_consumer or ids.data is not None:
        return None
    if table.dtype.name not in ("int8", "uint8") or ids.dtype.name not in ("int32", "int64"):
        return None
    is_single = _is_constant(scale, [()]) and _is_constant(zero_point, [()])
    if not is_single or not scale.dtype == node.output.dtype == FLOAT32:
        return None
    return op.QuantizedEmbedding(ids, table, scale, zero_point)


def _scaled_product(sums: Value, scales: Value) -> Value | None:
    widening, scaling = _private_maker(sums, "Cast"), scales.made_by("Mul")
    product = widening and _private_maker(widening.inputs[0], "MatMulInteger")
    quantizer = product and product.inputs[0].made_by("DynamicQuantizeLinear")
    if not (scaling and product and quantizer):
        return None
    (x,), (codes, x_scale, x_zero) = quantizer.inputs, quantizer.outputs
    left, weight, left_zero, zero_point = product.inputs
    if left is not codes or left_zero is not x_zero or x_scale not in scaling.inputs:
        return None
    if weight.data is None or weight.rank != 2 or not weight.only_consumer:
        return None
    scale = scaling.inputs[scaling.inputs[0] is x_scale]
    if not _is_constant(scale, [(), (1,), weight.shape[1:]]):
        return None
    if zero_point is not None and not _is_constant(zero_point, [(), (1,), scale.shape]):
        return None
    if x.dtype != FLOAT32 or not x.has_rank or len(weight.data) > _MOST_TERMS:
        return None
    return op.QuantizedLinear(x, weight, scale, zero_point)


def _with_bias(y: Value, bias: Value) -> Value | None:
    layer = _private_maker(y, "QuantizedLinear")
    if layer is None or layer.inputs[4] is not None:
        return None
    is_own = bias.role is Role.PARAMETER and bias.only_consumer and bias.shape == y.shape[-1:]
    return op.QuantizedLinear(*layer.inputs[:4], bias) if is_own else None
