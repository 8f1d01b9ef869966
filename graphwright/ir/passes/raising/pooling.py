"""Global pools, in the formats that have none of their own."""

from __future__ import annotations

from graphwright.ir.builder import op
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.passes.raising.inspection import private
from graphwright.ir.pattern import P, Rule


def _over_whole_image(x: Value, pool: Node) -> Value | None:
    attrs = pool.attrs
    is_plain = not any(attrs["pads"]) and set(attrs["dilations"]) == {1}
    return op.GlobalAveragePool(x) if is_plain and attrs["kernel_shape"] == x.shape[2:] else None


def _with_axes_kept(x: Value, mean: Node, node: Node) -> Value | None:
    axes = reduced_axes(*mean.inputs)
    if not axes or not private(mean):
        return None
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return op.ReduceMean(x, axes) if node.output.shape == kept else None


RULES: list[Rule] = [
    (P.AveragePool("x", name="pool", auto_pad="NOTSET"), _over_whole_image),
    (P.Reshape(P.ReduceMean("x", name="mean"), name="node"), _with_axes_kept),
]
