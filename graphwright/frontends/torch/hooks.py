"""What the PyTorch sources share: getting at the results of modules, by forward hooks."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from itertools import count
from typing import Any

from graphwright.errors import GraphwrightError, InputError
from graphwright.frontends.common.source import CutPoint, ReadOptions
from graphwright.ir import Graph
from graphwright.ir.builder import current
from graphwright.ir.marks import mark
from graphwright.ir.modules import Request
from graphwright.ir.ports import Ports
from graphwright.runtime.containers import map_leaves
from graphwright.runtime.extras import UnavailableError, require
from graphwright.runtime.frameworks.torch import NAME, TorchRunner, to_numpy, to_torch
from graphwright.runtime.runner import FunctionRunner, Runner, RunOptions

Visit = Callable[..., Any]
"""Takes a tensor and the three parts of a ``CutPoint``, and gives what stands in for it."""


class _Stop(Exception):
    """Ends a forward pass that has given all that is wanted."""


@contextmanager
def _hooked(
    model: Any, paths: Iterable[str], visit: Visit, last: Sequence[tuple[str, int]] = ()
) -> Iterator[None]:
    """Have ``visit`` see the results of these modules. Stop once the calls in ``last`` are made."""
    modules = dict(model.named_modules(remove_duplicate=False))
    calls: Counter[str] = Counter()
    awaited = set(last)

    def hook(path: str, module: Any, args: Any, result: Any) -> Any:
        call, indices = calls[path], count()
        calls[path] += 1
        result = map_leaves(
            lambda x: visit(x, path, call, next(indices)) if hasattr(x, "requires_grad") else x,
            result,
        )
        if (path, call) in awaited:
            awaited.remove((path, call))
            if not awaited:
                raise _Stop
        return result

    def start(*_: Any) -> None:
        """A trace may call the model several times."""
        calls.clear()
        awaited.update(last)

    with ExitStack() as stack:
        stack.enter_context(model.register_forward_pre_hook(start))
        for path in modules.keys() & set(paths) - {""}:
            stack.enter_context(modules[path].register_forward_hook(functools.partial(hook, path)))
        yield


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
    options: ReadOptions,
    unwinding: Callable[[], AbstractContextManager[None]] = nullcontext,
    has_state: bool = False,
) -> Graph:
    """The graph that ``trace`` gives, with a mark on each module that ``options`` cut at.

    If what follows the wanted modules cannot be traced, or limits the sizes, it is not run. A
    model that ``has_state`` is always run to its end, where it returns the next state.
    """
    if not options.cuts:
        return trace()
    ends = [Request.parse(name) for name in options.outputs]
    paths = [request.path for request in [*ends, *map(Request.parse, options.inputs)]]
    modules = dict(model.named_modules(remove_duplicate=False))
    can_stop = bool(ends) and not has_state and all(request.path in modules for request in ends)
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
    call: Callable[..., Any], ports: Ports, fed: Sequence[CutPoint], wanted: Sequence[CutPoint]
) -> Runner:
    """Run a model in real torch, replacing the results in ``fed`` and giving those ``wanted``.

    ``call`` takes a ``Visit`` and the inputs of the whole model.
    """
    require("torch")

    def run(inputs: Sequence[Any]) -> list[Any]:
        results: dict[CutPoint, Any] = {}
        given = dict(zip(fed, inputs[len(ports.inputs) :]))

        def visit(x: Any, *point: Any) -> Any:
            x = to_torch(given[point]) if point in given else x
            if point in wanted:
                results[point] = to_numpy(x)
                if results.keys() >= set(wanted):
                    raise _Stop
            return x

        whole = TorchRunner(functools.partial(call, visit), ports, RunOptions())
        with suppress(_Stop):
            results |= enumerate(whole.run(inputs[: len(ports.inputs)]))
        return [results[point] for point in wanted]

    return FunctionRunner(run, NAME)


def run_module_part(
    model: Any, ports: Ports, fed: Sequence[CutPoint], wanted: Sequence[CutPoint], call: Any = None
) -> Runner:
    """``run_part`` for a real module, which takes the inputs in order unless ``call`` calls it."""
    paths = [point[0] for point in [*fed, *wanted] if not isinstance(point, int)]

    def hooked(visit: Visit, *tensors: Any) -> Any:
        with _hooked(model, paths, visit):
            return (model if call is None else call)(*tensors)

    return run_part(hooked, ports, fed, wanted)


@contextmanager
def in_own_framework() -> Iterator[None]:
    """Real torch may fail on code that our tracer has read. Then there is only no oracle."""
    try:
        yield
    except (UnavailableError, MemoryError):
        raise
    except Exception as error:
        raise UnavailableError(f"PyTorch cannot load it: {error}") from error
