"""Sizes, arithmetic on Python numbers, and assertions."""

from __future__ import annotations

import math
import operator
from typing import Any

import torch

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.registry import current_node, lowers
from graphwright.ir import op
from graphwright.ir.types import BOOL, FLOAT64
from graphwright.runtime.tensors.core.numbers import Symbolic, maximum, minimum, number, scalar
from graphwright.runtime.torch import Tensor

_OPERATORS = "add sub mul truediv floordiv mod pow neg abs and_ or_ eq ne lt le gt ge getitem"

_ROUNDINGS = round, math.floor, math.ceil, math.trunc
for _function in (*(getattr(operator, name) for name in _OPERATORS.split()), *_ROUNDINGS):
    lowers(_function)(_function)
lowers(operator.pos)(lambda x: x)
lowers(torch.sym_int)(math.trunc)
lowers(torch.sym_max)(maximum)
lowers(torch.sym_min)(minimum)
lowers(torch.sym_sum)(sum)
lowers(torch.sym_float)(lambda x: x / 1)
lowers(torch._sym_sqrt, math.sqrt)(lambda x: number(op.Sqrt(scalar(x, FLOAT64))))
lowers(torch.sym_not)(lambda x: number(~scalar(x, BOOL)))
lowers("sym_size.int")(lambda x, dim: x.shape[dim])
lowers("sym_numel")(lambda x: x.shape.numel())
lowers("item", "_local_scalar_dense")(lambda x: number(x.value))


@lowers("sym_storage_offset")
def _storage_offset(x: Tensor) -> int:
    """Export asserts a range for the offset of a slice whose start comes from the data."""
    for test in current_node.get().users:
        is_asserted = all(use.target is torch.ops.aten._assert_scalar.default for use in test.users)
        if test.target not in (operator.ge, operator.le) or not is_asserted:
            raise UnsupportedError("a graph's tensors have no place in a storage")
    return 0


@lowers(torch.sym_ite)
def _choose(condition: Any, a: Any, b: Any) -> Any:
    dtype = a.dtype if isinstance(a, Symbolic) else op.Identity(a).dtype
    return number(op.Where(scalar(condition, BOOL), scalar(a, dtype), scalar(b, dtype)))


@lowers("_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size")
def _no_effect(*_: Any, **__: Any) -> None:
    """These tell torch's compiler what our shape rules work out for themselves."""


@lowers("_assert_async", "_assert_scalar")
def require(condition: Any, message: str = "an assertion of the model failed") -> None:
    """Stop a run in which ``condition``, a tensor or a number, is false."""
    value = scalar(condition.value if isinstance(condition, Tensor) else condition, BOOL)
    if value.scalar is None:
        op.Check(value, message=message)
    elif not value.scalar:
        raise UnsupportedError(message)
