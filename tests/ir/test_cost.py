"""Counting multiply-adds."""

import numpy as np
import pytest

from graphwright.frontends.onnx import load
from graphwright.ir import dims
from graphwright.ir.tally import Tally, tally_on
from tests.support.models import parse


def count(signature, body, *inputs):
    text = f"net ({signature}) => (y) {{ {body} }}"
    return tally_on(load(parse(text)), inputs).multiply_adds.total()


@pytest.mark.parametrize(
    ("call", "shapes", "expected"),
    [
        ("MatMul", [(2, 3, 5), (5, 7)], 2 * 3 * 5 * 7),
        ("Gemm <transA = 1>", [(5, 3), (5, 7)], 3 * 5 * 7),
        ("Conv <group = 2>", [(3, 4, 9), (6, 2, 3)], 3 * 6 * 7 * 2 * 3),
        ("ConvTranspose <strides = [2]>", [(3, 4, 9), (4, 5, 3)], 3 * 4 * 9 * 5 * 3),
        ('Einsum <equation = "bij,bkj->bik">', [(2, 3, 5), (2, 7, 5)], 2 * 3 * 5 * 7),
        ("LSTM <hidden_size = 2>", [(7, 3, 5), (1, 8, 5), (1, 8, 2)], 7 * 3 * 8 * (5 + 2)),
        ("Mul", [(2, 3), (2, 3)], 0),
    ],
)
def test_an_operator_with_a_symbolic_first_size(call, shapes, expected):
    declared = [["n", *shapes[0][1:]], *shapes[1:]]
    names = "abc"[: len(shapes)]
    signature = ", ".join(f"float[{','.join(map(str, s))}] {x}" for x, s in zip(names, declared))
    inputs = [np.ones(shape, np.float32) for shape in shapes]
    assert count(signature, f"y = {call} ({', '.join(names)})", *inputs) == expected


@pytest.mark.parametrize(("taken", "expected"), [(True, 4**3), (False, 0)])
def test_only_the_branch_that_is_taken(taken, expected):
    body = """y = If (c) <then_branch = a () => (p) { p = MatMul (x, x) },
                          else_branch = b () => (q) { q = Neg (x) }>"""
    x = np.ones((4, 4), np.float32)
    assert count("float[4, 4] x, bool c", body, x, np.array(taken)) == expected


def test_a_size_that_would_be_divided_by_zero_stays_unknown():
    quotient = dims.symbol("n") // dims.symbol("m")
    assert Tally({"n": 4, "m": 0}).size(quotient) == quotient
