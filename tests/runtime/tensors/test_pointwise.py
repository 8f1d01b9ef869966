"""Item-by-item functions, operators and type promotion, against real torch."""

import itertools

import numpy as np
import pytest

from tests.runtime.tensors.call_tables import check, rows

UNARY = """abs acos acosh asin asinh atan atanh ceil cos cosh deg2rad erf erfc exp exp2 expm1 floor
frac isfinite isinf isnan isneginf isposinf log log10 log1p log2 logical_not logit nan_to_num neg
rad2deg reciprocal relu round rsqrt sigmoid sign signbit sin sinh sqrt square tan tanh trunc"""
BINARY = """add atan2 copysign div eq floor_divide fmax fmin fmod ge hypot isclose logaddexp
logical_and logical_xor lt maximum minimum mul ne pow remainder sub xlogy"""

CALLS = """
torch.broadcast_tensors(v, k[:, None]); torch.atleast_1d(s); torch.atleast_2d(v, x)
v.expand(torch.broadcast_shapes(v.shape, [x.shape[0], 1])); torch.broadcast_shapes((2,), (3,))
v.expand(torch.broadcast_shapes(v.shape, [k[0].item(), 1]))
x.to(torch.result_type(i, 1.5)); x.to(torch.promote_types(torch.int8, torch.uint8)).isnan()
x + m[:, None]; 2 - x; 3 / x; 2 ** x; x ** 2; x ** -1; p ** 0.5; i ** 2; i ** -1; 2 ** k; -i; ~i; ~b
i // 4; i // -4; i % -4; 7 // (k + 1); 7 % (k + 1); x // 0.3; x % -0.3; (s / 1.5) // 0.1; +x
i.div(4, rounding_mode='trunc'); x.div(y, rounding_mode='trunc'); i.div(2, rounding_mode='up')
i.div(-4, rounding_mode='floor'); torch.div(3, x); i / 2; i << 2; i >> 1; 1 << k; x & x; b - b; -b
x.add(y, alpha=2); i.add(i, alpha=0.5); torch.sub(x, other=y, alpha=3); torch.rsub(x, 1); x + m
i // 0; k % k; i.fmod(0); m // 0
x * x.shape[0]; x / x.shape[0] ** 0.5; i + i.shape[0]; i * (i.shape[0] / 2); x.shape[0] - x
k < k.shape[0] - 2; x.half() * 1e5 / 1e5; x.half() * 0.1; i.byte() > -1; i.byte() + 300
i.char() < 300; i.byte() == 256; i.int() < 2 ** 40; i.byte() * -1; x.half() * s; i.half() == 1e-9
x.clamp(-0.5, 0.5); x.clamp(min=y); i.clamp(max=1.5); x.clamp(1, -1); x.clamp(); e.clamp(0, 1)
x.clamp(y, y + 1); i.clamp_min(0); x.clip(max=s); k.clamp(max=k.shape[0] - 2); x.clamp_(min=0)
torch.where(b, m, 0); torch.where(b, 1, 0.5); torch.where(b, i, m); m.where(b, v); torch.where(b)
torch.where(m, m, m); m.masked_fill(b, float('-inf')); i.masked_fill(b, 2.7); v.masked_fill(b, 1)
m.masked_fill(b, s); m.masked_fill(i, 0); b.masked_fill(m > 0, 1); v.masked_fill_(b, 1)
(m[1:].masked_fill_(b[0], 9), m); (x[:, 1].mul_(v), x); i.add_(0.5); v.add_(m); i.div_(2); m.lt_(0)
m.add_(m.double()); i.sqrt_(); (m.t().__iadd__(1), m); v.expand(2, 5).add_(1); torch.relu_(x)
x.lerp(y, 0.3); m.lerp(p, p); torch.addcmul(x, y, v, value=0.5); m.addcdiv(m, p, value=2)
e.nan_to_num(1, 2, 3); x.round(decimals=2); (x * 100).round(decimals=-1); x.sinc(); p.logit(0.2)
torch.isin(i, k); torch.isin(i, 2, invert=True); (2.0 ** torch.arange(30)).log2().floor()
e.isclose(e, equal_nan=True); torch.special.expit(x); torch.special.ndtr(x)
(e + 2).erfc().log()[:8]
x.permute(2, 0, 1) + 1; x.transpose(0, 2).exp(); m.t() + m.t().contiguous(); v[:, None] * m.t()
m.t().contiguous() * m.t(); x.transpose(1, 2)[:, ::2] > 0; torch.where(b.t(), m.t(), 0)
m.t().masked_fill(b.t(), 0); v.expand(4, 5) + 1; m.t().clamp(0, 1); x.permute(1, 2, 0) * k
(y := m.t() * 2, y.reshape(-1).zero_()); (y := m.t() * 2, y.t().view(-1).zero_()); b ** 2; b ** b
"""

DTYPES = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"]


@pytest.mark.parametrize("name", UNARY.split())
def test_unary_function(name):
    check(f"torch.{name}(e)", modes=["eager", "symbolic"])
    check(f"i.{name}()", modes=["eager"])


@pytest.mark.parametrize("name", BINARY.split())
def test_binary_function_on_special_values(name):
    check(f"torch.{name}(e[:, None], e)", modes=["eager", "symbolic"])


@pytest.mark.parametrize("expression", rows(CALLS))
def test_call(expression):
    check(expression)


@pytest.mark.parametrize(
    "form", ["{} + {}", "{} - {}", "{} / {}", "{} < {}", "{} | {}", "{}.mul_({})", "{1} * {0}"]
)
def test_promotion(form):
    for first, second in itertools.product(DTYPES, DTYPES):
        inputs = {"a": np.array([1, 2, 3], first), "c": np.array([3, 1, 2], second)}
        pairs = [("a", "c"), ("a", "c[0]"), ("a[1]", "c[0]")]
        if first == second:
            pairs += itertools.product(["a", "a[1]"], ["True", "2", "2.5"])
        for pair in pairs:
            check(form.format(*pair), inputs, ["eager"])


def test_logit_with_bounds_that_cross():
    check("p.logit(0.6)")


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("tolerances", ["rtol=0, atol=0", "rtol=0", "atol=0"])
def test_isclose_on_integers_that_float32_cannot_tell_apart(dtype, tolerances):
    inputs = {"a": np.array([2**24, 2**24 + 1, 2**30, 2**30 + 1, 5, 6], dtype)}
    check(f"a.isclose(a[:, None], {tolerances})", inputs)
