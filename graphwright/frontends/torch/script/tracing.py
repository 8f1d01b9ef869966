"""From a saved model to a graph: loading it as torch would, and tracing its ``forward``."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from graphwright.errors import GraphwrightError, ModelError, UnsupportedError
from graphwright.frontends.common.source import ReadOptions
from graphwright.frontends.torch.hooks import mark_own
from graphwright.frontends.torch.script.archive import Saved
from graphwright.frontends.torch.script.interpreter import Interpreter, Observer, Retrace
from graphwright.frontends.torch.script.layouts import Layout, symbolic
from graphwright.frontends.torch.script.operators.optional import settled
from graphwright.frontends.torch.script.screening import may_keep_state
from graphwright.frontends.torch.script.signature import Signature, entry_point
from graphwright.frontends.torch.script.state import Slot, StateError, StateFinder, first_arrays
from graphwright.frontends.torch.script.values import (
    Instance,
    Maybe,
    Uncomputed,
    fresh_copy,
    objects,
    rebuilt,
    walk,
)
from graphwright.frontends.torch.tracer import trace_module
from graphwright.frontends.torch.tracer.reporting import reporting
from graphwright.ir import Graph, TensorType
from graphwright.ir.evaluate import evaluate
from graphwright.ir.limits import check_limits
from graphwright.ir.modules import Request
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.state import State
from graphwright.runtime.store.keys import digest_array
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.numbers import Symbolic
from graphwright.runtime.torch import Tensor, nn

_MOST_TRACES = 256


@dataclass(frozen=True)
class Traced:
    graph: Graph
    layouts: dict[Slot, Layout]
    """The attributes that are state, in the order of their ports."""


def finish_loading(saved: Saved) -> None:
    """Run each ``__setstate__``, and put every module in eval mode."""
    if saved.states:
        # It is traced before it is computed, so that the limits on a graph's sizes hold for it.
        graph = Graph()
        with reporting("__setstate__"), tracing.tracing(graph):
            interpreter = Interpreter(saved)
            for instance, state in saved.states:
                interpreter.call_method(instance, "__setstate__", state)
            held = walk(saved.root, into_objects=True)
            made = list({x: None for x in held if isinstance(x, Tensor) and x.is_traced})
            graph.set_outputs([x.value for x in made])
        check_limits(graph)
        with reporting("__setstate__"):
            for tensor, array in zip(made, evaluate(graph, [])):
                tensor.become(Tensor.from_array(array.copy()))
    for instance in objects(saved.root):
        if instance.is_module and "training" in instance.attributes:
            instance.attributes["training"] = False


def trace(signature: Signature, inputs: Mapping[str, TensorType], options: ReadOptions) -> Traced:
    try:
        return _trace_with_state(signature, inputs, options)
    except StateError:
        with suppress(GraphwrightError):
            if graph := _trace_with_caches(signature, inputs, options):
                return Traced(graph, {})
        raise


def _trace_with_caches(
    signature: Signature, inputs: Mapping[str, TensorType], options: ReadOptions
) -> Graph | None:
    """The graph, if all that a first call keeps is fixed, and a second call is the same."""
    root, graphs, kept = signature.saved.root, [], []
    for _ in range(2):
        call = _Call(signature, root, None, [], options)
        graphs.append(trace_module(call.shells[call.root], inputs))
        root = call.root
        held = list(walk(root, into_objects=True))
        if any(isinstance(x, Symbolic) or (isinstance(x, Tensor) and x.is_traced) for x in held):
            return None
        kept.append([_fingerprint(x) for x in held])
    first, second = ((re.sub(r"\?\d+", "?", str(x)), _digests(x)) for x in graphs)
    return graphs[0] if kept[0] == kept[1] and first == second else None


def _fingerprint(x: Any) -> Any:
    if isinstance(x, Instance | dict):
        return list(x.attributes if isinstance(x, Instance) else x)
    return x.identity if isinstance(x, Tensor) else len(x) if isinstance(x, list | tuple) else x


def _digests(graph: Graph) -> list[Any]:
    return [digest_array(value.data) for value in graph.constants if value.data is not None]


def _trace_with_state(
    signature: Signature, inputs: Mapping[str, TensorType], options: ReadOptions
) -> Traced:
    """Trace until every attribute that is state is known."""
    saved = signature.saved
    layouts: dict[Slot, Layout] = {}
    for _ in range(_MOST_TRACES):
        ports = dict(_state_ports(layouts, inputs))
        call = _Call(signature, saved.root, layouts, list(ports), options)
        try:
            graph = trace_module(call.shells[call.root], {**inputs, **ports})
        except ModelError as error:
            if isinstance(error.__cause__, RecursionError):
                raise ModelError("the TorchScript code is nested too deeply") from None
            if not isinstance(error.__cause__, Retrace):
                raise
        else:
            firsts = [x for pair in layouts.items() for x in first_arrays(saved.root, *pair)]
            outputs = graph.output_names[len(graph.outputs) - len(ports) :]
            graph.state = list(map(State, outputs, ports, firsts))
            return _without_idle_state(graph, layouts)
    raise UnsupportedError(f"the model's state is not settled after {_MOST_TRACES} traces")


def _without_idle_state(graph: Graph, layouts: dict[Slot, Layout]) -> Traced:
    """Drop state on which no result ever depends, such as a flag that a warning has been given."""
    pairs = iter(graph.state)
    ports = {slot: [next(pairs) for _ in layout.ports("")] for slot, layout in layouts.items()}
    idle = set(layouts)
    while idle:
        dropped = [pair for slot in idle for pair in ports[slot]]
        inputs, outputs = {x.input for x in dropped}, {x.output for x in dropped}
        lean = graph.copy()
        kept = {name: y for name, y in zip(lean.output_names, lean.outputs) if name not in outputs}
        lean.state = [pair for pair in lean.state if pair.input not in inputs]
        lean.set_outputs(kept.values(), kept)
        simplify(lean)
        read = {x.name for x in lean.inputs if x.uses}
        if read.isdisjoint(inputs) and kept:
            lean.inputs = [x for x in lean.inputs if x.name not in inputs]
            return Traced(lean, {slot: x for slot, x in layouts.items() if slot not in idle})
        idle = {slot for slot in idle if kept and read.isdisjoint(x.input for x in ports[slot])}
    return Traced(graph, layouts)


def _state_ports(
    layouts: Mapping[Slot, Layout], inputs: Mapping[str, TensorType]
) -> Iterator[tuple[str, TensorType]]:
    taken = set(inputs)
    for slot, layout in layouts.items():
        for name, dtype, sizes in layout.ports(".".join(slot)):
            while name in taken:
                name = f"self.{name}"
            taken.add(name)
            yield name, TensorType(dtype, symbolic(name, sizes))


class _Call:
    """One call of ``forward``, on a copy of ``root``. Without ``layouts`` it looks for no state.

    Each of the file's modules has a *shell*: an empty module of our runtime with its class's name,
    its weights and its children, from which the tracer takes the names of all three.
    """

    def __init__(
        self,
        signature: Signature,
        root: Instance,
        layouts: dict[Slot, Layout] | None,
        held: list[str],
        options: ReadOptions,
    ) -> None:
        self._signature, self._layouts, self._held = signature, layouts, held
        self.root: Instance = fresh_copy(root)
        self._paths = {x: ".".join(path) for x, path in objects(self.root).items() if x.is_module}
        self.shells = _shells(list(self._paths))
        vars(self.shells[self.root])["forward"] = self._forward
        self._ends = {(x.path, x.place) for x in map(Request.parse, options.outputs)}
        self._cuts = {Request.parse(name).path for name in (*options.inputs, *options.outputs)}
        self._calls: Counter[str] = Counter()
        self._marked: dict[tuple[str, int], Any] = {}
        self._running = [self.root]

    def _forward(self, /, **inputs: Tensor) -> Any:
        saved = self._signature.saved
        finder = None if self._layouts is None else StateFinder(self.root, self._layouts)
        if finder is not None:
            finder.start(inputs[name] for name in self._held)
        interpreter = Interpreter(saved, finder or Observer(), self._call_module)
        try:
            result = _call_with_hooks(interpreter, self.root, self._signature.arguments(inputs))
        except UnsupportedError:
            # What follows a cut need not be traced, unless it may write what the next call reads.
            if not self._ends or self._ends - self._marked.keys() or may_keep_state(saved.code):
                raise
            return {"": self._marked[next(iter(self._ends))]}
        state = [] if finder is None else finder.finish()
        for x in walk(result):
            if isinstance(x, Maybe | Instance | Uncomputed | str | complex):
                kind = "state that may be None" if isinstance(x, Maybe) else f"{x!r:.80}"
                raise UnsupportedError(f"forward returns {kind}, which a graph cannot")
        result = settled(result)
        if not state:
            return result
        named = result if isinstance(result, dict) else {"output": result}
        return named | {f"next_{name}": x for name, x in zip(self._held, state)}

    def _call_module(self, instance: Instance, method: Callable[[], Any]) -> Any:
        """Credit a method's nodes to its module, and mark its results if the model is cut there."""
        if instance not in self.shells or instance is self._running[-1]:
            return method()
        self._running.append(instance)
        try:
            with tracing.module_scope(self.shells[instance]):
                result = method()
        finally:
            self._running.pop()
        if (path := self._paths[instance]) in self._cuts:
            call, places = self._calls[path], count()
            self._calls[path] += 1
            result = self._marked[path, call] = rebuilt(
                result,
                lambda x: mark_own(x, path, call, next(places)) if isinstance(x, Tensor) else x,
            )
        return result


