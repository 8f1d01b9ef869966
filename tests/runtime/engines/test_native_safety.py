"""The native engine with awkward inputs, and in child processes."""

import multiprocessing
import threading

import numpy as np
import pytest

from graphwright.errors import InputError
from graphwright.frontends.onnx import load
from graphwright.runtime.model import CompiledModel
from graphwright.runtime.toolchain import Toolchain
from tests.emitters.c.building import Net, model_of
from tests.support.arrays import floats_from, ints
from tests.support.models import assert_matches, run_onnxruntime

floats = floats_from(np.random.default_rng(0))

SIZES = {"n": 2, "h": 9, "w": 12}


def layers(net):
    w, same = net.weight, {"pads": [1, 1, 1, 1]}
    image, rows = net.input("n", 4, "h", "w"), net.input("n", "h", 6)
    scores = net.Softmax(net.MatMul(rows, net.Transpose(rows, perm=[0, 2, 1])))
    activations = [net.Relu, net.Sigmoid, net.Tanh, lambda x: net.Clip(x, 0.0, 6.0)]
    return [
        net.Relu(net.Conv(image, w(5, 4, 3, 3), w(5), **same)),
        net.Clip(net.Conv(image, w(4, 1, 3, 3), group=4, **same), 0.0, 6.0),
        net.GlobalAveragePool(image),
        *(apply(net.Add(net.MatMul(rows, w(6, 6)), rows)) for apply in activations),
        net.LayerNormalization(rows, w(6), w(6)),
        net.MatMul(scores, rows),
    ]


@pytest.fixture(scope="module")
def network():
    net = Net()
    model = net.model(layers(net))
    return net, model, CompiledModel(load(model), engine="native", threads=2)


def outputs(compiled, inputs):
    return list(compiled.run(inputs).values())


def test_new_sizes_compile_nothing(network, monkeypatch):
    net, model, compiled = network
    monkeypatch.delattr(Toolchain, "compile")
    for sizes in [SIZES, {"n": 5, "h": 1, "w": 33}, {"n": 1, "h": 40, "w": 1}]:
        inputs = net.inputs(sizes)
        assert_matches(outputs(compiled, inputs), run_onnxruntime(model, inputs))


def test_an_empty_batch_gives_empty_results(network):
    net, _, compiled = network
    full, empty = (outputs(compiled, net.inputs(SIZES | {"n": n})) for n in (1, 0))
    assert [y.shape for y in empty] == [(0, *y.shape[1:]) for y in full]


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_nan_and_infinity_pass_through_fused_layers(network, special):
    net, model, compiled = network
    inputs = net.inputs(SIZES)
    inputs["x0"][0, 1, 4, 5] = inputs["x1"][0, 2, 3] = special
    actual = outputs(compiled, inputs)
    # The oracle is the unfused graph in NumPy: ONNX Runtime's activations may drop a NaN.
    assert_matches(actual, outputs(CompiledModel(load(model), engine="numpy"), inputs))
    assert not np.isfinite(actual[2][0]).all()
    assert all(np.isfinite(y[1]).all() for y in actual)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_process_runs_a_model_that_was_busy_when_it_forked(network):
    net, model, compiled = network
    inputs = net.inputs({"n": 4, "h": 64, "w": 64})
    expected, done = run_onnxruntime(model, inputs), threading.Event()

    def check():
        assert_matches(outputs(compiled, inputs), expected)

    def keep_busy():
        while not done.is_set():
            compiled.run(inputs)

    thread = threading.Thread(target=keep_busy)
    thread.start()
    try:
        for _ in range(4):
            child = multiprocessing.get_context("fork").Process(target=check)
            child.start()
            child.join(30)
            child.kill()
            assert child.exitcode == 0
    finally:
        done.set()
        thread.join()
    check()


GOOD = {
    "x": floats(3, 4),
    "other": floats(4, 2),
    "index": ints([0, 1]),
    "filled": ints(2, 3),
    "expanded": ints(2, 1, 1),
    "repeats": ints(1, 2),
    "shape": ints(2, 6),
    "pads": ints(1, 0, 0, 1),
    "limit": np.array(3),
    "k": ints(2),
}
LARGEST, SMALLEST = 2**63 - 1, -(2**63)


@pytest.fixture(scope="module")
def sized_by_inputs():
    text = """
        y0 = Gather(x, index)  y1 = MatMul(x, other)  y2 = ConstantOfShape(filled)
        y3 = Expand(x, expanded)  y4 = Tile(x, repeats)  y5 = Reshape(x, shape)  y6 = Pad(x, pads)
        y7 = Range(zero, limit, one)  y8, y9 = TopK(x, k)
    """
    model = model_of(text, GOOD, {"zero": np.array(0), "one": np.array(1)}, ["x", "other"])
    return model, CompiledModel(load(model), engine="native", threads=2)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("index", ints([0, index])) for index in (3, -4, 2**32, LARGEST, SMALLEST)),
        ("x", floats(0, 4)),
        ("other", floats(5, 2)),
        *(("filled", ints(*sizes)) for sizes in [(-1, 2), (2**32, 2**32), (2**25, 2**25)]),
        *(("expanded", ints(*sizes)) for sizes in [(2**62, 1, 1), (1, 2, 1), (-2, 1, 1)]),
        *(("repeats", ints(*sizes)) for sizes in [(-1, 1), (1, 2**62), (1, 2**62 + 1)]),
        *(("shape", ints(*sizes)) for sizes in [(5, -1), (-1, -1), (2**62 + 3, 4), (-2, -6)]),
        *(("pads", ints(a, 0, b, 0)) for a, b in [(-9, 0), (LARGEST, LARGEST), (SMALLEST,) * 2]),
        *(("limit", np.array(limit)) for limit in (2**50, LARGEST)),
        *(("k", ints(k)) for k in (-1, 5, LARGEST)),
    ],
)
def test_impossible_indices_and_sizes_are_refused_and_do_no_harm(sized_by_inputs, name, value):
    model, compiled = sized_by_inputs
    with pytest.raises(InputError):
        compiled.run(GOOD | {name: value})
    assert_matches(outputs(compiled, GOOD), run_onnxruntime(model, GOOD))
