"""What several families of spellings use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphwright.emitters.program.tree import Expr
from graphwright.ir import Node
from graphwright.ir.ops.rules import cast, recomputed
from graphwright.ir.types import FLOAT32, FLOAT64, DType, is_float


def on_floats(node: Node) -> bool:
    return is_float(node.operands[0].dtype)


def in_full_precision(node: Node) -> bool:
    """In half precision, torch lacks some functions on the CPU and rounds others too often."""
    return node.operands[0].dtype in (FLOAT32, FLOAT64)


def computed_in(dtype: DType) -> Callable[[Node], Any]:
    """A lowering that runs the op with its first operand in ``dtype``, and casts the result."""

    def lower(node: Node) -> Any:
        x, *others = node.inputs
        return None if x.dtype == dtype else recomputed(node, [cast(x, dtype), *others])

    return lower


def indexed(x: Expr, picks: dict[int, Any], rank: int | None) -> Expr:
    """``x`` with an index or a slice on some axes. Without a rank, all count from one end."""
    whole = slice(None)
    if not picks:
        return x
    if rank is not None and min(picks) > 1 and max(picks) == rank - 1:
        picks = {axis - rank: pick for axis, pick in picks.items()}
    if min(picks) < 0:
        return x[(..., *(picks.get(axis, whole) for axis in range(min(picks), 0)))]
    return x[tuple(picks.get(axis, whole) for axis in range(max(picks) + 1))]
