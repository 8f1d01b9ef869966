"""The walk that converts a block's nodes, inlining functions and tracing subgraphs."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from onnx import AttributeProto, NodeProto

from graphwright.errors import GraphwrightError, ModelError, ShapeError, UnsupportedError
from graphwright.frontends.common.plugins import DEFINITIONS
from graphwright.frontends.onnx.attributes import HINTS, decode, find_schema
from graphwright.frontends.onnx.blocks import Block, Step, check_nesting, graph_block
from graphwright.frontends.onnx.functions import (
    Function,
    LocalFunctions,
    Opsets,
    has_standard_body,
    standard_function,
)
from graphwright.frontends.onnx.plugins.tracing import Use, expand
from graphwright.frontends.onnx.registry import Body, Call, find_converter, find_early_form
from graphwright.frontends.onnx.scopes import Scopes
from graphwright.frontends.onnx.tensors import Storage
from graphwright.ir.builder import as_value, credited_to, current, op
from graphwright.ir.graph import Origin, Role, UnknownRank, Value, constant
from graphwright.ir.types import INT32, STRING


class _Attribute(NamedTuple):
    proto: AttributeProto
    value: Any


@dataclass(frozen=True)
class Frame:
    """What the nodes of a block can see. Inside a function, ``caller`` is the call's origin."""

    opsets: Opsets
    values: ChainMap[str, Value | None] = field(default_factory=ChainMap)
    attributes: dict[str, _Attribute] = field(default_factory=dict)
    caller: Origin | None = None
    depth: int = 0


