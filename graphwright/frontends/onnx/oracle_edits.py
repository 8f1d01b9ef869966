"""Edits that verification makes to a copy of a model before ONNX Runtime runs it."""

from __future__ import annotations

from collections.abc import Mapping

from onnx import ModelProto, TensorProto, helper

from graphwright.frontends.onnx.surgery import all_names, graphs, set_outputs, value_info
from graphwright.ir.names import unused_name
from graphwright.ir.types import Array


def rounded_values(model: ModelProto) -> list[str]:
    """The results of the main graph's quantisers, and of the operators that end in one."""
    return [
        name
        for node in model.graph.node
        if node.op_type.endswith("QuantizeLinear") or node.op_type.startswith(("QLinear", "QGemm"))
        for name in node.output
        if name
    ]


def feed_values(model: ModelProto, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Return the named values, and let their users read new inputs; give the arrays for those."""
    graph = model.graph
    taken = all_names(graph)
    fed = {name: unused_name(name, taken) for name in arrays}
    for node in (node for inner in graphs(graph) for node in inner.node):
        node.input[:] = [fed.get(name, name) for name in node.input]
    graph.input.extend(value_info(fed[name], x.shape, x.dtype) for name, x in arrays.items())
    set_outputs(model, [*(info.name for info in graph.output), *arrays])
    return {fed[name]: array for name, array in arrays.items()}


def spell_out_sigmoids(model: ModelProto) -> bool:
    """Write each Sigmoid as ``exp(-softplus(-x))``, and say whether there was any."""
    taken, found = all_names(model.graph), False
    for graph in reversed(list(graphs(model.graph))):
        for index in reversed(range(len(graph.node))):
            node = graph.node[index]
            if node.op_type == "Sigmoid" and node.domain in ("", "ai.onnx"):
                found, last = True, node.input[0]
                for place, op in enumerate(("Neg", "Softplus", "Neg"), index):
                    name = unused_name(f"{node.output[0]}/{op}", taken)
                    graph.node.insert(place, helper.make_node(op, [last], [name]))
                    last = name
                node.op_type, node.input[0] = "Exp", last
    return found


def unshare_codes(model: ModelProto) -> bool:
    """Give each use of an int8 initializer a copy of its own, and say whether any was shared."""
    graph = model.graph
    codes = {x.name: x for x in graph.initializer if x.data_type == TensorProto.INT8}
    taken, used, count = all_names(graph), set(), len(graph.initializer)
    for node in graph.node:
        for index, name in enumerate(node.input):
            if name in codes and name in used:
                copy = graph.initializer.add()
                copy.CopyFrom(codes[name])
                copy.name = node.input[index] = unused_name(
                    f"{name}_{len(graph.initializer)}", taken
                )
            used.add(name)
    return len(graph.initializer) > count
