"""Ops that run a subgraph. Each subgraph arrives as a function of tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.registry import Lowering, lowers, value_of
from graphwright.ir import Value, op
from graphwright.ir.ops.control import branch, loop
from graphwright.ir.types import BOOL
from graphwright.runtime.tensors.core.numbers import number, scalar
from graphwright.runtime.torch import Tensor


def _truth(x: Any) -> Value:
    value = scalar(value_of(x), BOOL)
    return op.Reshape(value, []) if value.rank else value


@lowers("higher_order::wrap_with_set_grad_enabled")
def _with_grad_mode(enabled: bool, body: Lowering, *operands: Any) -> Any:
    return body(*operands)


@lowers("higher_order::wrap_with_autocast")
def _with_autocast(
    device: str, dtype: Any, enabled: bool, cache: Any, body: Lowering, *operands: Any
) -> Any:
    if enabled and device == "cpu":
        raise UnsupportedError("autocast picks dtypes as it runs: cast with .to() instead")
    return body(*operands)


@lowers("higher_order::cond")
def _cond(condition: Any, then: Lowering, otherwise: Lowering, operands: Sequence[Any]) -> Any:
    returned: list[Any] = []

    def run(side: Lowering) -> list[Value]:
        returned[:] = side(*operands)
        return [value_of(x) for x in returned]

    values = branch(_truth(condition), lambda: run(then), lambda: run(otherwise))
    return _like(returned, values)


@lowers("higher_order::while_loop")
def _while_loop(
    test: Lowering, body: Lowering, initial: Sequence[Any], others: Sequence[Any]
) -> list[Any]:
    def going(state: Sequence[Any]) -> Value:
        result = test(*state, *others)
        return _truth(result[0] if isinstance(result, list | tuple) else result)

    def turn(index: Value, still_going: Value, *carried: Value) -> list[Value]:
        state = body(*_like(initial, carried), *others)
        return [going(state), *map(value_of, state)]

    return _like(initial, loop(None, going(initial), [value_of(x) for x in initial], turn))


def _like(models: Sequence[Any], values: Sequence[Value]) -> list[Any]:
    """Each value as a tensor or as a number, whichever its model is."""
    return [
        Tensor.from_value(value) if isinstance(model, Tensor) else number(value)
        for model, value in zip(models, values)
    ]
