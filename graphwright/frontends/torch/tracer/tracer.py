"""Calling a module on traced tensors, and keeping what it records as a graph."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.torch.tracer import lists
from graphwright.frontends.torch.tracer.reporting import reporting
from graphwright.ir import Graph, Role, Scope, SequenceType, Type, Value
from graphwright.ir.builder import as_value
from graphwright.ir.passes.simplify import simplify
from graphwright.runtime.tensors.complex_numbers.tensor import ComplexTensor, tensor_of_value
from graphwright.runtime.tensors.core.numbers import Symbolic
from graphwright.runtime.tensors.core.squeezed import output_value
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.core.tracing import Trace, tracing


def trace_module(module: Any, inputs: Mapping[str, Type], *, emitted: bool = False) -> Graph:
    """The simplified graph of one of graphwright's modules, which may be an ``emitted`` one."""
    graph = Graph(type(module).__name__)
    values = [graph.add_input(name, type_) for name, type_ in inputs.items()]
    with reporting(f"{graph.name}.forward"), tracing(graph) as trace:
        trace.is_emitted = emitted
        _register(module, trace)
        returned = call_module(module, list(inputs), *map(_argument, values))
        outputs = list(_flatten(returned, ()))
    if not outputs:
        raise ModelError(f"{graph.name}.forward returns no tensor")
    graph.set_outputs([value for _, value in outputs])
    if any(isinstance(key, str) for path, _ in outputs for key in path):
        graph.output_names = [_output_name(path) for path, _ in outputs]
    simplify(graph)
    return graph


def call_module(module: Any, names: Sequence[str], *inputs: Any) -> Any:
    """Inputs are passed by keyword if ``forward`` has all their names, and otherwise in order."""
    arguments = dict(zip(names, inputs))
    return module(**arguments) if _takes_keywords(module, arguments) else module(*inputs)


def _takes_keywords(module: Any, names: Mapping[str, Any]) -> bool:
    parameters = inspect.signature(module.forward).parameters.values()
    named = {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    kinds = {p.kind for p in parameters}
    return names.keys() <= named or kinds == {inspect.Parameter.VAR_KEYWORD}


def _register(model: Any, trace: Trace) -> None:
    """Tell the trace the names of weights and modules. A shared one keeps its first name."""
    named = {Role.PARAMETER: model.named_parameters(), Role.BUFFER: model.named_buffers()}
    for role, tensors in named.items():
        for name, tensor in tensors:
            trace.weights.setdefault(tensor.identity, (name, role))
    paths: dict[str, tuple[Scope, ...]] = {"": ()}
    for name, module in model.named_modules():
        if name:
            parent, _, own = name.rpartition(".")
            paths[name] = (*paths[parent], Scope(own, type(module).__name__))
            trace.module_paths.setdefault(id(module), paths[name])


def _argument(value: Value) -> Any:
    if isinstance(value.type, SequenceType):
        return [lists.Stretch.of(value)]
    if not value.has_rank:
        raise UnsupportedError(
            f"the input {value.name!r} is {value.type}: tracing needs a tensor with a known "
            "number of axes, or a list of them"
        )
    return tensor_of_value(value)


def _flatten(tree: Any, path: tuple[int | str, ...]) -> Iterator[tuple[Any, Value]]:
    """Each output, with the keys and positions that lead to it. None is left out."""
    if isinstance(tree, Tensor):
        yield path, output_value(tree)
    elif isinstance(tree, Symbolic | ComplexTensor):
        yield path, tree.value
    elif isinstance(tree, bool | int | float):
        yield path, as_value(tree)
    elif lists.is_open(tree):
        yield path, lists.sequence(tree)
    elif tree is not None:
        for key, item in _children(tree):
            yield from _flatten(item, (*path, key))


def _children(tree: Any) -> list[tuple[int | str, Any]]:
    if isinstance(tree, Mapping):
        return [(str(key), item) for key, item in tree.items()]
    if dataclasses.is_dataclass(tree):
        return [(field.name, getattr(tree, field.name)) for field in dataclasses.fields(tree)]
    if isinstance(tree, list | tuple):
        return list(zip(getattr(tree, "_fields", range(len(tree))), tree))
    raise UnsupportedError(f"forward returns a {type(tree).__name__}, which a graph cannot")


def _output_name(path: tuple[int | str, ...]) -> str:
    return "_".join(map(str, path if isinstance(path[0], str) else ("output", *path)))
