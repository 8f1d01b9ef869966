"""How ONNX ops become IR nodes.

An op whose ONNX form is its IR form needs nothing here: defining it in ``ir/ops`` is enough (as
"domain::Name" outside the default domain). Any other op gets a converter, in any module of
``converters``::

    @converter("Squeeze")
    def squeeze(call: Call, x: Value, given: Value | None = None, *, axes: Ints | None = None):
        return op.Squeeze(x, axes or given)

Inputs are positional, and None where absent. Attributes are keywords, converted as annotated
(``bool``, ``DType``, ``Ints`` and so on); tensors come as arrays and graphs as a ``Body``. The
result is a value or a list of them, which may stop short of the outputs that are not used.
An attribute that the function does not take is refused, unless it has the standard's default.
An op that once meant something else has a second converter, registered with ``early_form``.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from onnx import GraphProto, NodeProto, defs, helper

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.onnx.attributes import Schema, fit
from graphwright.frontends.onnx.blocks import Step
from graphwright.ir.builder import add_node
from graphwright.ir.graph import Value
from graphwright.ir.registry import OPS, lookup

Converter = Callable[..., Any]
F = TypeVar("F", bound=Converter)

_CONVERTERS: dict[tuple[str, str], Converter] = {}
_EARLY_FORMS: dict[str, tuple[int, Converter]] = {}


@dataclass(frozen=True)
class Body:
    """A graph attribute. Calling it on its inputs appends its nodes to the current graph."""

    proto: GraphProto
    trace: Callable[[Sequence[Value]], list[Value]]

    def __call__(self, *inputs: Value) -> list[Value]:
        return self.trace(inputs)


@dataclass
class Call:
    """What a converter can know of its node. ``opset`` is the version of the node's domain."""

    step: Step
    opset: int
    schema: Schema | None
    read: set[str]
    convert_node: Callable[[NodeProto, int, Sequence[Value | None]], list[Any]]

    @property
    def op_type(self) -> str:
        return self.step.op_type

    @property
    def output_count(self) -> int:
        """How many outputs the node lists, used or not."""
        return len(self.step.outputs)

    def uses(self, index: int) -> bool:
        """Whether anything reads the output at ``index``."""
        return index < self.output_count and self.step.outputs[index] in self.read

    def forward(self, *operands: Any, **attrs: Any) -> list[Value]:
        """Append the IR op of the same name. Attributes left out get the standard's defaults."""
        definition = lookup(self.step.operator)
        signature = definition.kernel or definition.decompose
        assert signature is not None
        keywords = fit(signature, self._defaults | attrs, self._defaults)
        return list(add_node(definition.name, operands, keywords).outputs)

    def as_standard(self, *operands: Value | None, **attrs: Any) -> list[Value]:
        """Convert the node as the standard op of the same name, in the newest opset."""
        if not defs.has(self.op_type):
            raise UnsupportedError("it needs a newer version of the onnx package")
        inputs = ["" if value is None else f"input{i}" for i, value in enumerate(operands)]
        outputs = [f"output{i}" for i in range(defs.get_schema(self.op_type).max_output)]
        node = helper.make_node(self.op_type, inputs, outputs, self.step.title, **attrs)
        return self.convert_node(node, defs.onnx_opset_version(), operands)

    def run(self, function: Converter, inputs: list[Value | None], attrs: dict[str, Any]) -> Any:
        """Call a converter, having checked that the node suits its signature."""
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        keywords = fit(function, attrs, self._defaults)
        least, most, required = _demands(function)
        if most is not None and len(inputs) > most:
            raise ModelError(f"it takes at most {most} inputs, not {len(inputs)}")
        if len(inputs) < least or any(value is None for value in inputs[:least]):
            raise ModelError(f"it needs its first {least} inputs")
        if missing := required - keywords.keys():
            raise ModelError(f"the attribute {min(missing)} is missing")
        return function(self, *inputs, **keywords)

    @property
    def _defaults(self) -> dict[str, Any]:
        return {} if self.schema is None else self.schema.defaults


@cache
def _demands(function: Converter) -> tuple[int, int | None, set[str]]:
    """The fewest and the most inputs that a converter takes, and the attributes that it needs."""
    parameters = list(inspect.signature(function).parameters.values())[1:]
    positional = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    return (
        sum(p.default is p.empty for p in positional),
        None if variadic else len(positional),
        {p.name for p in parameters if p.kind is p.KEYWORD_ONLY and p.default is p.empty},
    )


def converter(*op_types: str, domain: str = "") -> Callable[[F], F]:
    """Register a function as the converter of these ops, in all their versions."""

    def register(function: F) -> F:
        for op_type in op_types:
            assert (domain, op_type) not in _CONVERTERS, f"{op_type} has two converters"
            _CONVERTERS[domain, op_type] = function
        return function

    return register


def early_form(*op_types: str, before: int) -> Callable[[F], F]:
    """Register a function as the converter of these standard ops in the opsets ``before`` one."""

    def register(function: F) -> F:
        _EARLY_FORMS.update(dict.fromkeys(op_types, (before, function)))
        return function

    return register


def find_early_form(step: Step, opset: int) -> Converter | None:
    """The converter that takes the place of the usual one in ``opset``, if there is one."""
    before, function = _EARLY_FORMS.get(step.operator, (0, None))
    return function if opset < before else None


def converted_operators() -> set[tuple[str, str]]:
    """The domain and name of each op that has a converter."""
    return set(_CONVERTERS)


def find_converter(step: Step) -> Converter | None:
    """The converter for a node's op, if it has one or needs none."""
    if found := _CONVERTERS.get((step.domain, step.op_type)):
        return found
    # The IR's own ops, such as Linear, are not what a file means by those names.
    return (
        Call.forward if step.operator in OPS and (step.domain or defs.has(step.op_type)) else None
    )