def _call_with_hooks(interpreter: Interpreter, root: Instance, arguments: dict[str, Any]) -> Any:
    """The code calls the hooks of the other modules, but only Python calls those of the root."""
    call, name = partial(interpreter.call_method, root), entry_point(root).tree.name
    before, after = map(root.class_.listed, ("__forward_pre_hooks__", "__forward_hooks__"))
    if not (before or after):
        return call(name, **arguments)
    given = tuple(arguments.values())
    for hook in before:
        if (changed := call(hook, given)) is not None:
            given = changed if isinstance(changed, tuple) else (changed,)
    result = call(name, *given)
    for hook in after:
        result = result if (changed := call(hook, given, result)) is None else changed
    return result


def _shells(modules: list[Instance]) -> dict[Instance, nn.Module]:
    shells = {x: type(x.class_.name, (nn.Module,), {})() for x in modules}
    for instance, shell in shells.items():
        parameters, buffers = map(instance.class_.listed, ("__parameters__", "__buffers__"))
        for name, x in instance.attributes.items():
            if not name or "." in name:
                raise ModelError(f"an attribute is called {name!r}")
            if isinstance(x, Instance) and x in shells:
                shell._modules[name] = shells[x]
            elif isinstance(x, Tensor) and name in parameters + buffers:
                (shell._parameters if name in parameters else shell._buffers)[name] = x
    return shells
