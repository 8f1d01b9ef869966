"""Turning an exported program into a graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.torch.aten.registry import value_of
from graphwright.frontends.torch.export.conditions import (
    Condition,
    enforce,
    equalities,
    range_conditions,
)
from graphwright.frontends.torch.export.decomposition import with_known_ops
from graphwright.frontends.torch.export.guards import enforce_guards
from graphwright.frontends.torch.export.interpreter import Interpreter
from graphwright.frontends.torch.export.signature import output_names
from graphwright.frontends.torch.export.tensors import numpy_dtype, shared_array
from graphwright.ir import Dim, Graph, Role, TensorType, Value, dims
from graphwright.ir.names import unused_name
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.state import State
from graphwright.ir.types import INT64, Array
from graphwright.runtime.tensors.complex_numbers.tensor import (
    as_pairs,
    tensor_of_value,
    view_as_complex,
)
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.numbers import number
from graphwright.runtime.tensors.core.squeezed import output_value
from graphwright.runtime.torch import Tensor

_ROLES = {
    InputKind.PARAMETER: Role.PARAMETER,
    InputKind.BUFFER: Role.BUFFER,
    InputKind.CONSTANT_TENSOR: Role.LITERAL,
}


@dataclass
class Labels:
    """What to call the parts of a program. ``inputs`` has a name for each leaf of its arguments."""

    inputs: Sequence[str]
    symbols: dict[tuple[str, int], str] = field(default_factory=dict)
    """The names of symbolic sizes, by input and axis."""
    classes: dict[str, str] = field(default_factory=dict)
    """The class of each module, by its path."""


def user_inputs(program: Any) -> list[Any]:
    """The placeholders for the leaves of the program's arguments."""
    pairs = zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs)
    return [node for node, spec in pairs if spec.kind == InputKind.USER_INPUT]


def from_exported(
    program: Any, guards: Sequence[str] = (), *, gaps: bool = False, state: Sequence[str] = ()
) -> Graph:
    """The simplified graph of a ``torch.export.ExportedProgram``, which shares its weights."""
    labels = Labels([node.name for node in user_inputs(program)])
    return convert(program, labels, range_conditions(program), gaps, guards, state)


def convert(
    program: Any,
    labels: Labels,
    conditions: Sequence[Condition],
    gaps: bool,
    guards: Sequence[str] = (),
    state: Sequence[str] = (),
) -> Graph:
    """The simplified graph of ``program``. It refuses sizes that break a condition or a guard.

    With ``gaps``, an op that cannot be converted leaves a gap in the graph. The buffers in
    ``state``, which the program writes to, become the graph's state in that order.
    """
    graph = Graph()
    sizes: dict[Any, Dim] = {}
    inputs = [
        _declare(graph, name, node.meta.get("val"), labels, sizes)
        for name, node in zip(labels.inputs, user_inputs(program), strict=True)
    ]
    held = {target: _declare_buffer(graph, program, target) for target in state}
    conditions = [*conditions, *equalities(program)]
    program = with_known_ops(program, gaps)
    with tracing.tracing(graph) as trace:
        enforce(conditions, sizes)
        arguments = [make() for make in inputs]
        enforce_guards(guards, dict(zip(labels.inputs, arguments)))
        given = iter(arguments)
        buffers = {target: tensor_of_value(value).clone() for target, value in held.items()}

        def operand(spec: Any) -> Any:
            if spec.kind == InputKind.USER_INPUT:
                return next(given)
            return buffers[spec.target] if spec.target in held else _weight(program, spec, trace)

        operands = list(map(operand, program.graph_signature.input_specs))
        interpreter = Interpreter(dict(labels.classes), sizes if gaps else None)
        returned = interpreter.run(program.graph_module, *operands)
        _set_outputs(graph, program, returned, buffers)
        _add_state(graph, program, held, buffers)
    simplify(graph)
    return graph


def _declare(graph: Graph, name: str, fake: Any, labels: Labels, sizes: dict[Any, Dim]) -> Any:
    """Add an input, unless export has fixed it. The result gives the operand, under tracing."""
    if isinstance(fake, torch.SymInt):
        count = graph.add_input(name, TensorType(INT64, ()))
        return lambda: number(count)
    if not isinstance(fake, torch.Tensor):
        return lambda: fake
    shape: list[Dim] = []
    for axis, size in enumerate(fake.shape):
        if isinstance(size, int) or size.node.expr.is_number:
            shape.append(int(size))
            continue
        label = labels.symbols.get((name, axis))
        unnamed = sizes.get(size.node.expr, dims.symbol(f"{name}_dim{axis}"))
        shape.append(unnamed if label is None else dims.symbol(label))
        # The first is the symbol that torch began with, and the second what it has become.
        sizes[size.node._expr] = shape[-1]
        sizes.setdefault(size.node.expr, shape[-1])
    value = graph.add_input(name, TensorType(numpy_dtype(fake.dtype), tuple(shape)))
    return lambda: tensor_of_value(value)


def _stored(program: Any, target: str) -> Array:
    stored = program.state_dict if target in program.state_dict else program.constants
    return shared_array(stored[target], target)


def _declare_buffer(graph: Graph, program: Any, target: str) -> Value:
    array, taken = _stored(program, target), {value.name for value in graph.inputs}
    return graph.add_input(unused_name(target, taken), TensorType(array.dtype, array.shape))


def _add_state(
    graph: Graph, program: Any, held: Mapping[str, Value], buffers: Mapping[str, Tensor]
) -> None:
    taken = {*graph.output_names, *(value.name for value in graph.inputs)}
    for target, value in held.items():
        name, first = unused_name(f"next_{target}", taken), _stored(program, target)
        new = output_value(buffers[target])
        graph.set_outputs([*graph.outputs, new], [*graph.output_names, name])
        graph.state.append(State(name, value.name, first.copy() if first.any() else None))


def _weight(program: Any, spec: Any, trace: tracing.Trace) -> Any:
    """A tensor on torch's memory. Tied weights have one identity, and take the first name."""
    if spec.kind not in _ROLES:
        raise UnsupportedError(f"the program's input {spec.arg.name} is not a tensor")
    array = _stored(program, spec.target)
    tensor = Tensor.from_array(as_pairs(array))
    role = _ROLES[spec.kind]
    is_inline = role is Role.LITERAL and "lifted_tensor" in spec.target
    trace.weights.setdefault(tensor.identity, ("" if is_inline else spec.target, role))
    return view_as_complex(tensor) if array.dtype.kind == "c" else tensor


def _set_outputs(
    graph: Graph, program: Any, returned: Sequence[Any], buffers: dict[str, Tensor]
) -> None:
    """``buffers`` gains the new values that the program returns for them."""
    leaves = []
    for spec, result in zip(program.graph_signature.output_specs, returned, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            leaves.append(result)
        elif spec.kind == OutputKind.BUFFER_MUTATION and spec.target in buffers:
            buffers[spec.target] = result
        elif spec.kind != OutputKind.USER_INPUT_MUTATION:
            raise UnsupportedError(f"the model changes {spec.target}, which a graph cannot keep")
    kept = [index for index, x in enumerate(leaves) if not isinstance(x, str | None)]
    if not kept:
        raise ModelError("the model returns no tensor")
    taken = {value.name for value in graph.inputs}
    names = output_names(program.call_spec.out_spec, kept)
    graph.set_outputs(
        [
            output_value(x) if isinstance(x := leaves[index], Tensor) else value_of(x)
            for index in kept
        ],
        [f"output_{name}" if name in taken else name for name in names],
    )
