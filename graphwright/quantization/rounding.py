"""Rounding a matrix of weights to 8 bits by row, or to 4 bits in blocks along its rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

from graphwright.ir.types import FLOAT32, Array, DType

BLOCK = 32
UINT4: DType = np.dtype(ml_dtypes.uint4)

_TOP = 15
_ITEMS_AT_ONCE = 1 << 16
"""So many stay in the processor's cache through a search."""

_STEP_COUNTS = (15.0, 14.4, 14.7, 15.3, 15.6, 16.0, 16.5)
"""Into how many steps the search cuts a block's range. Past 15, its ends are clipped."""


class Rounded(NamedTuple):
    """``error`` is the norm of what rounding changed, as a share of the matrix's norm."""

    codes: Array
    scales: Array
    zero_points: Array
    error: float


_Parts = tuple[Array, Array, Array, float]
"""Codes, scales, zero points, and the sum of the squared errors."""


def by_row(matrix: Array) -> Rounded:
    """int8 from -127 to 127, with a scale for each row and zero points of 0."""
    return _in_pieces(matrix, _round_rows)


def in_blocks(matrix: Array) -> Rounded:
    """uint4, with a scale and a zero point for each ``BLOCK`` items of a row."""
    return _in_pieces(matrix, _round_blocks)


def _in_pieces(matrix: Array, round_: Callable[[Array, DType], _Parts]) -> Rounded:
    step = max(_ITEMS_AT_ONCE // matrix.shape[1], 1)
    parts, total = [], 0.0
    for start in range(0, len(matrix), step):
        rows = np.array(matrix[start : start + step], FLOAT32, order="C")
        parts.append(round_(rows, matrix.dtype))
        total += float(np.square(rows, dtype=np.float64).sum())
    *arrays, errors = zip(*parts)
    codes, scales, zero_points = map(np.concatenate, arrays)
    error = (sum(errors) / total) ** 0.5 if total else 0.0
    return Rounded(codes, scales.astype(matrix.dtype), zero_points, error)


def _storable(scales: Array, dtype: DType) -> Array:
    """The nearest positive scales that ``dtype`` holds, in float32."""
    least = max(float(ml_dtypes.finfo(dtype).smallest_subnormal), float(np.finfo(FLOAT32).tiny))
    return np.maximum(scales, least).astype(dtype).astype(FLOAT32)


def _round_rows(rows: Array, dtype: DType) -> _Parts:
    largest = np.abs(rows).max(axis=1, keepdims=True)
    scales = _storable(np.where(largest > 0, largest / 127, 1), dtype)
    steps = np.clip(np.rint(rows / scales), -127, 127)
    error = np.square(steps * scales - rows, dtype=np.float64).sum()
    return steps.astype(np.int8), scales[:, 0], np.zeros(len(rows), np.int8), float(error)


def _round_blocks(rows: Array, dtype: DType) -> _Parts:
    count, depth = rows.shape
    padded = np.pad(rows, ((0, 0), (0, -depth % BLOCK)))
    blocks = np.ascontiguousarray(padded.reshape(-1, BLOCK).T)  # NumPy is quick along long rows.
    largest = np.abs(blocks).max(axis=0)
    largest[largest == 0] = 1
    scales, zeros = _search(blocks / largest)
    scales = _storable(scales * largest, dtype)
    steps = _steps(blocks, scales, zeros)
    error = np.square(steps * scales - blocks, dtype=np.float64).sum()
    codes = (steps + zeros).astype(np.uint8).T.reshape(count, -1)[:, :depth]
    zeros = zeros.astype(np.uint8).reshape(count, -1)
    return codes.view(UINT4), scales.reshape(count, -1), zeros.view(UINT4), float(error)


def _steps(blocks: Array, scales: Array, zeros: Array) -> Array:
    """The nearest codes, less their zero points."""
    steps = blocks / scales
    np.rint(steps, out=steps)
    np.maximum(steps, -zeros, out=steps)
    return np.minimum(steps, _TOP - zeros, out=steps)


def _search(blocks: Array) -> tuple[Array, Array]:
    """For each column of items within ±1, the scale and zero point of the least error.

    Each candidate's scale is fitted to its codes by least squares. Large weights count for more,
    since clipping them harms a model more than their squared error tells.
    """
    low, high = np.minimum(blocks.min(axis=0), 0), np.maximum(blocks.max(axis=0), 0)
    span = np.maximum(high - low, 1)
    importance = _importance(blocks)
    weighted = importance * blocks
    best_scales, best_zeros, best_gains = span / _TOP, np.zeros_like(span), np.zeros_like(span)
    for count in _STEP_COUNTS:
        scales = span / count
        zeros = np.clip(np.rint(_TOP / 2 - (low + high) / 2 / scales), 0, _TOP)
        steps = _steps(blocks, scales, zeros)
        overlap = np.einsum("ij,ij->j", weighted, steps)
        energy = np.einsum("ij,ij->j", importance, np.square(steps, out=steps))
        fitted = overlap / np.maximum(energy, 1e-12)
        gains = fitted * overlap  # By this much the error is less than that of all zeros.
        is_better = gains > best_gains
        for best, found in ((best_scales, fitted), (best_zeros, zeros), (best_gains, gains)):
            np.copyto(best, found, where=is_better)
    return best_scales, best_zeros


def _importance(blocks: Array) -> Array:
    return np.abs(blocks) + np.sqrt(np.square(blocks).mean(axis=0))
