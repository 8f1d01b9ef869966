"""The table of how C spells each op."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

from graphwright.emitters.c.scalars import is_native
from graphwright.ir.graph import Node
from graphwright.ir.types import HALVES

if TYPE_CHECKING:
    from graphwright.emitters.c.writer import Writer

Emit = Callable[["Writer", Node], None]
Supports = Callable[[Node], bool]

SPELLINGS: dict[str, list[tuple[Emit, Supports | None, bool]]] = defaultdict(list)
"""For each op, the function and the options of each use of ``spelling``."""


def spelling(
    *kinds: str, supports: Supports | None = None, halves: bool = False
) -> Callable[[Emit], Emit]:
    """Register ``emit(c, node)`` for some ops. The first spelling that supports a node gets it.

    ``supports`` sees only nodes whose operands and results all have a rank and a C type. Unless
    ``halves`` is set, a node in half precision is first widened to float32.
    """

    def register(emit: Emit) -> Emit:
        for kind in kinds:
            SPELLINGS[kind].append((emit, supports, halves))
        return emit

    return register


def find_spelling(node: Node) -> Emit | None:
    """What writes ``node`` as it stands, if anything does."""
    values = node.operands + node.outputs
    if not all(map(is_native, values)):
        return None
    half = any(value.dtype in HALVES for value in values)
    for emit, supports, halves in SPELLINGS.get(node.kind, ()):
        if (halves or not half) and (supports is None or supports(node)):
            return emit
    return None
