"""Dropout. In training mode it draws from torch's distribution, but not from torch's stream."""

from __future__ import annotations

from typing import Any

from graphwright.ir import Value, op
from graphwright.ir.types import FLOAT32
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.core.squeezed import itemwise
from graphwright.runtime.tensors.core.tensor import Step, Tensor
from graphwright.runtime.tensors.nn.functional.arguments import Function, writable

__all__ = ["alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d"]


@lowered
def _drop(input: Value, p: Any) -> Value:
    return op.TrainingDropout(input, scalar(p, FLOAT32))


@itemwise
@writable
def dropout(input: Tensor, p: Any = 0.5, training: bool = True) -> Any:
    if isinstance(p, int | float) and not 0 <= p <= 1:
        raise TorchError(f"the dropout probability must be between 0 and 1, not {p}")
    if training:
        return input if isinstance(p, int | float) and p == 0 else _drop(input, p)
    if not input.is_traced or not isinstance(p, int | float):
        return input
    # torch returns the input itself, so a write to either must show in the other.
    step = Step(lambda x: op.Dropout(x, ratio=float(p)), lambda _, view: view)
    return input.viewed(lambda _: input.layout_, step)


def _at_inference_only(name: str, by_default: bool) -> Function:
    @writable
    def drop(input: Tensor, p: float = 0.5, training: bool = by_default) -> Tensor:
        if training and p != 0:
            raise unsupported(f"graphwright's runtime has no {name} in training mode: call .eval()")
        return input

    return drop


dropout1d, dropout2d, dropout3d = (_at_inference_only(f"dropout{n}d", True) for n in (1, 2, 3))
alpha_dropout = _at_inference_only("alpha_dropout", False)
