"""Vector functions, softmax, norms and transposes, against torch."""

import math

import pytest
import torch
import torch.nn.functional as F

from tests.templates.c.support import ACTIVATIONS, assert_close, unwritten

SHAPES = [(3, 1), (3, 7), (200, 67), (2, 9001), (0, 4), (4, 0)]


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "erf", "sigmoid", "sqrt"])
def test_functions_are_within_a_few_ulp(call, name):
    magnitudes = torch.cat([torch.logspace(-44, 38, 4001), torch.linspace(0, 110, 20001)])
    x = torch.cat([magnitudes, -magnitudes, torch.tensor([math.nan, math.inf, -math.inf])])
    expected = getattr(torch, name)(x.double()).float()
    y = call(f"v{name}", x)
    torch.testing.assert_close(y, expected, rtol=3 * 2**-23, atol=2**-126, equal_nan=True)


@pytest.mark.parametrize("name", ["gelu", "gelu_tanh"])
def test_gelu(call, name):
    x = torch.cat([torch.linspace(-12, 12, 5001), torch.tensor([math.nan, 1e30, -1e30])])
    expected = ACTIVATIONS[name](x.double()).float()
    torch.testing.assert_close(call(f"v{name}", x), expected, rtol=5e-7, atol=2e-7, equal_nan=True)
    assert call(f"v{name}", torch.tensor([math.inf])) == math.inf


def test_softmax(call):
    for rows, columns in SHAPES:
        x = torch.randn(rows, columns) * 5 - 200
        assert_close(call("softmax", x, rows=rows, columns=columns), x.softmax(-1))


def test_softmax_of_nan_and_infinity(call):
    x = torch.randn(4, 37)
    x[0, 36], x[1, 2], x[2, 5], x[3] = math.nan, math.inf, -math.inf, -math.inf
    y = call("softmax", x, rows=4, columns=37)
    assert_close(y, x.softmax(-1))
    assert y[2, 5] == 0


def test_norms(call):
    for rows, columns in SHAPES:
        x = torch.randn(rows, columns) + 10
        scale, bias = torch.randn(2, columns)
        arguments = {"y": unwritten(rows, columns), "x": x, "rows": rows, "columns": columns}
        arguments["epsilon"] = 0.01
        expected = F.layer_norm(x, [columns], scale, bias, 0.01)
        assert_close(call("layer_norm", scale=scale, bias=bias, **arguments), expected)
        assert_close(call("layer_norm", **arguments), F.layer_norm(x, [columns], eps=0.01))
        assert_close(
            call("rms_norm", scale=scale, **arguments), F.rms_norm(x, [columns], scale, 0.01)
        )


def test_transpose(call):
    for rows, columns in [(3, 100), (100, 3), (83, 150), (16, 16), (0, 5)]:
        x = torch.randn(rows, columns)
        assert torch.equal(call("transpose", unwritten(columns, rows), x=x, shape=x.shape), x.T)
