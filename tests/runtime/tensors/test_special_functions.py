"""The special functions against torch's, from their poles to their tails."""

import numpy as np
import pytest
import torch

import graphwright.runtime.torch as ours
from tests.runtime.tensors.call_tables import check, rows

POSITIVE = np.concatenate([np.linspace(0.013, 30, 90), np.logspace(-30, 4, 35), [0.5, 1, 2, 4, 20]])
POINTS = np.concatenate([POSITIVE, -POSITIVE, [0, -0.0, 1 - 1e-7, np.inf, -np.inf, np.nan]])
EXACT = """
gammaln digamma erfc erfcx erfinv ndtri log_ndtr i0 i1 i0e i1e modified_bessel_k0 entr
modified_bessel_k1 scaled_modified_bessel_k0 scaled_modified_bessel_k1 spherical_bessel_j0
"""
ROUGH_IN_TORCH = "bessel_j0 bessel_j1 bessel_y0 bessel_y1 airy_ai"


def compare(name, *arrays, rtol=1e-9, atol=0.0):
    got, want = (
        getattr(library.special, name)(*map(library.from_numpy, arrays)).numpy()
        for library in (ours, torch)
    )
    np.testing.assert_allclose(got, want, rtol, atol, strict=True)


def grid(first, second):
    return [axis.flatten() for axis in np.meshgrid(np.float64(first), np.float64(second))]


@pytest.mark.parametrize("name", EXACT.split())
def test_a_function_is_right_to_nine_digits(name):
    compare(name, POINTS, atol=1e-14 if name == "gammaln" else 1e-300)


@pytest.mark.parametrize("name", ROUGH_IN_TORCH.split())
def test_an_oscillating_function_is_as_right_as_torchs(name):
    compare(name, POINTS, atol=1e-6)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_the_incomplete_gamma_function_in_each_of_its_regions(name):
    values = [-1, 0, 0.01, 0.3, 1, 2, 7.2, 30, 999, 1010, 2e4, 2.01e4, 1e7, 1.0001e7, np.inf]
    compare(name, *grid(values, values), rtol=1e-7, atol=1e-300)


def test_zeta_at_its_poles_and_for_negative_offsets():
    compare("zeta", *grid([0.5, 1, 1.5, 2, 3, 40], [-30.3, -2, -0.4, 0, 1e-3, 1, 9, 1e6]))


@pytest.mark.parametrize("name", [name for name in dir(ours.special) if "polynomial" in name])
def test_a_polynomial_of_any_degree(name):
    compare(name, *grid([-3, -1, -0.4, 0, 0.9, 1, 2.5], [-1, -0.5, 0, 1, 2.7, 9, 40]), atol=1e-12)


CALLS = """
p.polygamma(1); torch.polygamma(3, p); (p + 2).mvlgamma(3); p.mvlgamma(0); p.polygamma(-1)
i.lgamma(); p.half().erfinv(); p.clone().digamma_(); p.igamma(p[0]); torch.special.zeta(2, p)
torch.special.xlog1py(i, p); torch.special.laguerre_polynomial_l(m, 3)
"""


@pytest.mark.parametrize("expression", rows(CALLS))
def test_call(expression):
    check(expression)
