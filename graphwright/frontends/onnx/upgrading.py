"""A model of an opset before 7, rewritten so that ONNX Runtime has kernels for it.

This serves verification only, and shares nothing with the converters of those opsets.
``onnx.version_converter`` will not do: it misplaces a broadcast that has an ``axis``.
"""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from graphwright.frontends.onnx.attributes import HINTS, find_schema
from graphwright.frontends.onnx.blocks import domain_name
from graphwright.frontends.onnx.functions import opset_versions

_OPSET = 7
_MOST_AXES = 64
_BINARY = {"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Less", "Greater"}


class _NoNewerForm(Exception):
    """A node's meaning cannot be given in opset 7 from the node alone."""


def upgraded(model: ModelProto) -> ModelProto | None:
    """A copy in opset 7, or None if the model is no older or cannot be rewritten."""
    opset = opset_versions(model.opset_import).get("", _OPSET)
    if opset >= _OPSET or model.functions:
        return None
    copy = deepcopy(model)
    try:
        _upgrade_graph(copy.graph, opset)
    except (_NoNewerForm, LookupError, ValueError, TypeError, AttributeError):
        # Nodes that no output needs have not been checked, and may be malformed.
        return None
    for entry in copy.opset_import:
        if not domain_name(entry.domain):
            entry.version = _OPSET
    return copy


def _upgrade_graph(graph: GraphProto, opset: int) -> None:
    stored = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    nodes: list[NodeProto] = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _upgrade_graph(attribute.g, opset)
            elif node.op_type == "Constant":
                stored.update(dict.fromkeys(node.output, tuple(attribute.t.dims)))
        schemas = [find_schema(domain_name(node.domain), node.op_type, v) for v in (opset, _OPSET)]
        old, new = (schema and schema.definition.since_version for schema in schemas)
        nodes += [deepcopy(node)] if old in (None, new) else _upgrade_node(node, stored)
    del graph.node[:]
    graph.node.extend(nodes)


def _upgrade_node(node: NodeProto, stored: dict[str, tuple[int, ...]]) -> list[NodeProto]:
    kind, inputs, before = node.op_type, list(node.input), []
    attrs: dict[str, Any] = {
        a.name: helper.get_attribute_value(a) for a in node.attribute if a.name not in HINTS
    }
    broadcasts = attrs.pop("broadcast", 0)
    if not attrs.pop("is_test", 1) or (kind in ("Tile", "Split") and len(inputs) > 1):
        raise _NoNewerForm
    if kind in _BINARY:
        axis = attrs.pop("axis", None)
        if broadcasts and axis is not None and stored.get(inputs[-1]) != ():
            return _aligned_at(node, axis)
    elif kind == "PRelu":
        if (slope := stored.get(inputs[-1])) is None:
            raise _NoNewerForm
        if len(slope) == 1 and slope[0] > 1:
            return _aligned_at(node, 1)
    elif kind == "Reshape":
        inputs.append(f"{node.output[0]}/shape")
        before = [_integers(inputs[-1], attrs.pop("shape", []))]
    elif kind == "Cast":
        attrs["to"] = TensorProto.DataType.Value(attrs["to"].decode().upper())
    elif kind == "Concat":
        attrs.setdefault("axis", 1)
    elif kind == "Pad":
        attrs["pads"] = attrs.pop("paddings")
    elif kind == "Selu":
        attrs = {"alpha": 1.6732, "gamma": 1.0507} | attrs
    elif kind == "Upsample":
        attrs["scales"] = [1.0, 1.0, attrs.pop("height_scale"), attrs.pop("width_scale")]
        attrs["mode"] = attrs.get("mode", b"nearest").removeprefix(b"bi")
    elif "p" in attrs:
        if not float(attrs["p"]).is_integer():
            raise _NoNewerForm
        attrs["p"] = int(attrs["p"])
    attrs = {name: attr for name, attr in attrs.items() if attr != []}
    return [*before, helper.make_node(kind, inputs, node.output, node.name, **attrs)]


def _integers(name: str, items: list[int]) -> NodeProto:
    tensor = numpy_helper.from_array(np.array(items, np.int64))
    return helper.make_node("Constant", [], [name], value=tensor)


def _aligned_at(node: NodeProto, axis: int) -> list[NodeProto]:
    """Start the second operand at ``axis``. With all axes reversed, that needs neither rank."""
    if not 0 <= axis <= _MOST_AXES or len(node.input) != 2:
        raise _NoNewerForm
    a, b, shape, ones, longer, aligned, y = (f"{node.output[0]}/aligned{i}" for i in range(7))
    return [
        helper.make_node("Transpose", node.input[:1], [a]),
        helper.make_node("Transpose", node.input[1:], [b]),
        helper.make_node("Shape", [b], [shape]),
        _integers(ones, [1] * axis),
        helper.make_node("Concat", [shape, ones], [longer], axis=0),
        helper.make_node("Reshape", [b, longer], [aligned]),
        helper.make_node(node.op_type, [a, aligned], [y], node.name),
        helper.make_node("Transpose", [y], node.output),
    ]
