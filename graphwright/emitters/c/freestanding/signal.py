"""Fourier transforms."""

from __future__ import annotations

import numpy as np

from graphwright.emitters.c.freestanding.spelling import spelling
from graphwright.emitters.c.freestanding.writer import Writer, scaled, sizes
from graphwright.ir.graph import Node
from graphwright.ir.ops.signal import signal_axis


def _length(node: Node) -> int:
    """The number of points, or 0 if only the run shows it."""
    x, requested, named = node.inputs
    if (axis := signal_axis(x, named)) is None:
        return 0
    if requested is not None:
        return max(requested.scalar or 0, 0)
    given = sizes(x.shape)[axis]
    return max(2 * (given - 1), 0) if node.attrs["inverse"] and node.attrs["onesided"] else given


@spelling("DFT", supports=lambda node: _length(node) > 0, strided=True)
def emit_dft(c: Writer, node: Node) -> None:
    """The inverse is the transform of the conjugate, conjugated and divided by the length."""
    x, y, n = c.view(node.inputs[0]), c.allocate(node.output), _length(node)
    axis, inverse = signal_axis(node.inputs[0], node.inputs[2]), node.attrs["inverse"]
    assert axis is not None
    is_mirrored, last = inverse and node.attrs["onesided"], len(x.shape) - 1
    work, sign = c.scratch(x.dtype, [2, n, 2]), "-" * bool(inverse)
    turns = np.exp(-2j * np.pi * np.arange(n) / n).view(np.float64)
    table = c.weight(np.where(np.abs(turns) < 1e-15, 0, turns).astype(x.dtype), "turns")
    c.include("fourier.c", name=x.dtype.name, item=x.ctype)
    others = [i for i in range(last) if i != axis]
    with c.offsets(x.transposed(others), y.transposed(others)) as (read, write):
        c.call("memset", c.pointer(work), 0, 2 * n * x.dtype.itemsize)
        with c.loop(min(sizes(x.shape)[axis], n // 2 + 1 if is_mirrored else n)) as i:
            for part in range(sizes(x.shape)[last]):
                item = c.at(x.sliced(last, part, 1), read + scaled(i, x.strides[axis]))
                c.line(f"{work.base}[2 * {i} + {part}] = {sign * part}{item};")
                if is_mirrored:
                    c.line(
                        f"if ({i} && 2 * {i} < {n}) {work.base}[2 * ({n} - {i}) + {part}] = {item};"
                    )
        arguments = f"{work.base}, {work.base} + {2 * n}, {n}, {table}"
        c.line(f"const {x.ctype} *bins = gw_fourier_{x.dtype.name}({arguments});")
        with c.loop(y.shape[axis]) as i:
            for part in range(sizes(y.shape)[last]):
                item = c.at(y.sliced(last, part, 1), write + scaled(i, y.strides[axis]))
                c.line(f"{item} = {sign * part}bins[2 * {i} + {part}]{f' / {n}' * bool(inverse)};")
