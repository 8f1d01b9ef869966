"""Fitting a call to its operator's schema in a given opset."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper

from graphwright.emitters.onnx.calls import Call, require
from graphwright.errors import UnsupportedError
from graphwright.ir import Node, SequenceType, TensorType, Type, Value
from graphwright.ir.types import DType

NEWEST = onnx.defs.onnx_opset_version()

_VALUE_SINCE = {
    ("Pad", "mode", "wrap"): 19,
    ("Resize", "coordinate_transformation_mode", "half_pixel_symmetric"): 19,
    ("ScatterElements", "reduction", "max"): 18,
    ("ScatterElements", "reduction", "min"): 18,
    ("ScatterND", "reduction", "max"): 18,
    ("ScatterND", "reduction", "min"): 18,
}
"""Attribute values that are newer than their attribute."""

_FORMER_NAMES = {"constant_value": "value", "K": "k"}
"""Operands that had another name when they were attributes."""


@dataclass(frozen=True)
class Slot:
    """An operand or a result. Slots with the same ``variable`` must have the same type."""

    name: str
    types: frozenset[str]
    variable: str | None


class Schema:
    """What the emitter needs of ``onnx.defs.OpSchema``, whose properties are slow to read."""

    def __init__(self, source: onnx.defs.OpSchema) -> None:
        def slot(formal: Any) -> Slot:
            variable = formal.type_str if formal.is_homogeneous else None
            return Slot(formal.name, frozenset(formal.types), variable)

        self.inputs = [slot(formal) for formal in source.inputs]
        self.outputs = [slot(formal) for formal in source.outputs]
        self.min_inputs, self.max_inputs = source.min_input, source.max_input
        self.max_outputs = source.max_output
        attributes: dict[str, Any] = source.attributes
        self.attr_types = {key: int(attr.type) for key, attr in attributes.items()}
        self.defaults = {
            key: _comparable(helper.get_attribute_value(attr.default_value))
            for key, attr in attributes.items()
            if attr.default_value.type
        }

    def input(self, index: int) -> Slot:
        return self.inputs[min(index, len(self.inputs) - 1)]

    def output(self, index: int) -> Slot:
        return self.outputs[min(index, len(self.outputs) - 1)]


@cache
def find_schema(kind: str, opset: int) -> Schema | None:
    """The schema of ``kind``, if ``opset`` has the op and does not deprecate it."""
    if not onnx.defs.has(kind, opset):
        return None
    source = onnx.defs.get_schema(kind, opset)
    return None if source.deprecated else Schema(source)


@cache
def tensor_name(dtype: DType) -> str:
    """How schemas name a tensor of ``dtype``."""
    try:
        code = helper.np_dtype_to_tensor_dtype(dtype)
    except (KeyError, ValueError):
        raise UnsupportedError(f"ONNX has no dtype {dtype}") from None
    return f"tensor({onnx.TensorProto.DataType.Name(code).lower()})"


def _type_name(type_: Type) -> str:
    if isinstance(type_, TensorType):
        return tensor_name(type_.dtype)
    return (
        f"{'seq' if isinstance(type_, SequenceType) else 'optional'}({_type_name(type_.element)})"
    )


def _comparable(attr: Any) -> Any:
    """An attribute as ONNX would store it."""
    if isinstance(attr, list | tuple):
        return tuple(map(_comparable, attr))
    if isinstance(attr, float):
        with np.errstate(over="ignore"):
            return float(np.float32(attr))
    return attr.decode() if isinstance(attr, bytes) else attr


def fit_form(node: Node, call: Call, opset: int) -> Schema:
    """Give ``call`` the operands and attributes that ``opset`` has, or raise why it cannot."""
    schema, newest = find_schema(call.kind, opset), find_schema(call.kind, NEWEST)
    if schema is None:
        raise UnsupportedError(f"this opset has no {call.kind}")
    newest = newest or schema
    _operands_to_attributes(call, schema, newest)
    while call.inputs and call.inputs[-1] is None and len(call.inputs) > schema.min_inputs:
        call.inputs.pop()
    require(len(call.inputs) >= schema.min_inputs, "an operand that this opset needs is absent")
    require(len(node.outputs) <= schema.max_outputs, "this opset gives fewer results")
    kept = {}
    for key, attr in call.attrs.items():
        if attr is None or (isinstance(attr, tuple) and not attr):
            continue
        if isinstance(attr, np.dtype):
            tensor_name(attr)
            attr = helper.np_dtype_to_tensor_dtype(attr)
        if isinstance(attr, str):
            since = _VALUE_SINCE.get((call.kind, key, attr), 0)
            require(opset >= since, f"{key}={attr} needs opset {since}")
        defaults = (schema if key in schema.attr_types else newest).defaults
        if key not in defaults or defaults[key] != _comparable(attr):
            require(key in schema.attr_types, f"this opset has no attribute {key}")
            kept[key] = attr
    call.attrs = kept
    return schema


def _operands_to_attributes(call: Call, schema: Schema, newest: Schema) -> None:
    for index, value in enumerate(call.inputs):
        if index < schema.max_inputs or value is None:
            continue
        operand = newest.input(index).name
        key = _FORMER_NAMES.get(operand, operand)
        require(key in schema.attr_types, f"this opset has no operand {operand}")
        require(value.known is not None, f"this opset needs a constant for {operand}")
        items = tuple(value.known.ravel().tolist())
        is_list = schema.attr_types[key] in (onnx.AttributeProto.INTS, onnx.AttributeProto.FLOATS)
        call.attrs[key] = items if is_list else items[0]
    del call.inputs[schema.max_inputs :]


def check_types(node: Node, call: Call, schema: Schema) -> None:
    """Raise unless the schema allows the types of the operands and the results."""
    slots = [(schema.input(i), value) for i, value in enumerate(call.inputs)]
    slots += [(schema.output(i), value) for i, value in enumerate(node.outputs)]
    bound: dict[str, str] = {}
    for slot, value in slots:
        if isinstance(value, Value):
            name = _type_name(value.type)
            require(name in slot.types, f"in this opset, {slot.name} cannot be {name}")
            if slot.variable is not None:
                first = bound.setdefault(slot.variable, name)
                require(first == name, f"this opset cannot mix {first} and {name}")
