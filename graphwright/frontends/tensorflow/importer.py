"""Converting blocks of TensorFlow's nodes into nodes of the IR. Calls are inlined."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphwright.errors import GraphwrightError, ModelError, ShapeError, UnsupportedError
from graphwright.frontends.tensorflow import control, structuring
from graphwright.frontends.tensorflow import operators as operators
from graphwright.frontends.tensorflow.nodes import (
    ARGUMENT,
    CALLS,
    VARIABLES,
    Block,
    Node,
    folder_of,
)
from graphwright.frontends.tensorflow.operators.lists import TensorList
from graphwright.frontends.tensorflow.operators.resources import Variable
from graphwright.frontends.tensorflow.registry import CONVERTERS, Opaque
from graphwright.frontends.tensorflow.survey import MAX_NODES, Survey
from graphwright.frontends.tensorflow.variables import Variables, identity_of
from graphwright.ir import Origin, Role, UnknownRank, Value, constant
from graphwright.ir.builder import credited_to

KNOWN_OPS = {
    *CONVERTERS,
    *CALLS,
    *VARIABLES,
    *control.OPS,
    *(prefix + name for name in structuring.OPS for prefix in ("", "Ref")),
    *(ARGUMENT, "Const", "LoopCond"),
}

Scope = Mapping[str, Sequence[Any]]
"""The results of the nodes that have run."""


class _NodeError(Exception):
    """Marks an error that already names its node."""


@dataclass
class Importer:
    """``state`` has the variables that are known to be assigned, with their values so far."""

    survey: Survey
    stored: Variables
    state: list[Variable] = field(default_factory=list)
    variables: dict[str, Variable] = field(default_factory=dict)
    constants: dict[tuple[str, int], Value] = field(default_factory=dict)
    _bodies: dict[str, Block] = field(default_factory=dict)
    _steps: int = 0

    def body(self, name: str) -> Block:
        if name not in self._bodies:
            x = self.survey.library[name]
            self._bodies[name] = structuring.structure(x.nodes, x.arguments, x.results, x.effects)
        return self._bodies[name]

    def run(self, block: Block, arguments: Sequence[Any], outer: Scope, prefix: str) -> list[Any]:
        if len(arguments) != len(block.arguments):
            raise ModelError(f"{len(block.arguments)} arguments are needed, not {len(arguments)}")
        own = {name: [x] for name, x in zip(block.arguments, arguments)}
        scope: Scope = ChainMap(own, outer)  # type: ignore[arg-type]
        self._steps += len(block.nodes) + 1
        if self._steps > MAX_NODES:  # A loop's body is converted again when its types widen.
            raise ModelError(f"converting its loops takes more than {MAX_NODES:,} nodes")
        for node in block.nodes:
            if node.op != ARGUMENT:
                own[node.name] = self._step(node, scope, prefix)
        return [_output(scope, *ref) for ref in block.results]

    def _step(self, node: Node, scope: Scope, prefix: str) -> list[Any]:
        name = prefix + node.name
        try:
            with credited_to(Origin(name)):
                operands = [_output(scope, *ref) for ref in node.inputs]
                results = self._convert(node, operands, scope, prefix)
        except UnknownRank:
            error: Exception = UnsupportedError("the rank of an operand is not known")
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as cause:
            error = ModelError(f"its operands or attributes are not valid: {cause}")
            error.__cause__ = cause
        except GraphwrightError as cause:
            if isinstance(cause.__cause__, _NodeError):
                raise
            error = cause
        else:
            for port, y in enumerate(results):
                if isinstance(y, Value) and y.producer is not None and not y.name:
                    y.name = f"{name}:{port}" if port else name
            return results
        raise type(error)(f"{node.op.lstrip('_')} node {name!r}: {error}") from _NodeError(error)

    def _convert(self, node: Node, operands: list[Any], scope: Scope, prefix: str) -> list[Any]:
        if node.op == "Const":
            return [self._constant(node, prefix)]
        if node.op in VARIABLES:
            return [self.variable(node)]
        if node.op in CALLS:
            return self.run(self.body(node.attr("f")), operands, {}, folder_of(prefix + node.name))
        if node.op in control.OPS:
            return control.OPS[node.op](control.Site(self, node, scope, prefix), *operands)
        if node.op not in CONVERTERS:
            raise UnsupportedError("graphwright does not have this operator")
        converter = CONVERTERS[node.op]
        return converter(node, list(map(tensor, operands)) if converter.tensors_only else operands)

    def _constant(self, node: Node, prefix: str) -> Value:
        """A function that is called twice shares its constants."""
        key = node.name, id(node.attrs)
        if key not in self.constants:
            data = node.attr("value")
            role = Role.BUFFER if data.ndim else Role.LITERAL
            self.constants[key] = constant(data, role, prefix + node.name)
        return self.constants[key]

    def variable(self, node: Node) -> Variable:
        if (name := identity_of(node)) not in self.variables:
            value = constant(self.stored.value(node), Role.BUFFER, node.name)
            declared = node.attr("shape")
            if value.dtype != node.attr("dtype") or not _fits(value, declared):
                raise ModelError(f"the checkpoint's value for it is a {value.type}")
            self.variables[name] = Variable(node, value)
        return self.variables[name]


def _fits(value: Value, sizes: Sequence[int | None] | None) -> bool:
    """Old files give an empty shape for one that is not known."""
    return not sizes or (
        len(sizes) == value.rank and all(a in (None, b) for a, b in zip(sizes, value.shape))
    )


def _output(scope: Scope, node: str, port: int) -> Any:
    if port >= len(scope[node]):
        raise ShapeError(f"the node {node!r} has no output {port}")
    return scope[node][port]


def tensor(item: Any) -> Value:
    """An operand as a value. TensorFlow 1 reads a variable by using it."""
    if isinstance(item, Variable):
        return item.value
    if isinstance(item, Opaque | TensorList):
        raise UnsupportedError(f"{item.description} cannot be used as a tensor")
    assert isinstance(item, Value)
    return item
