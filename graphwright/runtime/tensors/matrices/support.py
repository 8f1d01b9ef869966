"""The checks that the functions of matrices share, and the tuples that they return."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable
from typing import Any

from graphwright.ir.types import FLOAT32, FLOAT64
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import lowered


def named(**results: Any) -> Any:
    """A tuple whose items are also attributes."""
    return namedtuple("return_types", results)(**results)


def require_matrices(*operands: Any) -> None:
    if any(x.ndim < 2 for x in operands):
        raise TorchError("a matrix needs a tensor of at least 2 dimensions")
    require_precision(*operands)


def require_precision(*operands: Any) -> None:
    if len({x.dtype for x in operands}) > 1 or operands[0].numpy_dtype not in (FLOAT32, FLOAT64):
        kinds = " and ".join(str(x.dtype) for x in operands)
        raise TorchError(f"linear algebra needs tensors all of float32 or of float64, not {kinds}")


@lowered
def _apply(function: Callable[..., Any], *operands: Any, **attrs: Any) -> Any:
    return function(*operands, **attrs)


def on_matrices(function: Callable[..., Any], *operands: Any, **attrs: Any) -> Any:
    """An op of the IR on tensors that are all matrices of one precision."""
    require_matrices(*operands)
    return _apply(function, *operands, **attrs)


def first_failure(failed: Any) -> Any:
    """LAPACK's ``info``: the first place, from 1, that is true along the last axis, or 0."""
    passed = (failed.cumsum(-1) == 0).sum(-1)
    return ((passed + 1) * failed.any(-1)).int()
