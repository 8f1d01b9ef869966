"""``scan``, ``associative_scan`` and ``map``: each is a Loop over the first axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphwright.frontends.torch.aten.registry import Lowering, lowers
from graphwright.ir import Value, op
from graphwright.ir.ops.control import loop, with_row_shape
from graphwright.runtime import torch as api
from graphwright.runtime.torch import Tensor


@lowers("higher_order::scan")
def _scan(
    body: Lowering, initial: Sequence[Tensor], stacks: Sequence[Tensor], others: Sequence[Any]
) -> list[Tensor]:
    """``body`` gives the next carries, and then a row of each result."""
    count, rows = stacks[0].dims[0], list[Value]()

    def turn(index: Value, going: Value, *carried: Value) -> list[Value]:
        items = (op.Gather(x.value, index) for x in stacks)
        results = [y.value for y in body(*map(Tensor.from_value, (*carried, *items)), *others)]
        rows[:] = results[len(initial) :]
        return [going, *results]

    values = loop(count, None, [x.value for x in initial], turn)
    stacked = map(with_row_shape, values[len(initial) :], rows)
    return [Tensor.from_value(value) for value in (*values[: len(initial)], *stacked)]


@lowers("higher_order::map_impl")
def _map(body: Lowering, stacks: Sequence[Tensor], others: Sequence[Any]) -> list[Tensor]:
    return _scan(body, [], stacks, others)


@lowers("higher_order::associative_scan")
def _associative_scan(combine: Lowering, stacks: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """One item after another, which is less work in all than torch's tree."""
    totals = _scan(
        lambda *operands: [*combine(*operands)] * 2,
        [x[0] for x in stacks],
        [x[1:] for x in stacks],
        others,
    )
    return [api.cat([x[:1], y]).reshape(x.shape) for x, y in zip(stacks, totals[len(stacks) :])]
