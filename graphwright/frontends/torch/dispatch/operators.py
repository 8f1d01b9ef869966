"""Lowering each op as torch dispatches it.

torch also runs the op on tensors without data, at the sizes of an example. That checks the type of
our result, and tells a lowering what only torch knows, such as whether a reshape copies.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from graphwright.errors import GraphwrightError, UnsupportedError
from graphwright.frontends.torch.aten.complex_numbers import on_complex
from graphwright.frontends.torch.aten.registry import Lowering, copied, current_node, find, op_name
from graphwright.frontends.torch.aten.squeezing import as_traced, passing_squeezes
from graphwright.frontends.torch.dispatch.explorer import explorer
from graphwright.frontends.torch.dispatch.formulas import Formula, apply, size_at
from graphwright.frontends.torch.dispatch.loops import joined_rows
from graphwright.frontends.torch.dispatch.numbers import for_torch, formula_of, is_symbolic
from graphwright.frontends.torch.dispatch.solving import holds
from graphwright.frontends.torch.dispatch.tensors import (
    Pattern,
    Rows,
    Traced,
    inner_of,
    pattern_of,
    untraced,
)
from graphwright.frontends.torch.export.interpreter import PLACEMENT
from graphwright.frontends.torch.export.tensors import numpy_dtype, our_dtype
from graphwright.ir import Node, Origin, Sym, dims
from graphwright.ir.builder import credited_to, current
from graphwright.runtime import torch as api
from graphwright.runtime.containers import leaves
from graphwright.runtime.tensors.complex_numbers.tensor import ComplexTensor, is_complex
from graphwright.runtime.tensors.core.numbers import Symbolic
from graphwright.runtime.torch import Tensor

_aten = torch.ops.aten
_UNKNOWN_NUMBER = 1


@dataclass(frozen=True)
class _Meta:
    """Stands for a tensor in the key of a cache."""

    pattern: Pattern


@dataclass(eq=False)
class _FxNode:
    """What a lowering may read of an op's node in an exported program."""

    meta: dict[str, Any]
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    users: Sequence[Any] = ()
    target: Any = None


_READER = _FxNode({}, users=[None])


def _frozen(x: Any) -> Any:
    """An argument at the example's sizes. The types tell 1 from 1.0, and a list from a tuple."""
    if isinstance(x, torch.Tensor):
        return _Meta(pattern_of(x))
    if isinstance(x, list | tuple):
        return list if isinstance(x, list) else tuple, tuple(map(_frozen, x))
    if isinstance(x, slice):
        return slice, tuple(map(_frozen, (x.start, x.stop, x.step)))
    if isinstance(x, np.ndarray):
        return _frozen(x.tolist())
    if is_symbolic(x):
        formula = formula_of(x)
        x = formula.kind(_UNKNOWN_NUMBER) if formula.reads_data else formula.at(explorer().sizes)
    return type(x), torch.device("meta") if isinstance(x, torch.device) else x


def _thawed(x: Any) -> Any:
    if isinstance(x, _Meta):
        return torch.empty_strided(*x.pattern[:2], dtype=x.pattern[2], device="meta")
    kind, content = x
    if kind in (list, tuple, slice):
        items = list(map(_thawed, content))
        return slice(*items) if kind is slice else kind(items)
    return content


