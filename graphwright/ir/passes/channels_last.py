"""``--channels-last``: the ports that are channels-first images become NHWC."""

from __future__ import annotations

from dataclasses import dataclass

from graphwright.ir.builder import building, op
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.types import TensorType

TO_LAST, TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)

_IMAGE_LAYERS = """
    Conv ConvTranspose ConvInteger QLinearConv DeformConv MaxPool MaxPoolWithIndices MaxUnpool
    AveragePool LpPool GlobalAveragePool GlobalMaxPool GlobalLpPool AdaptiveAveragePool
    AdaptiveMaxPool BatchNormalization InstanceNormalization GroupNormalization LRN DepthToSpace
    SpaceToDepth GridSample RoiAlign MaxRoiPool""".split()  # noqa: SIM905
_KEEP_AXES = """
    Identity Concat Split Slice Pad Tile Expand Gather Resize Softmax LogSoftmax LpNormalization
    ReduceSum ReduceMean ReduceMax ReduceMin ArgMax ArgMin QuantizeLinear DequantizeLinear
    DynamicQuantizeLinear""".split()  # noqa: SIM905


@dataclass(frozen=True)
class ChannelsLast:
    """A graph, and the places of the ports that were transposed to make it."""

    graph: Graph
    inputs: frozenset[int]
    outputs: frozenset[int]


def with_channels_last(graph: Graph) -> ChannelsLast:
    """A copy. State keeps its layout, since its callers only hand it back."""
    graph = graph.copy()
    images, kept = _images(graph), len(graph.state)
    inputs, outputs = (
        frozenset(i for i, x in enumerate(side[: len(side) - kept]) if x in images)
        for side in (graph.inputs, graph.outputs)
    )
    with building(graph):
        results = [
            op.Transpose(y, perm=TO_LAST) if i in outputs else y
            for i, y in enumerate(graph.outputs)
        ]
        graph.set_outputs(results, graph.output_names)
        nodes, graph.nodes = graph.nodes, []
        for index in sorted(inputs):
            old = graph.inputs[index]
            shape = tuple(old.shape[axis] for axis in TO_LAST)
            graph.inputs[index] = new = Value(TensorType(old.dtype, shape), old.name)
            old.replace_with(op.Transpose(new, perm=TO_FIRST))
    graph.nodes += nodes
    for name in (graph.output_names[index] for index in outputs):
        if len(labels := graph.output_dims.pop(name, ())) == len(TO_LAST):
            graph.output_dims[name] = tuple(labels[axis] for axis in TO_LAST)
    simplify(graph)
    return ChannelsLast(graph, inputs, outputs)


def _images(graph: Graph) -> set[Value]:
    """What an image layer takes or gives, and all that is tied to it by ops that move no axis."""
    layers = (node for node in graph.walk() if node.kind in _IMAGE_LAYERS)
    pending, found = [x for node in layers for x in (node.inputs[0], node.output)], set()
    while pending:
        x = pending.pop()
        if x in found or x.data is not None or not x.has_rank or x.rank != len(TO_LAST):
            continue
        found.add(x)
        for node in (x.producer, *x.consumers):
            if node and x in (tied := _tied(node)):
                pending += tied
    return found


def _tied(node: Node) -> list[Value]:
    if node.op.elementwise or node.kind == "Concat":
        return node.operands + node.outputs
    return node.operands[:1] + node.outputs if node.kind in _KEEP_AXES else []
