"""Cancel the transposes that exporters of channels-last models leave around each layer."""

from __future__ import annotations

from graphwright.ir.evaluate import run_kernel
from graphwright.ir.graph import Graph, Node, Role, Value, constant
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.passes.transposes import (
    hoist_transposes_over_pads,
    reshape_trivial_transposes,
    sink_transposes,
)
from graphwright.ir.rewrite import rewrite

_IMAGE_LAYERS = ("Conv", "ConvTranspose", "MaxPool", "AveragePool")


def keep_channels_first(graph: Graph) -> bool:
    """Apply ``make_channels_first`` only if most image layers have a transpose beside them."""
    layers = [node for node in graph.walk() if node.kind in _IMAGE_LAYERS]
    if 2 * sum(map(_is_wrapped, layers)) <= len(layers) or len(layers) < 2:
        return False
    make_channels_first(graph)
    return True


def make_channels_first(graph: Graph) -> None:
    """Leave transposes only where an image comes in, goes out or stops being one."""
    sink_transposes(graph, channels_first=True)
    hoist_transposes_over_pads(graph)
    reshape_trivial_transposes(graph)
    simplify(graph)
    rewrite(graph, _store_rearranged)


def _is_wrapped(layer: Node) -> bool:
    turned_after = any(user.kind == "Transpose" for user in layer.output.consumers)
    return turned_after or layer.inputs[0].made_by("Transpose") is not None


def _store_rearranged(node: Node) -> Value | None:
    """Store a parameter in the layout of its only use."""
    if not node.op.rearranges or any(value.data is None for value in node.operands):
        return None
    stored = node.inputs[0]
    if stored.role is not Role.PARAMETER or stored.only_consumer is not node:
        return None
    (data,) = run_kernel(node, [None if value is None else value.data for value in node.inputs])
    return constant(data, Role.PARAMETER, stored.name)
