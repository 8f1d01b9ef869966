"""``torch.special``. Many of its functions are those of ``torch``, under other names."""

from __future__ import annotations

import math
from typing import Any

from graphwright.ir import Value, op
from graphwright.runtime.tensors.core.lowering import promote
from graphwright.runtime.tensors.pointwise import special_functions
from graphwright.runtime.tensors.pointwise.maths import (
    erf,
    erfc,
    exp2,
    expm1,
    log1p,
    logit,
    round,
    sigmoid,
    sinc,
    xlogy,
)
from graphwright.runtime.tensors.pointwise.special_functions import digamma, erfinv, i0, polygamma
from graphwright.runtime.tensors.pointwise.support import Function, elementwise, real
from graphwright.runtime.tensors.reductions.totals import log_softmax, logsumexp, softmax

__all__ = [
    "airy_ai", "bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "chebyshev_polynomial_t",
    "chebyshev_polynomial_u", "chebyshev_polynomial_v", "chebyshev_polynomial_w", "digamma", "entr",
    "erf", "erfc", "erfcx", "erfinv", "exp2", "expit", "expm1", "gammainc", "gammaincc", "gammaln",
    "hermite_polynomial_h", "hermite_polynomial_he", "i0", "i0e", "i1", "i1e",
    "laguerre_polynomial_l", "legendre_polynomial_p", "log1p", "log_ndtr", "log_softmax", "logit",
    "logsumexp", "modified_bessel_i0", "modified_bessel_i1", "modified_bessel_k0",
    "modified_bessel_k1", "multigammaln", "ndtr", "ndtri", "polygamma", "psi", "round",
    "scaled_modified_bessel_k0", "scaled_modified_bessel_k1", "shifted_chebyshev_polynomial_t",
    "shifted_chebyshev_polynomial_u", "shifted_chebyshev_polynomial_v",
    "shifted_chebyshev_polynomial_w", "sinc", "softmax", "spherical_bessel_j0", "xlog1py", "xlogy",
    "zeta",
]  # fmt: skip

expit, psi = sigmoid, digamma
gammaln, multigammaln = special_functions.lgamma, special_functions.mvlgamma
gammainc, gammaincc = special_functions.igamma, special_functions.igammac


def _of_reals(function: Function, **attrs: Any) -> Function:
    return elementwise(lambda input: function(real(input), **attrs))


def _bessel(kind: str, *, scaled: bool = False) -> list[Function]:
    return [_of_reals(op.Bessel, kind=kind, order=order, scaled=scaled) for order in (0, 1)]


erfcx, airy_ai = _of_reals(op.Erfcx), _of_reals(op.AiryAi)
log_ndtr, ndtri = _of_reals(op.LogNdtr), _of_reals(op.Ndtri)
bessel_j0, bessel_j1 = _bessel("J")
bessel_y0, bessel_y1 = _bessel("Y")
modified_bessel_i0, modified_bessel_i1 = _bessel("I")
modified_bessel_k0, modified_bessel_k1 = _bessel("K")
scaled_modified_bessel_k0, scaled_modified_bessel_k1 = _bessel("K", scaled=True)
i0e, i1e = _bessel("I", scaled=True)
i1 = modified_bessel_i1


def _polynomial(family: str, *, shifted: bool = False) -> Function:
    def function(input: Any, n: Any) -> Value:
        x, degree = promote(input, n, floating=True)
        return op.OrthogonalPolynomial(x + x - 1 if shifted else x, degree, family=family)

    return elementwise(function)


chebyshev_polynomial_t = _polynomial("chebyshev_t")
chebyshev_polynomial_u = _polynomial("chebyshev_u")
chebyshev_polynomial_v = _polynomial("chebyshev_v")
chebyshev_polynomial_w = _polynomial("chebyshev_w")
shifted_chebyshev_polynomial_t = _polynomial("chebyshev_t", shifted=True)
shifted_chebyshev_polynomial_u = _polynomial("chebyshev_u", shifted=True)
shifted_chebyshev_polynomial_v = _polynomial("chebyshev_v", shifted=True)
shifted_chebyshev_polynomial_w = _polynomial("chebyshev_w", shifted=True)
hermite_polynomial_h, hermite_polynomial_he = _polynomial("hermite_h"), _polynomial("hermite_he")
laguerre_polynomial_l, legendre_polynomial_p = _polynomial("laguerre_l"), _polynomial("legendre_p")


def ndtr(input: Any) -> Any:
    return (1 + erf(input * math.sqrt(0.5))) * 0.5


@elementwise
def entr(input: Value) -> Value:
    x = real(input)
    return op.Where(x < 0, -math.inf, op.Where(op.Equal(x, 0), 0, -x * op.Log(x)))


@elementwise
def spherical_bessel_j0(input: Value) -> Value:
    x = real(input)
    return op.Where(op.IsInf(x), 0, op.Where(op.Equal(x, 0), 1, op.Sin(x) / x))


@elementwise
def xlog1py(input: Any, other: Any) -> Value:
    a, b = promote(input, other, floating=True)
    return op.Where(op.Equal(a, 0) & ~op.IsNaN(b), 0, a * op.Log1p(b))


@elementwise
def zeta(input: Any, other: Any) -> Value:
    return op.Zeta(*promote(input, other, floating=True))
