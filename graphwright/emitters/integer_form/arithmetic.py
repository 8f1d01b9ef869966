"""Sums, products and averages of codes."""

from __future__ import annotations

from graphwright.emitters.integer_form.operands import (
    codes_of,
    is_usable_scale,
    private_producer,
    quantiser_of,
)
from graphwright.emitters.integer_form.ops import POOLS
from graphwright.ir.builder import bind, credited_to
from graphwright.ir.graph import Node, Value


def on_codes(node: Node) -> Value | None:
    """A quantiser, with the op before it and that op's dequantisers, as one node."""
    target = quantiser_of(node)
    inner = target and private_producer(node.inputs[0], node)
    if target is None or inner is None or inner.kind not in ("Add", "Sub", "Mul", *POOLS):
        return None
    count = 1 if inner.kind in POOLS else 2
    found = list(filter(None, map(codes_of, inner.inputs[:count])))
    if len(found) < count:
        return None
    codes, sources = zip(*found)
    ratios = [source.scale / target.scale for source in sources]
    if inner.kind == "Mul":
        ratios = [ratios[0] * sources[1].scale]
    if not all(map(is_usable_scale, ratios)):
        return None
    attrs = {"source": sources[0], "attrs": inner.attrs} if count == 1 else {"sources": sources}
    with credited_to(inner.origin):
        return bind(f"q.{inner.kind}", *codes, *inner.inputs[count:], target=target, **attrs)
