"""Rewrites that bring a node into a form that C spells."""

from __future__ import annotations

import math
from collections.abc import Callable, Container
from typing import Any

from graphwright.emitters.c.scalars import is_native
from graphwright.ir.builder import op
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.rules import widen_halves
from graphwright.ir.types import HALVES


def widening_halves(spelled: Container[str]) -> Callable[[Node], Any]:
    """The lowering to float32 of the ``spelled`` ops, where they have no half-precision form."""

    def widen(node: Node) -> list[Value] | None:
        if node.kind not in spelled or node.subgraphs:
            return None
        return widen_halves(node) if all(map(is_native, node.operands + node.outputs)) else None

    return widen


def expand_power(node: Node) -> Any:
    """Small fixed powers as products, which run on vectors."""
    if node.kind != "Pow" or node.output.dtype.kind != "f":
        return None
    x, exponent = node.inputs
    if x.dtype in HALVES or node.output.shape != x.shape:
        return None
    forms = {
        1: lambda: x,
        2: lambda: x * x,
        3: lambda: x * x * x,
        -1: lambda: op.Reciprocal(x),
        0.5: lambda: op.Where(op.Equal(x, -math.inf), math.inf, op.Sqrt(x)),
    }
    return forms[exponent.scalar]() if exponent.scalar in forms else None
