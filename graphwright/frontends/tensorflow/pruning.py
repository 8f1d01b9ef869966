"""The graph that TensorFlow is given: only nodes whose ops were accepted, written out afresh.

Nothing else of the file gets there. That leaves out the ops that save and restore, devices, other
functions, and the attributes that steer TensorFlow's runtime.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from graphwright.frontends.tensorflow.files import Model
from graphwright.frontends.tensorflow.nodes import (
    ARGUMENT,
    CALLS,
    FUNCTION_ATTRS,
    Function,
    Node,
    Nodes,
    Ref,
)
from graphwright.frontends.tensorflow.protos import AttrValue, GraphDef
from graphwright.frontends.tensorflow.tensors import code_of
from graphwright.ir.types import DType

_SETTINGS = ("config", "config_proto", "executor_type", "allowed_devices", "container")


def pruned(
    model: Model, nodes: Nodes, functions: Iterable[str], dtypes: Mapping[str, DType]
) -> bytes:
    """A GraphDef. Each argument becomes a placeholder of any shape, with its one of ``dtypes``."""
    graph = GraphDef(versions={"producer": model.producer})
    for node in nodes.values():
        if node.op == ARGUMENT:
            attrs = {
                "dtype": AttrValue(type=code_of(dtypes[node.name])),
                "shape": AttrValue(shape={"unknown_rank": True}),
            }
            node = Node(node.name, "Placeholder", attrs=attrs)
        _write(graph.node.add(), node, str)
    for name in functions:
        _write_function(graph.library.function.add(), model.library[name])
    graph.DiscardUnknownFields()
    return bytes(graph.SerializeToString())


def _write(proto: Any, node: Node, edge: Callable[[Ref], str]) -> None:
    proto.name, proto.op = node.name, node.op
    proto.input.extend([*map(edge, node.inputs), *(f"^{x}" for x in dict.fromkeys(node.after))])
    for key, value in node.attrs.items():
        calls = value.HasField("func") or value.list.func
        is_surveyed = not calls or key in FUNCTION_ATTRS.get(node.op, ())
        if is_surveyed and not key.startswith("_") and key not in _SETTINGS:
            proto.attr.add(key=key, value=value)


def _write_function(proto: Any, function: Function) -> None:
    proto.signature.CopyFrom(function.proto.signature)
    del proto.signature.control_output[:]
    edge = partial(_edge, function)
    for node in function.nodes.values():
        if node.op != ARGUMENT:
            _write(proto.node_def.add(), node, edge)
    for output, ref in zip(proto.signature.output_arg, function.results):
        proto.ret.add(key=output.name, value=edge(ref))
    for name in dict.fromkeys(function.effects):
        proto.signature.control_output.append(name)
        proto.control_ret.add(key=name, value=name)


def _edge(function: Function, ref: Ref) -> str:
    if function.nodes[ref.node].op in CALLS:  # It may have been written as a node of its own op.
        return f"{ref.node}:output:{ref.port}"
    return function.edges.get(ref, ref.node)
