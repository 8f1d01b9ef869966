"""Dropout. In training mode it draws from torch's distribution, but not from torch's stream."""

from __future__ import annotations

from typing import Any

from graphwright.ir import Value, bind, op
from graphwright.ir.types import FLOAT32, is_float
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.core.squeezed import itemwise
from graphwright.runtime.tensors.core.tensor import Step, Tensor
from graphwright.runtime.tensors.nn.functional.arguments import Function
from graphwright.runtime.tensors.training_rates import rate_in_training

__all__ = ["alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d"]


@lowered
def _drop(input: Value, p: Any) -> Value:
    return op.TrainingDropout(input, scalar(p, FLOAT32))


def idle_dropout(kind: str, input: Tensor, p: Any, inplace: bool = False) -> Tensor:
    """Outside training. The op ``kind`` records it for the source that is emitted."""
    if not (input.is_traced and isinstance(p, int | float) and p and is_float(input.numpy_dtype)):
        return input
    if kind == "ChannelDropout" and not 3 <= input.ndim <= 5:
        if input.ndim != 2:
            return input
        kind = "Dropout"
    # torch returns the input itself, so a write to either must show in the other.
    step = Step(lambda x: bind(kind, x, ratio=float(p)), lambda _, view: view)
    result = input.viewed(lambda _: input.layout_, step)
    # Nothing is written at inference, so an input of the graph must not seem to change.
    is_computed = input.traced_storage.value.producer is not None
    if inplace and is_computed and 0 not in input.layout_.strides:
        return input.write(result)
    return result


@itemwise
def dropout(input: Tensor, p: Any = 0.5, training: bool = True, inplace: bool = False) -> Any:
    is_number = isinstance(p, int | float)
    if is_number and not 0 <= p <= 1:
        raise TorchError(f"the dropout probability must be between 0 and 1, not {p}")
    if not training:
        if is_number and p == 0 and input.is_traced:
            p = rate_in_training("dropout", 1, "p")
        return idle_dropout("Dropout", input, p, inplace)
    if is_number and p == 0:
        return input
    return input.write(_drop(input, p)) if inplace else _drop(input, p)


def _at_inference_only(name: str, by_default: bool, unbatched_rank: int | None = None) -> Function:
    kind = "AlphaDropout" if name == "alpha_dropout" else "ChannelDropout"

    def drop(
        input: Tensor, p: float = 0.5, training: bool = by_default, inplace: bool = False
    ) -> Tensor:
        if training and p != 0:
            raise unsupported(f"graphwright's runtime has no {name} in training mode: call .eval()")
        if input.is_traced and input.ndim == unbatched_rank:
            batch: Any = idle_dropout(kind, input.unsqueeze(0), p, inplace)
            return batch.squeeze(0)
        return idle_dropout(kind, input, p, inplace)

    return drop


dropout1d = _at_inference_only("dropout1d", True, unbatched_rank=2)
dropout2d = _at_inference_only("dropout2d", True)
dropout3d = _at_inference_only("dropout3d", True, unbatched_rank=4)
alpha_dropout = _at_inference_only("alpha_dropout", False)
