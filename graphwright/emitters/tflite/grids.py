"""Finding the codes of quantised weights again, after lowering has folded them into floats.

A *grid* is the set of values that some scales and zero points can give. Whatever grid holds every
item of a constant exactly can store it, however the constant was transposed or split on the way.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from graphwright.emitters.tflite.model import Quantization, Tensor
from graphwright.ir import Graph
from graphwright.ir.types import FLOAT32, Array, DType


class Grid(NamedTuple):
    scales: Array
    zero_points: Array
    dtype: DType


def find_grids(graph: Graph) -> list[Grid]:
    """The grids of the graph's quantised constants, with uint8 shifted to int8."""
    grids = []
    for node in graph.walk():
        if node.kind != "DequantizeLinear" or node.attrs["block_size"]:
            continue
        x, scale, zero = node.inputs
        source = x.producer.inputs[0] if x.made_by("QuantizeLinear") else x
        if source.data is None or scale.data is None or (zero and zero.data is None):
            continue
        if x.dtype in (np.int8, np.uint8, np.int16) and (scale.data > 0).all():
            scales = scale.data.astype(FLOAT32).ravel()
            zeros = np.zeros(len(scales), int) + (zero.data.ravel() if zero else 0)
            dtype = np.dtype(np.int8) if x.dtype == np.uint8 else x.dtype
            grids.append(Grid(scales, zeros - 128 * (x.dtype == np.uint8), dtype))
    return grids


def quantised(x: Tensor, grids: Iterable[Grid], axis: int | None = None) -> Tensor | None:
    """A float constant as codes. With ``axis``, it may have a scale for each index along that."""
    if x.data is None or x.dtype != FLOAT32:
        return None
    along = axis or 0
    rows = np.moveaxis(np.atleast_1d(x.data), along, 0)
    sample = rows[(slice(None), *[slice(4)] * (rows.ndim - 1))]
    for grid in grids:
        is_single = len(grid.scales) == 1
        if not is_single and (axis is None or len(grid.scales) != len(rows)):
            continue
        if _codes(sample, grid) is not None and (codes := _codes(rows, grid)) is not None:
            scales, zeros = tuple(grid.scales.tolist()), tuple(grid.zero_points.tolist())
            quantization = Quantization(scales, zeros, 0 if is_single else along)
            return Tensor.of(np.moveaxis(codes, 0, along).reshape(x.shape), x.name, quantization)
    return None


def _codes(rows: Array, grid: Grid) -> Array | None:
    scales, zeros = (v.reshape(-1, *[1] * (rows.ndim - 1)) for v in grid[:2])
    with np.errstate(all="ignore"):
        steps = np.rint(rows / scales)
        codes, limits = steps + zeros.astype(FLOAT32), np.iinfo(grid.dtype)
        fits = (steps * scales == rows) & (codes >= limits.min) & (codes <= limits.max)
    return codes.astype(grid.dtype) if fits.all() else None
