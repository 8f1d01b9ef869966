"""Quantised weights in the layout of ``compressed.c``, which is also their form in model.bin."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from graphwright.ir.builder import bind
from graphwright.ir.graph import Role, Value, constant
from graphwright.ir.registry import primitive
from graphwright.ir.types import FLOAT32, Array

STRIP = 32
"""The columns of a strip, as GW_STRIP in ``compressed.c``."""

_GROUP = 4
"""The rows of a group, as GW_GROUP there."""

_SCALE = np.dtype("<f4")
_PIECE_ITEMS = 1 << 20


class Layout(NamedTuple):
    """How a tensor is stored as a matrix. The axes from ``start`` to ``end`` are its depth."""

    shape: tuple[int, ...]
    start: int
    end: int
    block: int
    bits: int
    has_zero_points: bool

    @property
    def depth(self) -> int:
        return math.prod(self.shape[self.start : self.end])

    @property
    def columns(self) -> int:
        return math.prod(self.shape) // self.depth

    @property
    def inner(self) -> int:
        """How far apart in the tensor the neighbours in a column are."""
        return math.prod(self.shape[self.end :])

    @property
    def head_bytes(self) -> int:
        return STRIP * (_SCALE.itemsize + self.has_zero_points)

    def block_bytes(self, rows: int) -> int:
        return self.head_bytes + (rows + -rows % _GROUP) * STRIP * self.bits // 8 if rows else 0

    @property
    def stored_shape(self) -> tuple[int, int]:
        """The number of strips, and the bytes of each."""
        whole, rest = divmod(self.depth, self.block)
        size = whole * self.block_bytes(self.block) + self.block_bytes(rest)
        return -(-self.columns // STRIP), size


def by_column(array: Array, start: int, end: int) -> Array:
    """A tensor as (columns, depth)."""
    depth = math.prod(array.shape[start:end])
    return np.moveaxis(array, range(start, end), range(start - end, 0)).reshape(-1, depth)


def as_signed(codes: Array, bits: int) -> Array:
    """Bytes whose low ``bits`` are signed codes. Unsigned ones are lowered by half their range."""
    return codes.view(np.uint8) ^ np.uint8(codes.dtype.name.startswith("u") << bits - 1)


def compress(layout: Layout, codes: Array, scales: Array, zero_points: Array) -> Array:
    """``codes`` is (columns, depth), and the others (columns, blocks). Zero points are int8."""
    stored = np.empty(layout.stored_shape, np.uint8)
    step = max(1, _PIECE_ITEMS // (STRIP * layout.depth))
    for first in range(0, len(stored), step):
        columns = slice(first * STRIP, (first + step) * STRIP)
        heads = [_in_strips(scales[columns].astype(_SCALE))]
        heads += [_in_strips(zero_points[columns])] * layout.has_zero_points
        rows = _in_strips(as_signed(codes[columns], layout.bits))
        if layout.bits == 4:
            rows = rows[..., : STRIP // 2] & 15 | rows[..., STRIP // 2 :] * 16
        head = np.concatenate([np.ascontiguousarray(x).view(np.uint8) for x in heads], axis=2)
        for blocks, depths, to_head, to_rows in _blocks(stored[first : first + step], layout):
            part = rows[:, depths].reshape(*to_rows.shape[:2], -1, rows.shape[-1])
            if missing := -part.shape[2] % _GROUP:
                part = np.pad(part, ((0, 0), (0, 0), (0, missing), (0, 0)))
            to_head[...], to_rows[...] = head[:, blocks], part.reshape(to_rows.shape)
    return stored


def _in_strips(columns: Array) -> Array:
    """From (columns, depth) to (strips, depth, STRIP)."""
    if missing := -len(columns) % STRIP:
        columns = np.pad(columns, ((0, missing), (0, 0)))
    return columns.reshape(-1, STRIP, columns.shape[1]).swapaxes(1, 2)


def _blocks(stored: Array, layout: Layout) -> list[tuple[slice, slice, Array, Array]]:
    """For the whole blocks and then a short one: which they are, which rows, and views of both.

    The codes are (strips, blocks, groups, rows of a group, bytes of a row).
    """
    whole, rest = divmod(layout.depth, layout.block)
    row_bytes, found, offset = STRIP * layout.bits // 8, [], 0
    for first, count, rows in ((0, whole, layout.block), (whole, 1, rest)):
        if not count * rows:
            continue
        size = layout.block_bytes(rows)
        part = stored[:, offset : offset + count * size].reshape(len(stored), count, size)
        head, codes = np.split(part, [layout.head_bytes], axis=2)
        depths = slice(first * layout.block, first * layout.block + count * rows)
        if layout.bits == 4:
            codes = codes.reshape(len(stored), count, -1, row_bytes, _GROUP).swapaxes(3, 4)
        else:
            codes = codes.reshape(len(stored), count, -1, _GROUP, row_bytes)
        found.append((slice(first, first + count), depths, head, codes))
        offset += count * size
    return found


def _scales(head: Array) -> Array:
    return head[..., : STRIP * _SCALE.itemsize].view(_SCALE)


@primitive("c.Decompress", shape=lambda _, *, layout: layout[0], dtype=FLOAT32, unfolded=True)
def decompress(stored: Array, *, layout: Layout) -> Array:
    """The floats. C computes them only for a user that cannot read the codes."""
    layout = Layout(*layout)  # A stored graph gives a plain tuple.
    strips = np.empty((len(stored), layout.depth, STRIP), FLOAT32)
    for _, depths, head, groups in _blocks(stored, layout):
        count = (depths.stop - depths.start) // head.shape[1]
        rows = groups.reshape(*head.shape[:2], -1, groups.shape[-1])[:, :, :count]
        steps = rows.view(np.int8).astype(FLOAT32)
        if layout.bits == 4:
            halves = [(rows * 16).view(np.int8) >> 4, rows.view(np.int8) >> 4]
            steps = np.concatenate(halves, axis=-1).astype(FLOAT32)
        if layout.has_zero_points:
            steps -= head[:, :, None, -STRIP:].view(np.int8)
        strips[:, depths] = (steps * _scales(head)[:, :, None]).reshape(strips[:, depths].shape)
    return _as_tensor(strips, layout)


def _as_tensor(strips: Array, layout: Layout) -> Array:
    columns = strips.swapaxes(1, 2).reshape(-1, layout.depth)[: layout.columns]
    return columns.reshape(-1, layout.inner, layout.depth).swapaxes(1, 2).reshape(layout.shape)


def item_factors(stored: Array, layout: Layout) -> tuple[Array, Array]:
    """The scale and the zero point of every item, in the tensor's shape."""
    shape = len(stored), layout.depth, STRIP
    scales, zero_points = np.empty(shape, FLOAT32), np.zeros(shape, np.int8)
    for _, depths, head, _ in _blocks(stored, layout):
        count = (depths.stop - depths.start) // head.shape[1]
        scales[:, depths] = _scales(head).repeat(count, axis=1)
        if layout.has_zero_points:
            zero_points[:, depths] = head[:, :, -STRIP:].view(np.int8).repeat(count, axis=1)
    return _as_tensor(scales, layout), _as_tensor(zero_points, layout)


def rescaled(weight: Value, factors: Array) -> Value | None:
    """A decompressed weight times ``factors``, which have its rank, if its scales can take them."""
    node = weight.made_by("c.Decompress")
    if node is None:
        return None
    layout, stored = node.attrs["layout"], node.inputs[0].data.copy()
    if any(size != 1 for size in factors.shape[layout.start : layout.end]):
        return None
    shape = [1 if layout.start <= i < layout.end else n for i, n in enumerate(layout.shape)]
    strips = _in_strips(by_column(np.broadcast_to(factors, shape), layout.start, layout.end))
    for _, _, head, _ in _blocks(stored, layout):
        _scales(head)[...] *= strips
        if not np.isfinite(_scales(head) * 2**layout.bits).all():
            return None
    return bind(node.kind, constant(stored, Role.BUFFER, node.inputs[0].name), layout=layout)
