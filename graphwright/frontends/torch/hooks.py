"""What the PyTorch sources share: getting at the results of modules, by forward hooks."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from itertools import count
from typing import Any

from graphwright.errors import GraphwrightError, InputError
from graphwright.frontends.common.source import Port, SourceOptions
from graphwright.ir import Graph
from graphwright.ir.builder import current
from graphwright.ir.marks import mark
from graphwright.ir.modules import Request
from graphwright.runtime.engines.torch import to_numpy, to_torch
from graphwright.runtime.extras import UnavailableError, require
from graphwright.runtime.frameworks import Inputs, Runner, on_torch

Visit = Callable[..., Any]
"""Takes a tensor and the three parts of a ``ModuleResult``, and gives what stands in for it."""


class _Stop(Exception):
    """Ends a forward pass that has given all that is wanted."""


@contextmanager
def _hooked(
    model: Any, paths: Iterable[str], visit: Visit, last: Iterable[tuple[str, int]] = ()
) -> Iterator[None]:
    """Have ``visit`` see the results of these modules. Stop once the calls in ``last`` are made."""
    modules = dict(model.named_modules(remove_duplicate=False))
    calls: Counter[str] = Counter()
    awaited = set(last)

    def hook(path: str, module: Any, args: Any, result: Any) -> Any:
        call, indices = calls[path], count()
        calls[path] += 1
        result = _mapped(result, lambda x: visit(x, path, call, next(indices)))
        if (path, call) in awaited:
            awaited.remove((path, call))
            if not awaited:
                raise _Stop
        return result

    with ExitStack() as stack:
        for path in modules.keys() & set(paths) - {""}:
            stack.enter_context(modules[path].register_forward_hook(functools.partial(hook, path)))
        yield


def _mapped(result: Any, change: Callable[[Any], Any]) -> Any:
    """What a module returned, with ``change`` applied to each tensor in it."""
    if isinstance(result, MutableMapping):
        for key, item in list(result.items()):
            result[key] = _mapped(item, change)
    elif isinstance(result, list | tuple):
        items = [_mapped(item, change) for item in result]
        return type(result)(*items) if hasattr(result, "_fields") else type(result)(items)
    return change(result) if hasattr(result, "requires_grad") else result


def mark_own(x: Any, path: str, call: int, index: int) -> Any:
    """The ``Visit`` of our own tracer."""
    if current().graph.parent is not None:
        raise InputError(
            f"{path!r} is called inside a branch or a loop that depends on the inputs, so it is "
            "not computed exactly once in every run. Cut before or after that"
        )
    return type(x).from_value(mark(x.value, path, call, index))


def trace_marked(
    model: Any,
    trace: Callable[[], Graph],
    visit: Visit,
    options: SourceOptions,
    unwinding: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Graph:
    """The graph that ``trace`` gives, with a mark on each module that ``options`` cut at.

    If what follows the wanted modules cannot be traced, or limits the sizes, it is not run.
    """
    if not options.cuts:
        return trace()
    ends = [Request.parse(name) for name in options.outputs]
    paths = [request.path for request in [*ends, *map(Request.parse, options.inputs)]]
    modules = dict(model.named_modules(remove_duplicate=False))
    can_stop = bool(ends) and all(request.path in modules for request in ends)
    try:
        with _hooked(model, paths, visit):
            graph = trace()
    except GraphwrightError:
        if not can_stop:
            raise
    else:
        is_limited = any(node.kind == "Check" for node in graph.nodes)
        if not (can_stop and is_limited and set(options.outputs).isdisjoint(graph.output_names)):
            return graph

    seen = []

    def noting(*arguments: Any) -> Any:
        seen.append(visit(*arguments))
        return seen[-1]

    forward = model.forward

    @functools.wraps(forward)
    def shortened(*args: Any, **kwargs: Any) -> Any:
        with suppress(_Stop), unwinding():
            return forward(*args, **kwargs)
        return {"": seen[-1]}

    vars(model)["forward"] = shortened
    try:
        with _hooked(model, paths, noting, [(end.path, end.place) for end in ends]):
            return trace()
    finally:
        vars(model)["forward"] = forward


def run_part(
    call: Callable[..., Any], graph: Graph, fed: Mapping[str, Port], wanted: Sequence[Port]
) -> Runner:
    """Run a model in real torch, replacing the results in ``fed`` and giving those ``wanted``.

    ``call`` takes a ``Visit`` and the inputs of the whole ``graph``.
    """
    require("torch")
    names = {port: name for name, port in fed.items()}

    def run(inputs: Inputs) -> list[Any]:
        results: dict[Port, Any] = {}

        def visit(x: Any, *port: Any) -> Any:
            x = to_torch(inputs[names[port]]) if port in names else x
            if port in wanted:
                results[port] = to_numpy(x)
                if results.keys() >= set(wanted):
                    raise _Stop
            return x

        with suppress(_Stop):
            results |= enumerate(on_torch(functools.partial(call, visit), graph).run(inputs))
        return [results[port] for port in wanted]

    return Runner("PyTorch", run)


def run_module_part(
    model: Any, graph: Graph, fed: Mapping[str, Port], wanted: Sequence[Port], call: Any = None
) -> Runner:
    """``run_part`` for a real module, which takes the inputs in order unless ``call`` calls it."""
    paths = [port[0] for port in [*fed.values(), *wanted] if not isinstance(port, int)]

    def hooked(visit: Visit, *tensors: Any) -> Any:
        with _hooked(model, paths, visit):
            return (model if call is None else call)(*tensors)

    return run_part(hooked, graph, fed, wanted)


@contextmanager
def in_own_framework() -> Iterator[None]:
    """Round loading a source in torch after our tracer has read it: failing costs only a proof."""
    try:
        yield
    except (UnavailableError, MemoryError):
        raise
    except Exception as error:
        raise UnavailableError(f"PyTorch cannot load it: {error}") from error
