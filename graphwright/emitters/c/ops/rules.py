"""What the spellings share for operands that are known only at run time."""

from __future__ import annotations

from collections.abc import Sequence

from graphwright.emitters.c.views import View
from graphwright.emitters.c.writer import Writer
from graphwright.ir import dims
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value


def length(c: Writer, value: Value) -> str:
    """The number of items in ``value``."""
    return c.dim(dims.product(value.shape))


def define_shape(c: Writer, shape: Sequence[Dim], array: str) -> None:
    for axis, size in enumerate(shape):
        c.define(size, f"{array}[{axis}]", f"axis {axis} of the result")


def apply_rule(
    c: Writer, rule: str, x: View, y: Value, arguments: Sequence[str], message: str
) -> None:
    """Call a function of ``shapes.c``, which leaves its result in ``layout``, to size ``y``."""
    c.include("shapes.c")
    c.line("gw_layout layout;")
    c.require(f"{rule}(&layout, {c.describe(x)}, {', '.join(arguments)})", message)
    define_shape(c, y.shape, "layout.shape")


def variables(c: Writer, array: str, count: int) -> tuple[Dim, ...]:
    """The items of a C array as dims."""
    return tuple(c.variable(f"{array}[{index}]") for index in range(count))
