"""The table of how C spells each op."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from graphwright.emitters.c.scalars import is_native
from graphwright.ir.graph import Node
from graphwright.ir.types import HALVES

if TYPE_CHECKING:
    from graphwright.emitters.c.writer import Writer

Emit = Callable[["Writer", Node], None]


@dataclass(frozen=True)
class Spelling:
    emit: Emit
    supports: Callable[[Node], bool] | None
    halves: bool


SPELLINGS: dict[str, list[Spelling]] = defaultdict(list)


def spelling(
    *kinds: str, supports: Callable[[Node], bool] | None = None, halves: bool = False
) -> Callable[[Emit], Emit]:
    """Register ``emit(c, node)`` for some ops. The first spelling that supports a node gets it.

    ``supports`` sees only nodes whose operands and results all have a rank and a C type. Unless
    ``halves`` is set, a node in half precision is first widened to float32.
    """

    def register(emit: Emit) -> Emit:
        for kind in kinds:
            SPELLINGS[kind].append(Spelling(emit, supports, halves))
        return emit

    return register


def find_spelling(node: Node) -> Emit | None:
    """What writes ``node`` as it stands, if anything does."""
    values = node.operands + node.outputs
    if not all(map(is_native, values)):
        return None
    half = any(value.dtype in HALVES for value in values)
    for option in SPELLINGS.get(node.kind, ()):
        if (option.halves or not half) and (option.supports is None or option.supports(node)):
            return option.emit
    return None