def _as_node(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return list(map(_as_node, x))
    return _FxNode({"val": x}) if isinstance(x, torch.Tensor) else x


@lru_cache(maxsize=8192)
def _rehearsed(
    function: Any, frozen: Any, keys: tuple[str, ...], default: Any
) -> tuple[_FxNode, Any]:
    """The node for a call, and torch's error or else the patterns of its results.

    Those depend on the ``default`` dtype too.
    """
    with untraced():
        positional, values = _thawed(frozen)
        node = _FxNode({}, _as_node(positional), dict(zip(keys, values)), [_READER], function)
        args, values = _thawed(frozen)
        kwargs = dict(zip(keys, values))
        if any(x.name == "device" and x.kwarg_only for x in _arguments(function)):
            kwargs["device"] = torch.device("meta")
        try:
            node.meta["val"] = result = function(*args, **kwargs)
        except Exception as error:
            node.meta["val"] = positional[0] if positional else None
            return node, error.with_traceback(None)
        return node, [pattern_of(x) if torch.is_tensor(x) else None for x in _each(result)]


def _arguments(function: Any) -> Sequence[Any]:
    return function._schema.arguments if hasattr(function, "_schema") else ()


def _each(result: Any) -> Sequence[Any]:
    return result if isinstance(result, list | tuple) else [result]


def _ours(x: Any, tensors: list[Any], sequence: type | None = list) -> Any:
    """An argument for our torch API. Each tensor in it is added to ``tensors``."""
    if isinstance(x, torch.Tensor):
        tensors.append(x)
        return inner_of(x)
    if isinstance(x, list | tuple):
        kind = sequence or (list if isinstance(x, list) else tuple)
        return kind(_ours(item, tensors, sequence) for item in x)
    if isinstance(x, slice):
        return slice(*_ours((x.start, x.stop, x.step), tensors))
    if is_symbolic(x):
        return formula_of(x).traced()
    return our_dtype(x) if isinstance(x, torch.dtype) else x


def _lower(function: Any, lowering: Lowering, args: Any, kwargs: Mapping[str, Any]) -> Any:
    """Add the nodes for ``function(*args, **kwargs)``, and give its results as the model's."""
    tracer, builder = explorer(), current()
    tracer.further_ops += any(path.forced for path in tracer.paths)
    is_op = hasattr(function, "_schema")
    start, tensors, patterns = len(builder.graph.nodes), list[Any](), None
    token = None
    try:
        frozen = _frozen((tuple(args), tuple(kwargs.values())))
        node, patterns = _rehearsed(function, frozen, tuple(kwargs), torch.get_default_dtype())
        token = current_node.set(node)
        with credited_to(Origin(function.__name__.partition(".")[0], builder.origin.scope)):
            arguments = [_ours(x, tensors, list if is_op else None) for x in args]
            keywords = {k: _ours(x, tensors) for k, x in kwargs.items() if k not in PLACEMENT}
            adapted = _adapted(function, lowering, node, [arguments, *keywords.values()])
            result = adapted(*arguments, **keywords)
        is_exact = _is_exact([args, list(kwargs.values())])
        results = _each(result)
        if isinstance(patterns, Exception) or len(patterns) != len(results):
            checked: Sequence[Any] = [None] * len(results)
        else:
            checked = [_compare(x, pattern, is_exact) for x, pattern in zip(results, patterns)]
    except Exception as error:
        cause = str(error).partition("\n")[0]
        refusal = tracer.refusal(f"cannot convert {op_name(function)}: {cause}")
        refusal.is_models = isinstance(error, GraphwrightError) and (
            isinstance(patterns, Exception) and not isinstance(error, UnsupportedError)
        )
        raise refusal from error
    finally:
        if token is not None:
            current_node.reset(token)
    if is_exact:
        _check_guards(builder.graph.nodes[start:], patterns)
    like = kwargs.get("device") or (tensors[0].device if tensors else None)
    made = [_theirs(x, pattern, tensors, like) for x, pattern in zip(results, checked)]
    if not isinstance(result, list | tuple):
        return made[0]
    return tuple(made) if is_op and len(function._schema.returns) > 1 else made


def _adapted(function: Any, lowering: Lowering, node: _FxNode, operands: list[Any]) -> Lowering:
    """``lowering``, for complex numbers if the op has any, and else for squeezed operands."""
    example = node.meta["val"]
    gives_complex = isinstance(example, torch.Tensor) and example.dtype.is_complex
    if hasattr(function, "_schema") and (gives_complex or is_complex(operands)):
        name, _, overload = function.__name__.partition(".")
        return on_complex(name, overload, lowering)
    return passing_squeezes(function, lowering)


def _is_exact(arguments: Any) -> bool:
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


def _compare(result: Any, pattern: Pattern | None, is_exact: bool) -> Pattern | None:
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


def _check_guards(nodes: Sequence[Node], patterns: Any) -> None:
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


def _theirs(result: Any, pattern: Pattern | None, operands: Sequence[Any], device: Any) -> Any:
    if isinstance(result, Symbolic):
        return for_torch(Formula.of(result))
    if not isinstance(result, Tensor | ComplexTensor):
        return result
    same = (x for x in operands if isinstance(x, Traced) and x.inner is result)
    found = next(same, None)
    return Traced.of(result, device, pattern) if found is None else found


def _strides(x: Traced) -> list[Any]:
    """Symbolic strides, which a tensor has if its items lie side by side in some order."""
    (shape, strides, _), sizes = pattern_of(x), x.shape
    if not any(map(is_symbolic, sizes)):
        return list(strides)
    order = sorted(range(len(shape)), key=lambda axis: (-strides[axis], axis))
    inner = {axis: order[index + 1 :] for index, axis in enumerate(order)}
    if any(strides[a] != math.prod(shape[b] for b in inner[a]) for a in order if shape[a] > 1):
        raise explorer().refusal("the strides of a tensor with gaps and symbolic sizes are unknown")
    return [math.prod(sizes[other] for other in inner[axis]) for axis in range(len(shape))]


def _ask_example(name: str) -> Callable[..., Any]:
    def answer(x: Traced, *args: Any, **kwargs: Any) -> Any:
        with untraced():
            return getattr(_aten, name)(_thawed(_frozen(x)), *args, **kwargs)

    return answer


def _sizes(x: Traced, dim: int | None = None) -> Any:
    sizes = [for_torch(Formula.of(size)) for size in as_traced(x.inner).dims]
    return sizes if dim is None else sizes[dim]


_QUERIES: dict[str, Callable[..., Any]] = {
    "dim": lambda x: x.dim() if isinstance(x, Rows) else as_traced(x.inner).ndim,
    "sym_size": _sizes,
    "size": lambda x: list(map(int, _sizes(x))),
    "sym_numel": Traced.numel,
    "numel": lambda x: int(x.numel()),
    "sym_stride": _strides,
    "stride": lambda x: list(map(int, _strides(x))),
    "is_contiguous": _ask_example("is_contiguous"),
    "sym_is_contiguous": _ask_example("is_contiguous"),
    "is_strides_like_format": _ask_example("is_strides_like_format"),
    "is_non_overlapping_and_dense": _ask_example("is_non_overlapping_and_dense"),
    "item": Traced.item,
    "_local_scalar_dense": Traced.item,
    "is_nonzero": bool,
}
"""The ops by which torch's own C++ learns about a tensor."""


@cache
def _lowering(func: Any) -> Lowering | None:
    if func is _aten.lift_fresh.default:
        return copied
    if func.overloadpacket is _aten._is_all_true:
        return api.all
    return find(func)


@cache
def _core_decompositions() -> Mapping[Any, Any]:
    return torch._decomp._core_aten_decompositions_post_autograd()


def dispatch(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The results of an ATen op."""
    name = func._schema.name.removeprefix("aten::")
    if name in _QUERIES:
        if isinstance(args[0], Traced):
            return _QUERIES[name](*args, **kwargs)
        with untraced():
            return func(*args, **kwargs)
    if name in ("stack", "cat", "concat") and any(isinstance(x, Rows) for x in args[0]):
        with recording():
            return joined_rows(name, *args, **kwargs)
    if name == "graphwright::mark":
        explorer().leave_calls()
    if func.namespace == "profiler":
        with untraced():
            return func(*args, **kwargs)
    if torch.is_autocast_enabled("cpu"):
        raise explorer().refusal("autocast picks dtypes as it runs: cast with .to() instead")
    if (lowering := _lowering(func)) is None:
        return _decomposed(func, args, kwargs)
    result = _lower(func, lowering, args, kwargs)
    if torch.Tag.inplace_view not in func.tags:
        return result
    if not isinstance(args[0], Traced):
        raise explorer().refusal(f"{op_name(func)} changes the shape of a weight")
    args[0].inner, args[0].pattern = result.inner, result.pattern
    return args[0]


def _decomposed(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """An op that has no lowering, by torch's own definition of it in other ops."""
    with recording(), torch._C.DisableTorchFunction(), explorer().decomposing():
        result = func.decompose(*args, **kwargs)
        if result is not NotImplemented:
            return result
        if (definition := _core_decompositions().get(func)) is not None:
            return definition(*args, **kwargs)
    raise explorer().refusal(f"graphwright cannot convert {op_name(func)}")


def subscript(tensor: Any, key: Any) -> Any:
    """``tensor[key]``. torch's own would skip a slice that is long enough for the example."""
    return _lower(operator.getitem, operator.getitem, (tensor, key), {})


def assign(tensor: Any, key: Any, value: Any) -> None:
    _lower(operator.setitem, operator.setitem, (tensor, key, value), {})


def _tensor(data: Any, dtype: Any = None, device: Any = None, **_: Any) -> Any:
    """``torch.tensor`` of a list that holds symbolic numbers or traced tensors."""
    ours = api.tensor(_ours(data, []), dtype=None if dtype is None else _ours(dtype, []))
    return Traced.of(ours, None if device is None else torch.device(device))


class _Ops(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return dispatch(func, args, kwargs or {})


class _Functions(TorchFunctionMode):
    """Takes over the functions that would read a size or an item before any op is dispatched."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.Tensor.__getitem__:
            return subscript(*args)
        if func is torch.Tensor.__setitem__:
            return assign(*args)
        if func in (torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.__repr__):
            with untraced():
                return func(*args, **kwargs)
        is_listed = (
            func in (torch.tensor, torch.as_tensor) and args and not torch.is_tensor(args[0])
        )
        if is_listed and any(is_symbolic(x) or isinstance(x, Traced) for x in leaves(args[0])):
            return _tensor(*args, **kwargs)
        return func(*args, **kwargs)


@contextmanager
def recording() -> Iterator[None]:
    """Lower the ops that are called inside the block. Without autograd they arrive whole."""
    with torch._C._AutoDispatchBelowADInplaceOrView(), _Ops(), _Functions():
        yield