@dataclass
class Importer:
    """Appends the nodes of one model's blocks to the graph that is being built."""

    storage: Storage
    functions: LocalFunctions
    scopes: Scopes
    custom: list[Use] = field(default_factory=list)
    """The nodes that plug-ins have defined so far."""

    def run(self, block: Block, outer: Frame, inputs: Sequence[Value | None]) -> list[Any]:
        """The outputs of ``block`` for ``inputs``."""
        check_nesting(outer.depth)
        if len(inputs) != len(block.inputs):
            raise ModelError(f"a body takes {len(block.inputs)} inputs, but gets {len(inputs)}")
        local = dict(zip(block.inputs, inputs))
        for name, value in local.items():
            if value is not None and not value.name:
                value.name = name
        for name, tensor in block.initializers.items():
            local[name] = constant(self.storage.array(tensor), Role.BUFFER, name)
        frame = replace(outer, values=outer.values.new_child(local), depth=outer.depth + 1)
        for step in block.steps:
            with credited_to(frame.caller or Origin(step.name, self.scopes.of(step))):
                local.update(self._outputs(step, frame, block.read))
        return [frame.values[name] for name in block.outputs]

    def _outputs(self, step: Step, frame: Frame, read: set[str]) -> dict[str, Value | None]:
        """The results of a node that are read, by name. Errors gain the node's label."""
        try:
            returned = self._convert(step, frame, read)
        except UnknownRank:
            raise UnsupportedError(
                f"{step.label} needs to know how many axes its inputs have. "
                "Give the model's input shapes with --shape."
            ) from None
        except GraphwrightError as error:
            if str(error).startswith(step.label):
                raise
            cause = str(error).removeprefix(f"{step.op_type} node on ")
            joint = ": " if cause == str(error) else " on "
            raise type(error)(f"{step.label}{joint}{cause}") from None
        results = list(returned) if isinstance(returned, list | tuple) else [returned]
        outputs: dict[str, Value | None] = {}
        for index, name in enumerate(step.outputs):
            if name in read:
                if index >= len(results) or results[index] is None:
                    raise UnsupportedError(f"{step.label}: its output {name!r} is not supported")
                outputs[name] = value = as_value(results[index])
                if frame.caller is None and not value.name:
                    value.name = name
        return outputs

    def _convert(self, step: Step, frame: Frame, read: set[str]) -> Any:
        if step.condition is not None:
            table, condition = (frame.values.get(name) for name in step.reads)
            if table and condition and table.has_rank and table.shape == (1,):
                with credited_to(Origin(scope=current().origin.scope)):  # Its name is a message.
                    op.Check(_all_hold(condition), message=step.message)
            return []
        inputs = [frame.values[name] if name else None for name in step.inputs]
        attributes = self._attributes(step, frame)
        if function := self.functions.find(step):
            return self._inline(function, frame, inputs, attributes)
        if step.operator in DEFINITIONS:
            return self._expand_custom(step, inputs, attributes, read)
        opset = frame.opsets.get(step.domain, 1)
        schema = find_schema(step.domain, step.op_type, opset)
        protos = {name: attribute.proto for name, attribute in attributes.items()}
        if schema is not None:
            schema.check(protos)
            for index, value in enumerate(inputs):
                if value is not None and value.dtype == STRING:
                    schema.check_takes_text(index)
        if convert := find_early_form(step, opset) or find_converter(step):
            attrs = {name: given.value for name, given in attributes.items() if name not in HINTS}
            try:
                call = Call(step, opset, schema, read, self.standard_node)
                return call.run(convert, inputs, attrs)
            except (ValueError, IndexError, ArithmeticError) as error:
                raise ShapeError(f"its inputs and attributes do not fit ({error})") from error
        if schema is None or not has_standard_body(schema):
            raise UnsupportedError(f"graphwright does not have the operator {step.operator}")
        function = standard_function(schema, step, inputs, map(_renamed, protos.items()))
        return self._inline(function, frame, inputs, attributes)

    def _expand_custom(
        self,
        step: Step,
        inputs: list[Value | None],
        attributes: dict[str, _Attribute],
        read: set[str],
    ) -> list[Value]:
        attrs = {name: attribute.value for name, attribute in attributes.items()}
        needed = max((i + 1 for i, name in enumerate(step.outputs) if name in read), default=0)
        expansion = partial(expand, DEFINITIONS[step.operator], self.standard_node, attrs, needed)
        self.custom.append(Use(step, inputs, expansion))
        return expansion(inputs)

    def standard_node(
        self, node: NodeProto, opset: int, inputs: Sequence[Value | None]
    ) -> list[Any]:
        """The outputs of a node that a plug-in or a converter asks for."""
        values = ChainMap(dict(zip(node.input, inputs)))
        frame = Frame({"": opset}, values, caller=current().origin)
        return list(self._outputs(Step(node, 0), frame, set(node.output)).values())

    def _attributes(self, step: Step, frame: Frame) -> dict[str, _Attribute]:
        attributes = {}
        for proto in step.proto.attribute:
            if not proto.ref_attr_name:
                attributes[proto.name] = self._attribute(proto, step.blocks.get(proto.name), frame)
            elif proto.ref_attr_name in frame.attributes:
                attributes[proto.name] = frame.attributes[proto.ref_attr_name]
        return attributes

    def _attribute(self, proto: AttributeProto, block: Block | None, frame: Frame) -> _Attribute:
        if proto.type != AttributeProto.GRAPH:
            return _Attribute(proto, decode(proto, self.storage))
        trace = partial(self.run, block or graph_block(proto.g), frame)
        return _Attribute(proto, Body(proto.g, trace))

    def _inline(
        self,
        function: Function,
        frame: Frame,
        inputs: list[Value | None],
        attributes: dict[str, _Attribute],
    ) -> list[Any]:
        inner = Frame(frame.opsets | function.opsets, caller=current().origin, depth=frame.depth)
        for name, proto in function.defaults.items():
            inner.attributes[name] = self._attribute(proto, None, inner)
        inner.attributes.update(attributes)
        absent = [None] * (len(function.block.inputs) - len(inputs))
        return self.run(function.block, inner, inputs + absent)


def _all_hold(conditions: Value) -> Value:
    if conditions.has_rank and all(size == 1 for size in conditions.shape):
        return conditions
    return op.ReduceMin(op.Cast(conditions, to=INT32), keepdims=False) > 0


def _renamed(item: tuple[str, AttributeProto]) -> AttributeProto:
    """An attribute under the name that its node gives it, which a reference may have changed."""
    proto = AttributeProto()
    proto.CopyFrom(item[1])
    proto.name = item[0]
    return proto
