"""Rewrites that bring a node into a form that C spells."""

from __future__ import annotations

from typing import Any

from graphwright.emitters.c.scalars import is_native
from graphwright.emitters.c.spelling import SPELLINGS
from graphwright.ir.builder import add_node, op
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.rules import cast, widened
from graphwright.ir.types import HALVES


def widen_halves(node: Node) -> list[Value] | None:
    """Compute in float32 what is stored in half precision."""
    if node.kind not in SPELLINGS or node.subgraphs:
        return None
    if not all(map(is_native, node.operands + node.outputs)):
        return None
    if not any(value.dtype in HALVES for value in node.operands):
        return None
    wide = add_node(node.kind, [None if x is None else widened(x) for x in node.inputs], node.attrs)
    return [cast(new, old.dtype) for new, old in zip(wide.outputs, node.outputs)]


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
        0.5: lambda: op.Sqrt(x),
    }
    return forms[exponent.scalar]() if exponent.scalar in forms else None
