"""Slices and pads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.emitters.program.literals import indexed
from graphwright.emitters.program.tree import Expr, Literal, helpers, lift
from graphwright.emitters.pytorch.context import F, TorchContext
from graphwright.emitters.structure.shortcuts import pads_channels
from graphwright.ir import Dim, Node, Role, Value, dims, op
from graphwright.ir.ops.slicing import ENDLESS, pad_amounts
from graphwright.ir.types import is_float

_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
_NOTHING = (Literal(0), Literal(0))


def _last_axis_first(amounts: Sequence[tuple[Any, Any]]) -> tuple[Any, ...]:
    return tuple(amount for pair in reversed(amounts) for amount in pair)


def constant_pad(x: Expr, amounts: Sequence[tuple[Expr, Expr]], fill: Any) -> Expr:
    """``x`` with a (before, after) pair of amounts for each of its last axes."""
    while amounts and amounts[0] == _NOTHING:
        amounts = amounts[1:]
    is_default = lift(fill) in (Literal(0), Literal(0.0))
    return F.pad(x, _last_axis_first(amounts), value=None if is_default else fill) if amounts else x


def _border_axes(x: Value, amounts: Sequence[tuple[Any, Any]], mode: str) -> int | None:
    """How many of the last axes to give ``F.pad``, if it can pad this border at all."""
    if not is_float(x.dtype) or not all(isinstance(n, int) and n >= 0 for p in amounts for n in p):
        return None
    first = next((axis for axis, pair in enumerate(amounts) if pair != (0, 0)), x.rank - 1)
    count = x.rank - min(first, 2)

    def within_limit(size: Dim, amount: int) -> bool:
        if mode == "wrap":
            return amount <= 1 or dims.at_least(size, amount)
        # ONNX Runtime too refuses to reflect more than the axis holds.
        return mode == "edge" or not amount or not dims.at_least(amount, size)

    fits = all(within_limit(size, max(pair)) for size, pair in zip(x.shape, amounts))
    return count if fits and first > 0 and count <= 3 else None


def _may_overcrop(x: Value, amounts: Sequence[tuple[Any, Any]]) -> bool:
    """Whether one end may lose more than the axis holds, which ``F.pad`` refuses."""
    for size, pair in zip(x.shape, amounts):
        if None in pair:
            return True
        for cut, added in (pair, pair[::-1]):
            is_mixed = dims.at_least(-1, cut) and not dims.at_least(0, added)
            if is_mixed and not dims.at_least(size, -cut):
                return True
    return False


def _is_endless(bound: Expr, size: Dim | None) -> bool:
    reach = size if isinstance(size, int) else ENDLESS
    return isinstance(bound, Literal) and bound.value >= reach


def _mirrored(position: Expr) -> Expr:
    """Where an index ends up once its axis is flipped."""
    return Literal(-1 - position.value) if isinstance(position, Literal) else -1 - position


class Slicing(TorchContext):
    def _lists(self, *values: Value | None) -> list[Expr | None]:
        return [None if value is None else self.integer_list(value) for value in values]

    def emit_Slice(
        self, x: Value, starts: Value, ends: Value, axes: Value | None, steps: Value | None
    ) -> Expr:
        count = dims.product(starts.shape) if starts.has_rank else None
        count = count if isinstance(count, int) else 0
        named = list(range(count)) if axes is None else axes.ints
        strides = [1] * count if steps is None else steps.ints
        if named and strides and (x.has_rank or min(named) >= 0 or max(named) < 0):
            named = [axis % x.rank for axis in named] if x.has_rank else named
            firsts: Sequence[Dim | None] = starts.dims or [None for _ in named]
            if all(
                step > 0 or (first is not None and self._is_inside(x, axis, first))
                for axis, first, step in zip(named, firsts, strides)
            ):
                return self._subscript(x, starts, ends, named, strides)
        *bounds, axis_list, step_list = self._lists(starts, ends, axes, steps)
        return helpers.slice_axes(self.tensor(x), *bounds, dims=axis_list, steps=step_list)

    @staticmethod
    def _is_inside(x: Value, axis: int, start: Dim) -> bool:
        """Whether a backward slice surely starts no earlier than the first item."""
        return dims.at_least(start, -1) or (x.has_rank and dims.at_least(start, -x.shape[axis]))

    def _subscript(
        self, x: Value, starts: Value, ends: Value, axes: list[int], steps: list[int]
    ) -> Expr:
        picks = {}
        bounds = zip(axes, self.integers(starts, "start"), self.integers(ends, "end"), steps)
        for axis, start, end, step in bounds:
            if step < 0:
                start, end = _mirrored(start), _mirrored(end)
            from_front = start == Literal(0) or _is_endless(_mirrored(start), None)
            pick = slice(
                None if from_front else start,
                None if _is_endless(end, x.shape[axis] if x.has_rank else None) else end,
                None if abs(step) == 1 else min(abs(step), ENDLESS),
            )
            if pick != slice(None):
                picks[axis] = pick
        flipped = [axis for axis, step in zip(axes, steps) if step < 0]
        y = self.tensor(x).method("flip", *flipped) if flipped else self.tensor(x)
        return indexed(y, picks, x.rank if x.has_rank else None)

    @staticmethod
    def supports_Pad(node: Node) -> bool:
        """torch takes the fill as a double, through which no gradient passes."""
        fill = node.inputs[2]
        if fill is None or node.attrs["mode"] != "constant" or (fill.has_rank and 0 in fill.shape):
            return True
        item = None if fill.role is Role.PARAMETER else fill.scalar
        return isinstance(item, float) or (item is not None and abs(item) <= 2**53)

    @staticmethod
    def lower_Pad(node: Node) -> Value:
        x, pads, fill, axes = node.inputs
        inside = op.Pad(op.ConstantOfShape(op.Shape(x), value=np.True_), pads, None, axes)
        fill = fill if fill.has_rank and fill.rank == 0 else op.Reshape(fill, [])
        return op.Where(inside, op.Pad(x, pads, None, axes), fill)

    def emit_Pad(
        self, x: Value, pads: Value, value: Value | None, axes: Value | None, *, mode: str
    ) -> Expr:
        y = self.tensor(x)
        fill = None if value is None or mode != "constant" else self.number(value)
        amounts = pad_amounts(x, pads, axes) if x.has_rank else None
        if amounts is not None and pads_channels(self.node) and amounts[1] == (0, 0):
            return F.pad(y, _last_axis_first(amounts[1:]))  # Its class's other instances do pad.
        if amounts is not None and mode == "constant" and not _may_overcrop(x, amounts):
            named = range(x.rank) if axes is None else [axis % x.rank for axis in axes.ints or ()]
            given = self.integers(pads, "pad")
            pairs = dict(zip(named, zip(given, given[len(named) :])))
            return constant_pad(y, [pairs.get(axis, _NOTHING) for axis in range(x.rank)], fill or 0)
        if amounts is not None and mode != "constant" and (count := _border_axes(x, amounts, mode)):
            return F.pad(y, _last_axis_first(amounts[-count:]), mode=_MODES[mode])
        return helpers.pad_axes(y, *self._lists(pads, axes), _MODES[mode], value=fill)
