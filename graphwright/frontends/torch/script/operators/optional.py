"""Giving an operator state that is None or ``torch.zeros([0])`` in some calls."""

from __future__ import annotations

from functools import partial
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.registry import Lowering
from graphwright.frontends.torch.script.operators.tensors import as_value
from graphwright.frontends.torch.script.values import (
    Emptiable,
    Instance,
    Maybe,
    items_of,
    like,
    walk,
)
from graphwright.frontends.torch.tracer.branches import choose, not_
from graphwright.ir import dims, op
from graphwright.ir.types import BOOL
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.numbers import Symbolic, scalar

_KEEP_ITEMS = ("to", "detach", "clone", "contiguous", "cpu", "type_as")
_SAME_WHEN_EMPTY = ("len", "numel", "prim::dtype", "prim::device")


def with_empty(name: str, lowering: Lowering, arguments: list[Any], keywords: Any) -> Any:
    """The result of an operator that has such an operand."""
    first, rest = arguments[0], arguments[1:]
    maybe = next((x for x in walk([arguments, keywords]) if isinstance(x, Maybe)), None)
    if maybe is not None:
        return choose(
            maybe.is_set,
            *(
                partial(with_empty, name, lowering, *_replaced([arguments, keywords], maybe, value))
                for value in (maybe.value, None)
            ),
        )
    if isinstance(first, Emptiable):
        if name in _SAME_WHEN_EMPTY or (name == "size" and rest == [0]):
            return lowering(first.tensor, *rest)
        if name == "dim" and isinstance(first.is_empty, Symbolic):
            # Its port cannot tell torch.zeros([0]) from a tensor with no rows.
            raise UnsupportedError("the number of axes of this state differs between calls")
        if name == "dim":
            return 1 if first.is_empty else first.tensor.ndim
        if name in _KEEP_ITEMS:
            return first._replace(tensor=lowering(first.tensor, *settled(rest), **keywords))
    elif name in ("cat", "concat") and len(first) > 1:
        # torch leaves out a tensor of shape [0], whatever the shapes of the others.
        for index, x in enumerate(first):
            if isinstance(x, Emptiable):
                sides = ([*first[:index], *kept, *first[index + 1 :]] for kept in ([], [x.tensor]))
                calls = (partial(with_empty, name, lowering, [xs, *rest], keywords) for xs in sides)
                return choose(x.is_empty, *calls)
    return as_value(lowering(*settled(arguments), **settled(keywords)))


def settled(tree: Any) -> Any:
    """``tree`` with a tensor for each ``Emptiable``. A run in which that is empty then stops."""
    if isinstance(tree, Emptiable):
        message = "the model computes with a tensor of its state that is still empty"
        if isinstance(tree.is_empty, Symbolic):
            op.Check(scalar(not_(tree.is_empty), BOOL), message=message)
        elif tree.is_empty:
            raise TorchError(message)
        return tree.tensor
    items = items_of(tree)
    if items is None or not any(isinstance(x, Emptiable) for x in walk(tree)):
        return tree
    return like(tree, [settled(item) for item in items])


def tested_count(test: Symbolic) -> tuple[dims.Dim, bool] | None:
    """The size that ``test`` compares with 0, and what it gives where that is not 0."""
    value, is_plain = test.value, True
    while negation := value.made_by("Not"):
        value, is_plain = negation.operands[0], not is_plain
    node = value.made_by("Equal") or value.made_by("Greater")
    if node is None or node.operands[1].scalar != 0 or not node.operands[0].dims:
        return None
    return node.operands[0].dims[0], is_plain == (node.kind == "Greater")


def refine(test: Symbolic, holds: bool, variables: dict[str, Any]) -> None:
    """Note which state is not empty on the side of a branch that has found it to have a length."""
    count, is_nonzero = tested_count(test) or (None, None)
    if holds is not is_nonzero:
        return
    owners = (x for x in walk(variables, into_objects=True) if isinstance(x, Instance))
    for table in (variables, *(owner.attributes for owner in owners)):
        for name, x in table.items():
            if isinstance(x, Emptiable) and count in (
                x.tensor.dims[0],
                dims.product(x.tensor.dims),
            ):
                table[name] = x._replace(is_empty=False)


def _replaced(tree: Any, old: Any, new: Any) -> Any:
    if tree is old:
        return new
    items = items_of(tree)
    return tree if items is None else like(tree, [_replaced(item, old, new) for item in items])
