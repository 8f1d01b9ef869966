"""Rounding weights, against the plain rules that it must beat or equal."""

import ml_dtypes
import numpy as np
import pytest

from graphwright.quantization import rounding
from tests.support.float_models import normal, relative_error


def restored(found, size):
    scales, zeros = (
        np.repeat(x.astype(np.float64).reshape(len(x), -1), size, 1)[:, : found.codes.shape[1]]
        for x in (found.scales, found.zero_points)
    )
    return (found.codes.astype(np.float64) - zeros) * scales


def test_the_search_beats_the_range_of_each_block():
    weight = normal(0, 300, 256)
    blocks = weight.reshape(-1, 32)
    low, high = blocks.min(1, keepdims=True), blocks.max(1, keepdims=True)
    scales = (high - low) / 15
    zeros = np.rint(-low / scales)
    plain = (np.clip(np.rint(blocks / scales) + zeros, 0, 15) - zeros) * scales
    found = rounding.in_blocks(weight)
    assert found.error == pytest.approx(relative_error(restored(found, 32), weight), rel=1e-4)
    assert found.error < 0.97 * relative_error(plain, blocks)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("round_", "size", "most"), [(rounding.by_row, 45, 0.01), (rounding.in_blocks, 32, 0.11)]
)
def test_each_row_is_rounded_by_its_own_range(round_, size, most, dtype):
    row, largest = normal(0, 45), float(ml_dtypes.finfo(dtype).max)
    rows = [row, np.abs(row), -np.abs(row), row * 1e-3, row * (largest / 4), np.full(45, 0.3)]
    weight = np.array([*rows, row * 0], dtype)
    found = round_(weight)
    assert found.scales.dtype == dtype and (found.scales > 0).all()
    *others, zeros = restored(found, size)
    assert max(map(relative_error, others, weight)) < most and not zeros.any()
