"""From histograms to scales and zero points."""

import numpy as np
import pytest

from graphwright.quantization.static.histograms import Histogram
from graphwright.quantization.static.ranges import Quantizer


@pytest.mark.parametrize("ends", [(-1, 1), (0, 6), (-3, 0), (-0.375, 64), (-1e-4, 9), (-9, 1e-4)])
def test_a_quantiser_holds_both_ends_and_wastes_little(ends):
    quantizer = Quantizer.spanning(*ends)
    low, high = (np.array([-128, 127]) - quantizer.zero_point) * quantizer.scale
    assert low <= ends[0] + 1e-5 and high >= ends[1] - 1e-5
    assert high - low < 1.01 * (ends[1] - ends[0])


def test_the_best_range_is_as_good_as_a_search_on_the_numbers_themselves():
    x = np.random.default_rng(0).standard_t(5, 400_000).astype(np.float32)
    histogram = Histogram()
    for part in np.split(x[np.argsort(np.abs(x))], 4):  # Each batch widens the range.
        histogram.add(part)

    def error(low, high):
        return np.square(Quantizer.spanning(low, high).rounded(x) - x).sum()

    ends = histogram.low, histogram.high
    shares = (1, 0.85, 0.7, 0.55, 0.4)
    least = min(error(a * ends[0], b * ends[1]) for a in shares for b in shares)
    assert error(*histogram.best_range(*ends, 1)) < min(1.03 * least, error(*ends))
