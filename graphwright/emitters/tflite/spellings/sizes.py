"""Sizes, the checks on them, and ranges."""

from __future__ import annotations

import numpy as np

from graphwright.emitters.tflite.model import Tensor
from graphwright.emitters.tflite.writer import NUMBERS, Writer, spelling
from graphwright.ir import Node, dims
from graphwright.ir.ops.slicing import ENDLESS
from graphwright.ir.types import BOOL, INT32, INT64


def _fits_int32(node: Node) -> bool:
    """Sizes are computed in int32, where only the bound of a slice can be clamped without harm."""
    if (items := node.output.dims) is None:
        return False
    plain = all(isinstance(user, Node) and user.kind == "Slice" for user in node.output.uses)
    computed = [item for item in items if not (plain and isinstance(item, int))]
    return all(abs(n) <= ENDLESS for item in computed for _, n in dims.terms(item))


@spelling("Dims", dtypes=[INT32, INT64], supports=_fits_int32)
def sizes(w: Writer, node: Node) -> None:
    y = node.output
    vector = w.ints(y)
    w.define(y, w.cast(vector if y.rank == 1 else w.reshaped(vector, y.shape), y.dtype))


@spelling("Check", dtypes=[BOOL])
def check(w: Writer, node: Node) -> None:
    w.require(node.inputs[0], node.attrs["message"])


@spelling("Range", dtypes=NUMBERS)
def arange(w: Writer, node: Node) -> None:
    """TFLite refuses a limit that lies behind the start, where the op gives an empty range."""
    start, limit, delta = (x if x.rank == 0 else w.reshaped(x, []) for x in node.inputs)
    zero = np.zeros((), node.output.dtype)
    rises = w.add("GREATER", [delta, zero], Tensor(BOOL, ()))
    ends = w.same("MAXIMUM", limit, start), w.same("MINIMUM", limit, start)
    if (step := node.inputs[2].scalar) is None:
        limit = w.add("SELECT_V2", [rises, *ends], Tensor(zero.dtype, ()))
    else:
        limit = ends[step < 0]
    w.add("RANGE", [start, limit, delta], node.output)
