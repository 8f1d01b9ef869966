"""Sequences as Python's lists, which are never changed in place, and empty optionals as None."""

from __future__ import annotations

from typing import Any

from graphwright.emitters.program import tree as t
from graphwright.emitters.program.tree import Expr, binary, builtins, helpers
from graphwright.emitters.pytorch.context import TorchContext, torch
from graphwright.ir import Value
from graphwright.ir.types import BOOL


class Sequences(TorchContext):
    def emit_SequenceConstruct(self, *items: Value, **_: Any) -> Expr:
        return t.lift([self.result(item) for item in items])

    emit_SequenceEmpty = emit_SequenceConstruct

    def emit_SequenceInsert(self, items: Value, x: Value, position: Value | None) -> Expr:
        if position is None:
            return self.tensor(items) + [self.result(x)]
        return helpers.inserted(self.tensor(items), self.item(position), self.result(x))

    def emit_SequenceErase(self, items: Value, position: Value | None) -> Expr:
        return helpers.erased(self.tensor(items), -1 if position is None else self.item(position))

    def emit_SequenceAt(self, items: Value, position: Value) -> Expr:
        return self.tensor(items)[self.item(position)]

    def emit_SequenceLength(self, items: Value) -> None:
        self.define_integers(self.node.output, [builtins.len(self.tensor(items))])

    def emit_SplitToSequence(
        self, x: Value, split: Value | None, *, axis: int, keepdims: bool
    ) -> Expr:
        if split is None and not keepdims:
            return builtins.list(self.tensor(x).method("unbind", axis))
        sizes: Any = 1
        if split is not None and split.has_rank:
            sizes = self.integer_list(split) if split.rank else self.item(split)
        elif split is not None:
            sizes = self.tensor(split).method("tolist")
        return helpers.split_to_list(self.tensor(x), sizes, dim=axis)

    def emit_ConcatFromSequence(self, items: Value, *, axis: int, new_axis: bool) -> Expr:
        return (torch.stack if new_axis else torch.cat)(self.tensor(items), dim=axis)

    def emit_Optional(self, x: Value | None, **_: Any) -> Expr:
        return t.Literal(None) if x is None else self.result(x)

    def emit_OptionalHasElement(self, x: Value) -> Expr:
        return self.make(torch.tensor, binary(self.tensor(x), "is not", None), dtype=BOOL)

    def emit_OptionalGetElement(self, x: Value) -> Expr:
        return helpers.required(self.tensor(x))
