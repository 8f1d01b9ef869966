"""``run --trace`` shows each layer as it runs, and where NaN comes from."""

import numpy as np
import pytest

WILD = """
net (float[2] x) => (float[2] y) <float[2] w = {1, %s}> {
    scaled = Mul (x, w)
    huge = Exp (scaled)
    gap = Div (huge, huge)
    y = Neg (gap)
}
"""


def rows(printed):
    return [" ".join(line.split()) for line in printed.splitlines()]


def marked(printed):
    return [(row.split()[0], row.partition("<- ")[2]) for row in rows(printed) if "<- " in row]


def test_each_layer_has_a_line_and_the_outputs_are_written(cli, net):
    printed = cli("run net.onnx --data in.npz --trace --engine numpy -o out.npz")
    assert rows(printed)[:4] == [
        "x input float32[2, 4] min -4, mean -0.5, max 3",
        "scaled Mul float32[2, 4] min -12, mean -1, max 6",
        "active Relu float32[2, 4] min 0, mean 2, max 6",
        "y Add float32[2, 4] min -4, mean 1.5, max 9",
    ]
    assert "NaN" not in printed
    np.testing.assert_array_equal(np.load("out.npz")["y"], net.y)


@pytest.mark.parametrize(
    ("x", "weight", "marks"),
    [
        (1, "100", [("huge", "first infinity"), ("gap", "first NaN")]),
        (1, "nan", [("scaled", "first NaN, already in the constant 'w'")]),
        (np.nan, "2", [("x", "holds NaN"), ("scaled", "first NaN, already in the input 'x'")]),
    ],
)
def test_the_first_nan_is_marked(cli, save, x, weight, marks):
    save(WILD % weight)
    np.savez("in.npz", x=np.float32([1, x]))
    printed = cli("run net.onnx --data in.npz --trace --engine numpy")
    assert marked(printed) == marks
    assert "the first NaN is in " in printed


def test_the_layers_before_a_failure_are_seen(cli, save):
    save("net (float[2] x, int64[1] i) => (float[1] y) { a = Abs (x) y = Gather (a, i) }")
    np.savez("in.npz", x=np.ones(2), i=[7])
    printed = cli("run net.onnx --data in.npz --trace", status=2)
    assert "a Abs float32[2] min 1, mean 1, max 1" in rows(printed)
    assert "Gather node" in printed


def test_a_loop_shows_its_first_round_and_its_first_nan(cli, save):
    save("""
        net (float[2] x, int64 n) => (float[2] y) {
            y = Loop (n, , x) <body = b (int64 i, bool go, float[2] v) => (bool on, float[2] next) {
                on = Identity (go)
                next = Log (v)
            }>
        }
    """)
    np.savez("in.npz", x=np.float32([100, 200]), n=500)
    printed = cli("run net.onnx --data in.npz --trace --engine numpy")
    assert marked(printed) == [("next", "first NaN, on its run 5")]
    assert printed.count("\n  next") == 2


def test_batches_cannot_be_traced(cli, net):
    assert "--trace" in cli("run net.onnx --trace --batch-size 1", status=2)
