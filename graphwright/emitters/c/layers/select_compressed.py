"""Keep the dequantised weights of float layers as codes, which folding would turn into floats."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.emitters.c.layers.compression import Layout, as_signed, compress
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Graph, Node, Role, Value, constant
from graphwright.ir.mapped import drop_pages
from graphwright.ir.ops.quantization import is_single
from graphwright.ir.ops.rules import cast
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT32, HALVES, Array

_BITS = {"int8": 8, "uint8": 8, "int4": 4, "uint4": 4}

_LONGEST_BLOCK = 2048
"""A block is summed in one run, and a longer run of additions loses accuracy."""


@dataclass(frozen=True)
class _Quantized:
    """Codes, with a scale and a zero point for each box of ``box`` items along each axis."""

    codes: Array
    scales: Array
    zero_points: Array
    box: tuple[int, ...]

    def transposed(self, perm: tuple[int, ...]) -> _Quantized:
        codes, scales, zeros = (
            x.transpose(perm) for x in (self.codes, self.scales, self.zero_points)
        )
        return _Quantized(codes, scales, zeros, tuple(self.box[axis] for axis in perm))

    def reshaped(self, shape: tuple[int, ...]) -> _Quantized:
        """The boxes are found anew. Where there is no regular one, each item is its own."""
        if shape == self.codes.shape:
            return self
        count = self.scales.size
        owners = np.arange(count, dtype=np.min_scalar_type(count)).reshape(self.scales.shape)
        for axis, (size, width) in enumerate(zip(self.codes.shape, self.box)):
            owners = owners.take(np.arange(size) // width, axis)
        owners, box = owners.reshape(shape), []
        for axis, size in enumerate(shape):
            lines = np.moveaxis(owners, axis, 0)
            others = tuple(range(1, len(shape)))
            changes = np.flatnonzero((lines[1:] != lines[:-1]).any(axis=others)) + 1
            box.append(int(np.gcd.reduce(changes)) or size)
            owners = np.moveaxis(lines[:: box[-1]], 0, axis)
        scales, zeros = (x.reshape(-1)[owners] for x in (self.scales, self.zero_points))
        return _Quantized(self.codes.reshape(shape), scales, zeros, tuple(box))

    def as_matrix(self, start: int, end: int) -> _Quantized:
        """As (columns, depth), where the axes from ``start`` to ``end`` are the depth."""
        depth = math.prod(self.codes.shape[start:end])
        perm = (*range(start), *range(end, self.codes.ndim), *range(start, end))
        return self.transposed(perm).reshaped((self.codes.size // depth, depth))


def _quantized(weight: Value) -> _Quantized | None:
    """What ``weight`` is made of, if that is stored codes, perhaps rearranged."""
    node = weight.producer
    if node is None or not weight.has_rank:
        return None
    shape: Any = weight.shape
    if not shape or not all(isinstance(size, int) and size for size in shape):
        return None
    if node.kind == "Transpose" or node.op.reshapes:
        source = _quantized(node.inputs[0])
        if source is None:
            return None
        return source.reshaped(shape) if node.op.reshapes else source.transposed(node.attrs["perm"])
    if node.kind != "DequantizeLinear" or any(x.data is None for x in node.operands):
        return None
    codes, scale, zero_point = node.inputs
    if codes.dtype.name not in _BITS or (zero_point and zero_point.dtype != codes.dtype):
        return None
    axis, box = node.attrs["axis"] % len(shape), list(shape)
    if not is_single(scale):
        box = [1] * len(shape) if node.attrs["block_size"] else box
        box[axis] = min(node.attrs["block_size"] or 1, shape[axis])
    boxes = tuple(-(-size // width) for size, width in zip(shape, box))
    zeros = np.zeros((), codes.dtype) if zero_point is None else zero_point.data
    factors = []
    for x in (scale.data, zeros):
        if x.size > 1 and x.shape != (boxes if node.attrs["block_size"] else (boxes[axis],)):
            return None
        factors.append(np.broadcast_to(x.reshape(boxes if x.size > 1 else ()), boxes))
    return _Quantized(codes.data, factors[0], factors[1], tuple(box))


def _compressed(weight: _Quantized, start: int, end: int) -> tuple[Array, Layout] | None:
    """None if the floats would take less room, or a weight may not be finite."""
    matrix, bits = weight.as_matrix(start, end), _BITS[weight.codes.dtype.name]
    (columns, depth), (width, block) = matrix.codes.shape, matrix.box
    if block == depth:
        block = -(-depth // -(-depth // _LONGEST_BLOCK))
    spare = 8 - bits
    zero_points = (as_signed(matrix.zero_points, bits) << spare).view(np.int8) >> spare
    layout = Layout(weight.codes.shape, start, end, block, bits, bool(zero_points.any()))
    if math.prod(layout.stored_shape) >= weight.codes.size * FLOAT32.itemsize:
        return None
    scales = matrix.scales.astype(FLOAT32)
    if not np.abs(scales).max() < np.finfo(FLOAT32).max / 2**bits:
        return None
    rows, blocks = np.arange(columns) // width, np.arange(0, depth, block) // matrix.box[1]
    factors = (x.take(rows, 0).take(blocks, 1) for x in (scales, zero_points))
    stored = compress(layout, matrix.codes, *factors)
    drop_pages(weight.codes)
    return stored, layout


class _Selection:
    """The rule for one graph. It remembers what it has compressed, so tied weights stay one."""

    def __init__(self) -> None:
        self._by_use: dict[tuple[Value, bool, int, int], tuple[Value, Layout] | None] = {}
        self._by_start: dict[tuple[Layout, bytes], Value] = {}

    def __call__(self, node: Node) -> Value | None:
        is_product = node.kind in ("MatMul", "Gemm", "Linear")
        if not is_product and node.kind not in ("Gather", "Conv", "ConvTranspose"):
            return None
        if node.output.dtype not in (FLOAT32, *HALVES) or not node.output.has_rank:
            return None
        if node.kind == "Gather":
            y = self._lookup(node)
        else:
            y = self._product(node) if is_product else self._convolution(node)
        return y and cast(y, node.output.dtype)

    def _product(self, node: Node) -> Value | None:
        x, weight, *others = node.operands
        is_turned = node.kind != "Linear" and not node.attrs.get("transB")
        if weight.rank != 2 or (node.attrs.get("transA") and x.rank != 2):
            return None
        if (matrix := self._weight(weight, 1, 2, is_turned)) is None:
            return None
        x, *others = (cast(value, FLOAT32) for value in (x, *others))
        if node.kind != "Gemm":
            return op.Linear(x, matrix, *others)
        alpha, beta = node.attrs["alpha"], node.attrs["beta"]
        y = op.Linear(op.Transpose(x, perm=(1, 0)) if node.attrs["transA"] else x, matrix)
        y = y if alpha == 1 else y * alpha
        return y + (others[0] if beta == 1 else others[0] * beta) if others and beta else y

    def _lookup(self, node: Node) -> Value | None:
        table, indices = node.inputs
        if table.producer is None or node.attrs["axis"] % table.rank or indices.data is not None:
            return None
        rows = self._weight(table, 1, table.rank) if table.rank > 1 else None
        return rows and bind("c.Lookup", rows, indices)

    def _convolution(self, node: Node) -> Value | None:
        x, weight, bias = node.inputs
        # Scales by output channel, or by blocks of input channels.
        for start, end in [(1, weight.rank), (1, 2)] if node.kind == "Conv" else [(0, 1)]:
            if (found := self._weight(weight, start, end)) is not None:
                x, bias = (value and cast(value, FLOAT32) for value in (x, bias))
                return bind(node.kind, x, found, bias, **node.attrs)
        return None

    def _weight(self, weight: Value, start: int, end: int, turned: bool = False) -> Value | None:
        key = weight, turned, start, end
        if key not in self._by_use:
            self._by_use[key] = None
            if (quantized := _quantized(weight)) is not None:
                laid = quantized.transposed((1, 0)) if turned else quantized
                if (found := _compressed(laid, start, end)) is not None:
                    self._by_use[key] = self._shared(*found, weight.name), found[1]
        stored = self._by_use[key]
        return None if stored is None else bind("c.Decompress", stored[0], layout=stored[1])

    def _shared(self, stored: Array, layout: Layout, name: str) -> Value:
        new = constant(stored, Role.BUFFER, name)
        old = self._by_start.setdefault((layout, stored[0].tobytes()), new)
        return old if old is new or np.array_equal(np.asarray(old.data), stored) else new


def keep_weights_compressed(graph: Graph) -> bool:
    """Have products, lookups and convolutions read each quantised weight from c.Decompress."""
    if not any(node.kind == "DequantizeLinear" for node in graph.walk()):
        return False
    return rewrite(graph, _Selection(), revisit=False)
