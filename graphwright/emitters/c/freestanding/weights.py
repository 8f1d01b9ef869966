"""A layer's weights in the order and the precision in which its kernel reads them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphwright.emitters import half
from graphwright.emitters.c.freestanding.indexing import part, position
from graphwright.emitters.c.freestanding.spelling import spelling
from graphwright.emitters.c.freestanding.writer import Writer, count, scaled, sizes
from graphwright.emitters.c.layers.compression import Layout, decompress, item_factors
from graphwright.emitters.c.views import View
from graphwright.ir.graph import Node, Value
from graphwright.ir.types import FLOAT16, Array

_READERS = {"c.MatMul": 1, "c.Conv": 1, "c.ConvTranspose": 1, "c.Lookup": 0}
"""The operand through which each op reads quantised weights as they are stored."""
_UNPACKED_BYTES = 4 * 32 * 4
"""The floats that ``gw_add_packed`` keeps on the stack."""


def _stored_floats(weight: Value) -> Array | None:
    if (node := weight.made_by("c.Decompress")) is None:
        return weight.known
    return decompress(node.inputs[0].data, layout=node.attrs["layout"])


def laid_out(c: Writer, weight: Value, order: Sequence[int]) -> View:
    """``weight`` as floats with its axes in this order. A stored one is put so at conversion."""
    if (floats := _stored_floats(weight)) is None:
        return c.view(weight).transposed(order)
    return c.constant(floats.transpose(order), weight.name)


def packed_matrix(c: Writer, weight: Value, order: Sequence[int]) -> str | None:
    """A gw_matrix whose rows are the first axis in ``order``, if it is stored in under 32 bits."""
    fields = _as_codes(c, weight, order) or _as_halves(c, weight, order)
    if fields is None:
        return None
    c.library.macros.add("GW_PACKED_WEIGHTS")
    c.include("packed.c")
    c.needs_stack(_UNPACKED_BYTES)
    return c.descriptor("gw_matrix", width=count(weight.shape[a] for a in order[1:]), **fields)


def matrix(c: Writer, weight: Value, order: Sequence[int]) -> str:
    """A gw_matrix whose rows are the first axis in ``order``."""
    if (packed := packed_matrix(c, weight, order)) is not None:
        return packed
    view = c.dense_view(laid_out(c, weight, order))
    fields = {"items": c.pointer(view), "width": count(view.shape[1:]), "bits": 32}
    if view.slot is None:
        return c.descriptor("gw_matrix", **fields)
    return f"&(gw_matrix){{{', '.join(f'.{key} = {value}' for key, value in fields.items())}}}"


def _as_halves(c: Writer, weight: Value, order: Sequence[int]) -> dict[str, object] | None:
    if weight.data is None or (items := half.stored(weight, c.half)).dtype != FLOAT16:
        return None
    return {"items": c.weight(items.transpose(order), weight.name), "bits": 16}


def _as_codes(c: Writer, weight: Value, order: Sequence[int]) -> dict[str, object] | None:
    """Signed codes, with a scale and perhaps a zero point for each block of each row."""
    if (node := weight.made_by("c.Decompress")) is None:
        return None
    stored, layout = node.inputs[0].data, Layout(*node.attrs["layout"])
    floats, scales, zeros = (
        x.transpose(order).reshape(layout.shape[order[0]], -1)
        for x in (decompress(stored, layout=layout), *item_factors(stored, layout))
    )
    steps = np.divide(floats, scales, out=np.zeros_like(floats), where=scales != 0)
    codes = (np.rint(steps) + zeros).astype(np.int8)
    periods = codes.shape[1], layout.shape[order[-1]]
    period, block, scales, zeros = min(
        (_in_blocks(scales, zeros, period) for period in periods), key=lambda found: found[2].size
    )
    if layout.bits == 4:
        pairs = np.pad(codes.reshape(-1), (0, codes.size % 2)).view(np.uint8)
        codes = pairs[::2] & 15 | pairs[1::2] << 4
    if codes.nbytes + scales.nbytes + zeros.nbytes >= floats.nbytes:
        return None
    name = node.inputs[0].name or c.subject
    return {
        "items": c.weight(codes, name),
        "bits": layout.bits,
        "scales": c.weight(scales, f"{name}_scales"),
        "zero_points": c.weight(zeros, f"{name}_zero_points") if zeros.any() else None,
        "block": block,
        "period": period,
    }


def _in_blocks(scales: Array, zeros: Array, period: int) -> tuple[int, int, Array, Array]:
    """``period``, the longest block that suits every run of that many items, and its factors."""
    scales, zeros = scales.reshape(-1, period), zeros.reshape(-1, period)
    differs = (scales[:, 1:] != scales[:, :-1]) | (zeros[:, 1:] != zeros[:, :-1])
    block = int(np.gcd.reduce(np.flatnonzero(differs.any(axis=0)) + 1)) or period
    return period, block, scales[:, ::block], zeros[:, ::block]


@spelling("c.Decompress")
def emit_decompress(c: Writer, node: Node) -> None:
    """Layers read the codes themselves. Any other reader gets floats, made at conversion."""
    y = node.output
    for user in y.uses:
        slot = _READERS.get(user.kind) if isinstance(user, Node) else None
        if not isinstance(user, Node) or [i for i, x in enumerate(user.inputs) if x is y] != [slot]:
            c.alias(y, laid_out(c, y, range(y.rank)))
            return


@spelling("c.Lookup", strided=True)
def emit_lookup(c: Writer, node: Node) -> None:
    table, indices = node.inputs
    order, width = range(table.rank), count(table.shape[1:])
    packed, places, y = packed_matrix(c, table, order), c.view(indices), c.allocate(node.output)
    rows = part(y, 0, indices.rank)
    with c.offsets(places, rows) as (index, write):
        row, target = position(c, c.at(places, index), sizes(table.shape)[0]), c.pointer(y, write)
        if packed is not None:
            c.call("gw_unpack", target, packed, row, 0, width)
        else:
            source = c.pointer(c.dense_view(laid_out(c, table, order)), scaled(row, width))
            c.call("memcpy", target, source, width * y.dtype.itemsize)
