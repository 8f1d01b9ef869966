"""Where frameworks round differently, a right conversion is no mismatch, and a wrong one is."""

import numpy as np
import pytest

import graphwright as gw
from tests.verification.models import model

HEAD = "g (float[n, 64] x) => (float[] y) <float ten = {10}, float one = {1}, float zero = {0}>"
LOG_SIGMOID = "a = Mul (x, ten) b = Sigmoid (a) y = Log (b)"
ATANH = "a = Mul (x, ten) b = Tanh (a) y = Atanh (b)"


def chain(nodes, **constants):
    return model(f"{HEAD} {{ {nodes} }}", **constants)


@pytest.mark.parametrize("nodes", [LOG_SIGMOID, ATANH], ids=["underflow", "pole"])
def test_an_infinity_that_rounding_decides_is_no_mismatch(nodes, tmp_path):
    verdict = gw.convert(chain(nodes), tmp_path / "out", "numpy")
    assert verdict.status == "verified"
    assert "rounding noise swamps" in str(verdict)


@pytest.mark.parametrize("nodes", [LOG_SIGMOID, ATANH], ids=["underflow", "pole"])
def test_an_infinity_that_rounding_cannot_cause_is_a_mismatch(nodes):
    spoiled = nodes.replace("y =", "c =") + (
        " d = Equal (x, zero) infinity = Div (one, zero) y = Where (d, infinity, c)"
    )
    x = np.arange(-32, 32, dtype=np.float32)[None] / 128
    with pytest.raises(gw.MismatchError, match="it is inf"):
        gw.verify(chain(nodes), chain(spoiled), data={"x": x})


SOFTMAX = "a = Mul (x, gain) e = Exp (a) s = ReduceSum (e, last) y = Div (e, s)"
LOG_SOFTMAX = "a = Mul (x, gain) e = Exp (a) s = ReduceSum (e, last) l = Log (s) y = Sub (a, l)"


@pytest.mark.parametrize("nodes", [SOFTMAX, LOG_SOFTMAX], ids=["softmax", "log"])
def test_a_source_that_overflows_on_loud_inputs_is_no_mismatch(nodes, tmp_path):
    source = chain(nodes, gain=np.array(4, np.float32), last=np.array([-1]))
    assert gw.convert(source, tmp_path / "out.onnx").status == "verified"


def test_an_overflow_that_only_one_model_prevents_is_a_mismatch():
    capped = "a = Min (x, cap) b = Mul (a, ten) y = Exp (b)"
    with pytest.raises(gw.MismatchError):
        gw.verify(chain("b = Mul (x, ten) y = Exp (b)"), chain(capped, cap=np.float32([8.8])))
