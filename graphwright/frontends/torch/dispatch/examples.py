"""Having torch run an op on tensors without data, at the sizes of an example.

That checks the type of our result, and tells a lowering what only torch knows, such as whether a
reshape copies.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.squeezing import as_traced
from graphwright.frontends.torch.dispatch.explorer import explorer
from graphwright.frontends.torch.dispatch.formulas import Formula, apply, size_at
from graphwright.frontends.torch.dispatch.numbers import formula_of, is_symbolic
from graphwright.frontends.torch.dispatch.solving import holds
from graphwright.frontends.torch.dispatch.tensors import (
    Pattern,
    Traced,
    pattern_of,
    untraced,
)
from graphwright.frontends.torch.export.tensors import numpy_dtype
from graphwright.ir import Node, Sym, dims
from graphwright.runtime.containers import leaves
from graphwright.runtime.tensors.complex_numbers.tensor import ComplexTensor
from graphwright.runtime.torch import Tensor

_UNKNOWN_NUMBER = 1


@dataclass(frozen=True)
class _Meta:
    """Stands for a tensor in the key of a cache."""

    pattern: Pattern


@dataclass(eq=False)
class FxNode:
    """What a lowering may read of an op's node in an exported program."""

    meta: dict[str, Any]
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    users: Sequence[Any] = ()
    target: Any = None


_READER = FxNode({}, users=[None])


def frozen(x: Any) -> Any:
    """An argument at the example's sizes. The types tell 1 from 1.0, and a list from a tuple."""
    if isinstance(x, torch.Tensor):
        return _Meta(pattern_of(x))
    if isinstance(x, list | tuple):
        return list if isinstance(x, list) else tuple, tuple(map(frozen, x))
    if isinstance(x, slice):
        return slice, tuple(map(frozen, (x.start, x.stop, x.step)))
    if isinstance(x, np.ndarray):
        return frozen(x.tolist())
    if is_symbolic(x):
        formula = formula_of(x)
        x = formula.kind(_UNKNOWN_NUMBER) if formula.reads_data else formula.at(explorer().sizes)
    return type(x), torch.device("meta") if isinstance(x, torch.device) else x


def thawed(x: Any) -> Any:
    if isinstance(x, _Meta):
        return torch.empty_strided(*x.pattern[:2], dtype=x.pattern[2], device="meta")
    kind, content = x
    if kind in (list, tuple, slice):
        items = list(map(thawed, content))
        return slice(*items) if kind is slice else kind(items)
    return content


def _as_node(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return list(map(_as_node, x))
    return FxNode({"val": x}) if isinstance(x, torch.Tensor) else x


@lru_cache(maxsize=8192)
def rehearsed(function: Any, key: Any, keys: tuple[str, ...], default: Any) -> tuple[FxNode, Any]:
    """The node for a call, and torch's error or else the patterns of its results.

    Those depend on the ``default`` dtype too.
    """
    with untraced():
        positional, values = thawed(key)
        node = FxNode({}, _as_node(positional), dict(zip(keys, values)), [_READER], function)
        args, values = thawed(key)
        kwargs = dict(zip(keys, values))
        if any(x.name == "device" and x.kwarg_only for x in _arguments(function)):
            kwargs["device"] = torch.device("meta")
        try:
            node.meta["val"] = result = function(*args, **kwargs)
        except Exception as error:
            node.meta["val"] = positional[0] if positional else None
            return node, error.with_traceback(None)
        return node, [pattern_of(x) if torch.is_tensor(x) else None for x in each(result)]


def _arguments(function: Any) -> Sequence[Any]:
    return function._schema.arguments if hasattr(function, "_schema") else ()


def each(result: Any) -> Sequence[Any]:
    return result if isinstance(result, list | tuple) else [result]


def are_given(arguments: Any) -> bool:
    """Whether the example's sizes are those that the model was given, or follow from those."""
    sizes = explorer().sizes
    names: set[str] = set()
    for x in leaves(arguments):
        for part in (x.start, x.stop, x.step) if isinstance(x, slice) else (x,):
            if isinstance(part, Traced):
                if isinstance(x, slice):
                    return False
                names.update(*map(dims.symbols, as_traced(part.inner).dims))
            elif is_symbolic(part):
                if formula_of(part).reads_data:
                    return False
                names |= formula_of(part).symbols
    return sizes.is_given and names <= sizes.keys()


def compare(result: Any, pattern: Pattern | None, is_exact: bool) -> Pattern | None:
    """Refuse a result whose type is not the one that torch worked out."""
    if not isinstance(result, Tensor | ComplexTensor) or pattern is None:
        return None
    ours, (shape, _, dtype), sizes = as_traced(result), pattern, explorer().sizes
    fits = ours.ndim == len(shape) and ours.numpy_dtype == numpy_dtype(dtype)
    for size, wanted in zip(ours.dims, shape) if is_exact else ():
        if isinstance(size, Sym) and size.name:
            sizes.setdefault(size.name, wanted)
        fits &= not dims.symbols(size) <= sizes.keys() or size_at(size, sizes) == wanted
    if not fits:
        raise UnsupportedError(
            f"it gives {ours.dtype}{list(ours.dims)}, but {dtype}{list(shape)} in torch"
        )
    return pattern


def check_guards(nodes: Sequence[Node], patterns: Any) -> None:
    """Refuse an op that fails on the example, or that takes a named size at one value only."""
    tracer = explorer()
    for guard in (guard for node in nodes for guard in node.guards):
        left, right = Formula.of(guard.left), Formula.of(guard.right)
        truth = apply(operator.ge if guard.relation == ">=" else operator.eq, left, right)
        if not truth.symbols <= tracer.sizes.keys():
            continue
        if not holds([truth], tracer.sizes):
            is_broadcast = guard.relation == "fits" and left.at(tracer.sizes) == 1
            if isinstance(patterns, Exception) and not is_broadcast:
                raise tracer.refusal(str(patterns).partition("\n")[0])
        elif guard.relation != ">=" and (left.is_constant or right.is_constant):
            tracer.refuse_pinned(truth, tracer.facts)
