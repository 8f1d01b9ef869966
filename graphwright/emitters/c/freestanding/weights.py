"""A layer's weights in the order and the precision in which its kernel reads them."""

from __future__ import annotations

from collections.abc import Sequence

from graphwright.emitters.c.freestanding.writer import Writer, count
from graphwright.emitters.c.views import View
from graphwright.ir.graph import Value


def laid_out(c: Writer, weight: Value, order: Sequence[int]) -> View:
    """``weight`` with its axes in this order. A stored one is put so at conversion."""
    if weight.known is None:
        return c.view(weight).transposed(order)
    return c.constant(weight.known.transpose(order), weight.name)


def matrix(c: Writer, weight: Value, order: Sequence[int], *, always: bool = False) -> str | None:
    """A gw_matrix whose rows are the first axis in ``order``."""
    if not always:
        return None
    view = c.dense_view(laid_out(c, weight, order))
    c.include("weighted.c")
    return f"&(gw_matrix){{{c.pointer(view)}, {count(view.shape[1:])}}}"
