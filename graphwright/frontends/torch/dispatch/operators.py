"""Lowering each op as torch dispatches it."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from graphwright.errors import GraphwrightError, UnsupportedError
from graphwright.frontends.torch.aten.complex_numbers import on_complex
from graphwright.frontends.torch.aten.registry import (
    PLACEMENT,
    Lowering,
    copied,
    current_node,
    find,
    op_name,
)
from graphwright.frontends.torch.aten.squeezing import passing_squeezes
from graphwright.frontends.torch.dispatch.examples import (
    FxNode,
    are_given,
    check_guards,
    compare,
    each,
    frozen,
    rehearsed,
)
from graphwright.frontends.torch.dispatch.explorer import explorer
from graphwright.frontends.torch.dispatch.formulas import Formula
from graphwright.frontends.torch.dispatch.loops import joined_rows
from graphwright.frontends.torch.dispatch.numbers import for_torch, formula_of, is_symbolic
from graphwright.frontends.torch.dispatch.queries import QUERIES
from graphwright.frontends.torch.dispatch.tensors import (
    Pattern,
    Rows,
    Traced,
    inner_of,
    untraced,
)
from graphwright.frontends.torch.export.tensors import our_dtype
from graphwright.ir import Origin
from graphwright.ir.builder import credited_to, current
from graphwright.runtime import torch as api
from graphwright.runtime.containers import leaves
from graphwright.runtime.tensors.complex_numbers.tensor import ComplexTensor, is_complex
from graphwright.runtime.tensors.core.numbers import Symbolic
from graphwright.runtime.torch import Tensor

_aten = torch.ops.aten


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
        key = frozen((tuple(args), tuple(kwargs.values())))
        node, patterns = rehearsed(function, key, tuple(kwargs), torch.get_default_dtype())
        token = current_node.set(node)
        with credited_to(Origin(function.__name__.partition(".")[0], builder.origin.scope)):
            arguments = [_ours(x, tensors, list if is_op else None) for x in args]
            keywords = {k: _ours(x, tensors) for k, x in kwargs.items() if k not in PLACEMENT}
            adapted = _adapted(function, lowering, node, [arguments, *keywords.values()])
            result = adapted(*arguments, **keywords)
        is_exact = are_given([args, list(kwargs.values())])
        results = each(result)
        if isinstance(patterns, Exception) or len(patterns) != len(results):
            checked: Sequence[Any] = [None] * len(results)
        else:
            checked = [compare(x, pattern, is_exact) for x, pattern in zip(results, patterns)]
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
        check_guards(builder.graph.nodes[start:], patterns)
    like = kwargs.get("device") or (tensors[0].device if tensors else None)
    made = [_theirs(x, pattern, tensors, like) for x, pattern in zip(results, checked)]
    if not isinstance(result, list | tuple):
        return made[0]
    return tuple(made) if is_op and len(function._schema.returns) > 1 else made


def _adapted(function: Any, lowering: Lowering, node: FxNode, operands: list[Any]) -> Lowering:
    """``lowering``, for complex numbers if the op has any, and else for squeezed operands."""
    example = node.meta["val"]
    gives_complex = isinstance(example, torch.Tensor) and example.dtype.is_complex
    if hasattr(function, "_schema") and (gives_complex or is_complex(operands)):
        name, _, overload = function.__name__.partition(".")
        return on_complex(name, overload, lowering)
    return passing_squeezes(function, lowering)


def _theirs(result: Any, pattern: Pattern | None, operands: Sequence[Any], device: Any) -> Any:
    if isinstance(result, Symbolic):
        return for_torch(Formula.of(result))
    if not isinstance(result, Tensor | ComplexTensor):
        return result
    same = (x for x in operands if isinstance(x, Traced) and x.inner is result)
    found = next(same, None)
    return Traced.of(result, device, pattern) if found is None else found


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
    if name in QUERIES:
        if isinstance(args[0], Traced):
            return QUERIES[name](*args, **kwargs)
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
