"""What several families of spellings use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphwright.ir import Node
from graphwright.ir.ops.rules import cast, recomputed
from graphwright.ir.types import FLOAT32, FLOAT64, DType


def in_full_precision(node: Node) -> bool:
    """In half precision, torch lacks some functions on the CPU and rounds others too often."""
    return node.operands[0].dtype in (FLOAT32, FLOAT64)


def computed_in(dtype: DType) -> Callable[[Node], Any]:
    """A lowering that runs the op with its first operand in ``dtype``, and casts the result."""

    def lower(node: Node) -> Any:
        x, *others = node.inputs
        return None if x.dtype == dtype else recomputed(node, [cast(x, dtype), *others])

    return lower
