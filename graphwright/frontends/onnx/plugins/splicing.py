"""A model with standard nodes in place of its custom ones, which ONNX Runtime can then run."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from uuid import uuid4

from onnx import GraphProto, ModelProto, NodeProto, compose, helper

from graphwright.emitters.onnx import to_model
from graphwright.frontends.onnx.functions import opset_versions
from graphwright.frontends.onnx.plugins.tracing import Use
from graphwright.ir.builder import building
from graphwright.ir.graph import Graph, Value, constant
from graphwright.ir.passes.simplify import simplify


def splice(model: ModelProto, uses: Sequence[Use]) -> ModelProto:
    """A copy of ``model`` with ``uses`` expanded, apart from any inside its local functions."""
    by_node: dict[bytes, list[Use]] = {}
    for use in uses:
        by_node.setdefault(use.step.proto.SerializeToString(), []).append(use)
    operators = {use.step.op_type for use in uses}
    opset = opset_versions(model.opset_import).get("")

    def visit(graph: GraphProto) -> None:
        nodes: list[NodeProto] = []
        for node in graph.node:
            found = by_node.get(node.SerializeToString(), []) if node.op_type in operators else []
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    visit(attribute.g)
            # A node that was read twice may have met other types each time.
            nodes += _expansion(found[0], graph, opset) if len(found) == 1 else [deepcopy(node)]
        del graph.node[:]
        graph.node.extend(nodes)

    spliced = deepcopy(model)
    visit(spliced.graph)
    return spliced


def _expansion(use: Use, home: GraphProto, opset: int | None) -> list[NodeProto]:
    """The nodes that replace a custom one. Their constants are added to ``home``."""
    graph, sources = Graph("plugin"), []
    inputs: list[Value | None] = []
    for name, value in zip(use.step.inputs, use.inputs):
        if value is None or value.known is not None:
            inputs.append(None if value is None else constant(value.known))
        else:
            inputs.append(graph.add_input(f"input_{len(inputs)}", value.type))
            sources.append(name)
    with building(graph, near=graph.inputs):
        graph.set_outputs(use.expand(inputs))
    simplify(graph)
    body = compose.add_prefix_graph(to_model(graph, opset).graph, f"{uuid4().hex}/")
    home.initializer.extend(body.initializer)
    entries = zip(sources, (info.name for info in body.input))
    exits = zip((info.name for info in body.output), use.step.outputs)
    return [
        *(helper.make_node("Identity", [outer], [inner]) for outer, inner in entries),
        *body.node,
        *(helper.make_node("Identity", [inner], [outer]) for inner, outer in exits if outer),
    ]
