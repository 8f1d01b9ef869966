"""Ops that are defined by a body: the model's own functions, and the standard's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from onnx import AttributeProto, FunctionProto, NodeProto, OperatorSetIdProto, TypeProto
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError

from graphwright.emitters.onnx.signature import type_proto
from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.onnx.attributes import Schema
from graphwright.frontends.onnx.blocks import Block, Step, domain_name, function_block
from graphwright.ir.graph import Value
from graphwright.ir.types import fixed_sizes

Opsets = dict[str, int]

_MAX_VERSION = 2**31 - 1


def opset_versions(imports: Iterable[OperatorSetIdProto]) -> Opsets:
    """The version of each imported domain."""
    opsets = {domain_name(entry.domain): entry.version for entry in imports}
    for domain, version in opsets.items():
        if not 0 <= version <= _MAX_VERSION:
            raise ModelError(f"there is no opset {version} of the domain {domain!r}")
    return opsets


@dataclass
class Function:
    """A body, and the defaults of the attributes that it refers to."""

    proto: FunctionProto
    defaults: dict[str, AttributeProto]

    @cached_property
    def block(self) -> Block:
        return function_block(self.proto)

    @cached_property
    def opsets(self) -> Opsets:
        return opset_versions(self.proto.opset_import)


class LocalFunctions:
    """The functions that a model defines."""

    def __init__(self, protos: Iterable[FunctionProto]) -> None:
        self._functions = {
            (domain_name(proto.domain), proto.name, proto.overload): Function(
                proto, {attribute.name: attribute for attribute in proto.attribute_proto}
            )
            for proto in protos
        }

    def find(self, step: Step) -> Function | None:
        return self._functions.get((step.domain, step.op_type, step.proto.overload))


def has_standard_body(schema: Schema | None) -> bool:
    """Whether the standard defines an op in terms of others."""
    return schema is not None and bool(_fixed_versions(schema) or _tailored_versions(schema))


def _fixed_versions(schema: Schema) -> list[int]:
    return schema.definition.function_opset_versions  # type: ignore[attr-defined]


def _tailored_versions(schema: Schema) -> list[int]:
    return schema.definition.context_dependent_function_opset_versions  # type: ignore[attr-defined]


def standard_function(
    schema: Schema,
    step: Step,
    inputs: Sequence[Value | None],
    attributes: Iterable[AttributeProto],
) -> Function:
    """The standard's body for a node, which may depend on its attributes and input types."""
    definition = schema.definition
    if versions := _fixed_versions(schema):
        body = definition.get_function_with_opset_version(min(versions))  # type: ignore[attr-defined]
    else:
        node = NodeProto(op_type=step.op_type, domain=step.domain, attribute=attributes)
        node.input.extend(step.inputs)
        node.output.extend(step.outputs)
        types = [type_proto(x.type, fixed_sizes(x.type)) if x else TypeProto() for x in inputs]
        try:
            body = definition.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
                min(_tailored_versions(schema)),
                node.SerializeToString(),
                [type_.SerializeToString() for type_ in types],
            )
        except (RuntimeError, ValueError, IndexError, InferenceError, ValidationError) as error:
            raise ModelError(str(error)) from None
    if not body:
        raise UnsupportedError("it is not supported with these inputs and attributes")
    defaults = {name: attribute.default_value for name, attribute in definition.attributes.items()}
    proto = FunctionProto.FromString(body)
    # A body lists even the optional outputs that it leaves out. As extra inputs, they are absent.
    defined = {name for inner in proto.node for name in inner.output}.union(proto.input)
    proto.input.extend(name for name in proto.output if name not in defined)
    return Function(proto, {k: a for k, a in defaults.items() if a.type})
