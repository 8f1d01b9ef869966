"""How each op of an exported program is lowered onto graphwright's torch API.

A lowering takes the op's arguments, with our tensors and numbers in place of torch's. Ops are
named as ``"add"``, ``"add.Scalar"`` or ``"namespace::name"``; a name with no overload covers all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from graphwright.ir import Value
from graphwright.ir.builder import as_value
from graphwright.runtime.tensors.complex_numbers.tensor import ComplexTensor
from graphwright.runtime.tensors.core.numbers import Symbolic
from graphwright.runtime.torch import Tensor

Lowering = Callable[..., Any]
F = TypeVar("F", bound=Lowering)

EXPORT_CONTEXTS: list[Callable[[Any], AbstractContextManager[Any]]] = []
current_node: ContextVar[Any] = ContextVar("current_node")
"""The FX node that is being lowered, for what only torch's own fake tensors can tell."""

PLACEMENT = {"device", "layout", "pin_memory", "memory_format", "non_blocking", "implicit"}
"""Keywords that change where a result is kept, but not its items."""

LOWERINGS: dict[Any, Lowering] = {}


def lowers(*ops: Any) -> Callable[[F], F]:
    """Register a lowering for ops, given by name, or for Python functions that FX calls."""

    def register(function: F) -> F:
        LOWERINGS.update(dict.fromkeys(ops, function))
        return function

    return register


def around_export(context: F) -> F:
    """Register a context manager, which takes the module, to be active while torch exports it."""
    EXPORT_CONTEXTS.append(context)
    return context


def _redirect(*arguments: Any, _stand_in: Any, **keywords: Any) -> Any:
    return _stand_in(*arguments, **keywords)


@contextmanager
def redirected(function: Any, stand_in: Callable[..., Any]) -> Iterator[None]:
    """Have ``function`` call ``stand_in``, under whatever name a model has imported it."""
    own = function.__code__, function.__kwdefaults__
    function.__code__, function.__kwdefaults__ = _redirect.__code__, {"_stand_in": stand_in}
    try:
        yield
    finally:
        function.__code__, function.__kwdefaults__ = own


def op_name(target: Any) -> str:
    """How messages refer to the target of an FX node."""
    return str(target) if hasattr(target, "_schema") else getattr(target, "__name__", str(target))


def find(target: Any) -> Lowering | None:
    """The lowering for the target of an FX node, if there is one."""
    import torch

    if isinstance(target, torch._ops.HigherOrderOperator):
        return LOWERINGS.get(f"higher_order::{target.name()}")
    if not isinstance(target, torch._ops.OpOverload):
        return LOWERINGS.get(target)
    schema = target._schema
    name = schema.name.removeprefix("aten::")

    def named(base: str) -> Lowering | None:
        return LOWERINGS.get(f"{base}.{schema.overload_name or 'default'}", LOWERINGS.get(base))

    if any(argument.is_out for argument in schema.arguments):
        return None
    if direct := named(name):
        return direct
    if name.startswith("__i") and (pure := named(name.replace("__i", "__", 1))):
        return in_place(pure)
    if name.endswith("_") and (pure := named(name[:-1])):
        # After an op such as transpose_, FX refers to the tensor by that op's result.
        return pure if torch.Tag.inplace_view in target.tags else in_place(pure)
    if name.endswith("_copy") and (view := named(name.removesuffix("_copy"))):
        return lambda *arguments, **keywords: copied(view(*arguments, **keywords))
    return None


def copied(result: Any) -> Any:
    """A tensor, or each of several, in a storage of its own."""
    if isinstance(result, Tensor):
        return Tensor.from_value(result.value)
    return [copied(item) for item in result]


def in_place(pure: Lowering) -> Lowering:
    """The form of an op that writes its result into its first operand."""

    def lowering(x: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        result = pure(x, *arguments, **keywords)
        return x if result is x else x.write(result.to(x.dtype))

    return lowering


def value_of(x: Any) -> Value:
    """A tensor or a number as a value of the current graph."""
    return x.value if isinstance(x, Tensor | ComplexTensor | Symbolic) else as_value(np.asarray(x))
