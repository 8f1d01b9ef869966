"""The table of how freestanding C spells each op."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from graphwright.emitters.c.scalars import is_native
from graphwright.ir.graph import Node, Value
from graphwright.ir.types import HALVES

if TYPE_CHECKING:
    from graphwright.emitters.c.freestanding.writer import Writer

Emit = Callable[["Writer", Node], None]
Supports = Callable[[Node], bool]


class Spelling(NamedTuple):
    emit: Emit
    supports: Supports | None
    halves: bool
    strided: bool


SPELLINGS: dict[str, list[Spelling]] = defaultdict(list)


def spelling(
    *kinds: str, supports: Supports | None = None, halves: bool = False, strided: bool = False
) -> Callable[[Emit], Emit]:
    """Register ``emit(c, node)`` for some ops. The first spelling that supports a node gets it.

    ``supports`` sees only nodes whose values all have fixed sizes and a C type. Unless ``halves``
    is set, a node in half precision is first widened. A ``strided`` spelling reads its operands
    through their strides; for any other, a view is copied where it is made.
    """

    def register(emit: Emit) -> Emit:
        for kind in kinds:
            SPELLINGS[kind].append(Spelling(emit, supports, halves, strided))
        return emit

    return register


def is_fixed(value: Value) -> bool:
    """Whether ``value`` is a tensor of a C type whose sizes are all known at conversion."""
    return is_native(value) and all(isinstance(size, int) for size in value.shape)


def find_spelling(node: Node) -> Spelling | None:
    """What writes ``node`` as it stands, if anything does."""
    values = node.operands + node.outputs
    if not all(map(is_fixed, values)):
        return None
    half = any(value.dtype in HALVES for value in values)
    for found in SPELLINGS.get(node.kind, ()):
        if (found.halves or not half) and (found.supports is None or found.supports(node)):
            return found
    return None


def takes_strides(value: Value) -> bool:
    """Whether every user of ``value`` can read it as a view that is not dense."""
    for user in value.uses:
        if isinstance(user, Node):
            if (found := find_spelling(user)) is None or not found.strided:
                return False
        elif user.parent is None:
            return False
    return True
