"""Telling whether a module's result depends on its earlier calls.

Most modules change nothing as they run. One that does is run again on drawn inputs, to tell state
from a cache or from a result that is only kept.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from typing import Any

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.snapshot import Snapshot, preserved
from graphwright.ir import Graph, TensorType, dims
from graphwright.ir.types import Array, is_float
from graphwright.runtime.containers import leaves
from graphwright.runtime.frameworks.torch import library, to_numpy, to_torch

_INNER_SIZE = 32
_MOST_LISTED = 3
_ROUNDING = 1e-5


def is_real(module: Any) -> bool:
    """Whether a module is one of real torch, and not of our runtime."""
    return any(kind.__module__ == "torch.nn.modules.module" for kind in type(module).__mro__)


def device_of(module: Any) -> Any:
    """Where a module of real torch computes."""
    return next((x.device for x in chain(module.parameters(), module.buffers())), "cpu")


def trace_stateless(
    module: Any,
    trace: Callable[[], Graph],
    call: Callable[..., Any],
    sizes: Mapping[str, int] | None = None,
) -> Graph:
    """What ``trace`` gives, unless the module keeps state. The module is left as it was.

    ``call`` runs the module on the graph's inputs in order. ``sizes`` are some that it takes.
    """
    graph, written = trace_watched(module, trace)
    if written and (state := carried(module, call, graph, sizes or {}, written)):
        raise refusal(module, state)
    return graph


def refusal(module: Any, state: Sequence[str]) -> UnsupportedError:
    return UnsupportedError(
        f"{type(module).__name__} keeps state between calls, in "
        f"{', '.join(state[:_MOST_LISTED])}, in a way that a graph cannot. "
        "Make it an argument and a result of forward, and pair the two with --state"
    )


def trace_watched(module: Any, trace: Callable[[], Graph]) -> tuple[Graph, list[str]]:
    """What ``trace`` gives, and the names of what the module's call wrote. That is undone."""
    snapshots: list[Snapshot] = []
    written: dict[str, None] = {}

    def before(*_: Any) -> None:
        snapshots.append(Snapshot(module, tensors=False))

    def after(*_: Any) -> None:
        written.update(dict.fromkeys(snapshots.pop().changed()))

    # torch.export swaps the module's tensors and puts some back, so only hooks see the call alone.
    with preserved(module), ExitStack() as stack:
        stack.enter_context(module.register_forward_pre_hook(before, prepend=True))
        stack.enter_context(module.register_forward_hook(after))
        return trace(), list(written)


def carried(
    module: Any,
    call: Callable[..., Any],
    graph: Graph,
    sizes: Mapping[str, int],
    written: list[str],
    growth: int = 2,
) -> list[str]:
    """What one call leaves for the next, of all that is ``written``. Unproved means all of it."""
    if not all(isinstance(x.type, TensorType) and x.has_rank for x in graph.inputs):
        return written
    rng = np.random.default_rng(0)
    usual, other, loud = (_draw(graph, sizes, rng, scale=scale) for scale in (1, 1, 100))
    larger = _draw(graph, sizes, rng, growth=growth)

    def after_calls(*calls: Sequence[Array]) -> list[Array]:
        with preserved(module):
            return [run_once(module, call, inputs) for inputs in calls][-1]

    try:
        with preserved(module):
            expected = run_once(module, call, usual)
            run_once(module, call, usual)
            settled = Snapshot(module)
            run_once(module, call, usual)
            if moving := settled.changed(by_value=True):
                return moving
        results = [after_calls(first, usual) for first in (usual, other, loud)]
    except Exception:
        return written
    pairs = [(expected, result) for result in results]
    # A module need not take other sizes, and a table that no longer fits gives no wrong number.
    with suppress(Exception):
        pairs.append((expected, after_calls(larger, usual)))
    with suppress(Exception):
        pairs.append((after_calls(larger), after_calls(usual, larger)))
    return [] if all(agree(*pair) for pair in pairs) else written


def _draw(
    graph: Graph, sizes: Mapping[str, int], rng: Any, scale: int = 1, growth: int = 1
) -> list[Array]:
    inner = {name for x in graph.inputs for size in x.shape[1:] for name in dims.symbols(size)}

    def fixed(size: dims.Dim) -> Any:
        chosen = {n: sizes.get(n, _INNER_SIZE if n in inner else 2) for n in dims.symbols(size)}
        return dims.substitute(size, {name: growth * n for name, n in chosen.items()})

    def items(shape: list[int], dtype: Any) -> Any:
        return scale * rng.normal(size=shape) if is_float(dtype) else rng.integers(0, 2, shape)

    return [np.array(items(list(map(fixed, x.shape)), x.dtype), x.dtype) for x in graph.inputs]


def run_once(module: Any, call: Callable[..., Any], inputs: Sequence[Array]) -> list[Array]:
    """The results of ``call`` in eval mode, with the same random draws each time."""
    if not is_real(module):
        return run_own(call, inputs)
    torch = library()
    module.eval()
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        result = call(*(to_torch(x, device_of(module)) for x in inputs))
    return [to_numpy(y) for y in leaves(result) if torch.is_tensor(y) or isinstance(y, int | float)]


def run_own(call: Callable[..., Any], inputs: Sequence[Array]) -> list[Array]:
    """The results of a function of our runtime's tensors, computed at once."""
    from graphwright.runtime.torch import Tensor

    result = call(*(Tensor.from_array(x.copy()) for x in inputs))
    return [np.array(y.numpy() if isinstance(y, Tensor) else y) for y in leaves(result)]


def agree(expected: Sequence[Array], actual: Sequence[Array]) -> bool:
    return len(expected) == len(actual) and all(
        (a.shape, a.dtype) == (b.shape, b.dtype)
        and np.allclose(b.astype(float), a.astype(float), _ROUNDING, _ROUNDING**2, equal_nan=True)
        for a, b in zip(expected, actual)
    )
