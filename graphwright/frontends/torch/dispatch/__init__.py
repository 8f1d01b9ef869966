"""Tracing a module of real torch in its dispatcher. Importing it imports torch.

The module runs on tensors with no data, and each op is lowered as it is called. Sizes are the IR's
own symbols, which makes that much faster than ``torch.export`` and lets a branch keep both sides.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any
from unittest import mock

import torch
from torch._export.utils import _compiling_state_context
from torch.utils import _pytree as pytree

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.torch.aten.numbers import require
from graphwright.frontends.torch.aten.registry import value_of
from graphwright.frontends.torch.dispatch import explorer, frames, tensors
from graphwright.frontends.torch.dispatch.calls import Call, call_each_way
from graphwright.frontends.torch.dispatch.explorer import Explorer, Plan, Refusal, Restart
from graphwright.frontends.torch.dispatch.formulas import Formula
from graphwright.frontends.torch.dispatch.numbers import formula_of, fuller_numbers, is_symbolic
from graphwright.frontends.torch.dispatch.operators import recording
from graphwright.frontends.torch.dispatch.solving import Example
from graphwright.frontends.torch.dispatch.standins import standing_in
from graphwright.frontends.torch.dispatch.tensors import Traced, Weights, inner_of
from graphwright.frontends.torch.export.signature import output_names, without_dataclasses
from graphwright.frontends.torch.export.tensors import numpy_dtype
from graphwright.frontends.torch.snapshot import Snapshot
from graphwright.ir import Graph, Node, TensorType, Value, building, dims
from graphwright.ir.names import scope_along
from graphwright.ir.passes.simplify import simplify
from graphwright.runtime.tensors.complex_numbers.tensor import tensor_of_value
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.squeezed import output_value

Symbols = dict[tuple[str, int], str]


def trace(module: Any, examples: Mapping[str, Any], spec: Any, symbols: Symbols) -> Graph:
    """The simplified graph of a module. ``spec`` nests the examples into its args and kwargs."""
    plan, snapshot = Plan(), Snapshot(module, tensors=False)
    sizes = Example({size: examples[name].shape[axis] for (name, axis), size in symbols.items()})
    axes = {s: f"{s} (axis {axis} of {name})" for (name, axis), s in reversed(symbols.items())}
    forward = getattr(inspect.unwrap(module.forward), "__code__", None)
    weights = Weights(module)
    while True:
        tracer = Explorer(plan, sizes.copy(), axes, _outputs.__code__, forward)
        try:
            with _set(tensors.weights, weights), _set(explorer.active, tracer):
                graph = _attempt(module, examples, spec, symbols, plan)
        except Restart:
            continue
        except (Refusal, Exception) as failure:
            if tracer.loops:
                plan.failed_loops.update(tracer.loops)
                continue
            if isinstance(failure, Refusal):
                raise failure.error from failure.__cause__
            raise
        finally:
            snapshot.restore()
        with tensors.untraced():
            simplify(graph)
        return graph


@contextmanager
def _set(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def _attempt(
    module: Any, examples: Mapping[str, Any], spec: Any, symbols: Symbols, plan: Plan
) -> Graph:
    graph = Graph()
    for name, x in examples.items():
        if isinstance(x, torch.Tensor):
            axes = enumerate(x.shape)
            shape = (dims.symbol(symbols[name, a]) if (name, a) in symbols else n for a, n in axes)
            graph.add_input(name, TensorType(numpy_dtype(x.dtype), tuple(shape)))
    with ExitStack() as stack:
        trace = stack.enter_context(tracing.tracing(graph))
        stack.enter_context(_scoping(module, trace))
        for function in plan.functions.values():
            stack.enter_context(frames.intercepted(function, call_each_way))
        for namespace in plan.namespaces.values():
            stack.enter_context(standing_in(namespace))
        inputs = {x.name: Traced.of(tensor_of_value(x), examples[x.name]) for x in graph.inputs}
        args, kwargs = pytree.tree_unflatten((dict(examples) | inputs).values(), spec)
        stack.enter_context(mock.patch.object(torch, "compile", _refuse_compiling))
        with _compiling_state_context(), fuller_numbers(), recording():
            outputs = Call(_outputs, (module, args, kwargs), {}, is_root=True).result()
    taken = {value.name for value in graph.inputs}
    graph.set_outputs(outputs.values(), [f"output_{x}" if x in taken else x for x in outputs])
    _check_reach(graph, set())
    _check_first(graph, explorer.explorer().checks)
    return graph


def _check_first(graph: Graph, checks: Mapping[Node, Formula]) -> None:
    """Check the inputs' sizes at the start, and not in the first of several equal layers."""
    nodes, graph.nodes = graph.nodes, []
    with building(graph, near=graph.inputs):
        for node in filter(checks.__contains__, nodes):
            node.detach()
            require(checks[node].traced(), node.attrs["message"])
    graph.nodes += [node for node in nodes if node not in checks]


def _check_reach(graph: Graph, outer: set[Value]) -> None:
    """Refuse a graph that reads what another path, or an earlier turn of a loop, has made."""
    known = outer | set(graph.inputs)
    for node in graph.nodes:
        if not all(value in known or value.data is not None for value in node.operands):
            raise UnsupportedError("a tensor outlives the branch or the loop that made it")
        if node.kind == "Mark" and graph.parent is not None:
            raise UnsupportedError("a module to cut at is called inside a branch or a loop")
        for inner in node.subgraphs:
            _check_reach(inner, known)
        known.update(node.outputs)
    if not all(value in known or value.data is not None for value in graph.outputs):
        raise UnsupportedError("a tensor outlives the branch or the loop that made it")


def _refuse_compiling(*_: Any, **__: Any) -> None:
    """``torch.cond`` and its like compile their bodies, which only ``torch.export`` can follow."""
    raise explorer.explorer().refusal("it calls torch.compile")


def _outputs(module: Any, args: Any, kwargs: Any) -> dict[str, Value]:
    leaves, spec = pytree.tree_flatten(without_dataclasses(module(*args, **kwargs)))
    kept = [index for index, x in enumerate(leaves) if not isinstance(x, str | None)]
    if not kept:
        raise ModelError("the model returns no tensor")
    return dict(zip(output_names(spec, kept), (_output(leaves[index]) for index in kept)))


def _output(leaf: Any) -> Value:
    if isinstance(leaf, torch.Tensor):
        return output_value(inner_of(leaf))
    if is_symbolic(leaf) or isinstance(leaf, int | float):
        return value_of(formula_of(leaf).traced())
    kind = type(leaf).__name__
    hint = "; pass use_cache=False" * kind.endswith("Cache")
    raise UnsupportedError(
        f"it returns a {kind}, but only tensors, tuples, lists, dicts and dataclasses can be "
        f"outputs{hint}"
    )


@contextmanager
def _scoping(module: Any, trace: tracing.Trace) -> Iterator[None]:
    """Credit each node to the modules that it is made in."""
    parts = dict(module.named_modules(remove_duplicate=False))
    classes = {path: type(part).__name__ for path, part in parts.items()}
    for path, part in parts.items():
        if path:
            trace.module_paths.setdefault(id(part), scope_along(path.split("."), classes, {}))
    usual: Callable[..., Any] = torch.nn.Module._call_impl

    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        with tracing.module_scope(self):
            return usual(self, *args, **kwargs)

    with mock.patch.object(torch.nn.Module, "_call_impl", call):
        yield
