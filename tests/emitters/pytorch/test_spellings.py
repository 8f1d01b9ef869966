"""Emitted source computes what ONNX Runtime does, and is clean as it is written."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper
from onnx.helper import make_node

from graphwright.frontends.onnx import load
from tests.support.arrays import ints
from tests.support.files import assert_passes_ruff
from tests.support.models import assert_matches, make_model, run_onnxruntime
from tests.support.routes import NUMPY_SOURCE, assert_route_matches, prepare

pytest.importorskip("torch")

X = np.random.default_rng(0).normal(size=(3, 4, 5)).astype(np.float32)
SIGNED = np.array([[7, -7, 9], [-9, 0, 5]], np.int32)
HUGE = np.array([2**64 - 1, 2**63 + 5, 7, 2**63], np.uint64)
PLACES = np.array([[0, -1], [-3, 3], [2, 0]])


OPS = [
    ("Div", [SIGNED, np.int32(-2)], {}),
    ("Div", [HUGE, HUGE[::-1]], {}),
    ("Mod", [HUGE, np.uint64(10)], {}),
    ("Mod", [SIGNED, np.int32(-4)], {"fmod": 1}),
    ("Less", [HUGE, HUGE[::-1]], {}),
    ("BitShift", [HUGE, np.uint64(3)], {"direction": "RIGHT"}),
    ("Pow", [SIGNED, np.float32(2)], {}),
    ("Pow", [X, np.int64(3)], {}),
    ("Max", [X, np.float32(0.1)], {}),
    ("Clip", [X, np.float32(-0.5), np.float32(0.25)], {}),
    ("Clip", [X * 9, np.float32(0), np.float32(6)], {}),
    ("Where", [X > 0, np.float32(2), np.float32(-np.inf)], {}),
    ("ReduceSum", [SIGNED, ints(-1)], {"keepdims": 0}),
    ("ReduceMean", [SIGNED, ints(0)], {}),
    ("ReduceProd", [X, ints(0, 2)], {}),
    ("ReduceMax", [X[:, :0], ints(1)], {}),
    ("ArgMax", [SIGNED // 20], {"axis": 1, "select_last_index": 1}),
    ("CumSum", [SIGNED, np.int64(-1)], {"exclusive": 1, "reverse": 1}),
    ("Gather", [X, PLACES], {"axis": 1}),
    ("Gather", [X, np.int64(-2)], {"axis": 2}),
    ("GatherElements", [X[0], PLACES], {"axis": 1}),
    ("GatherND", [X, PLACES], {"batch_dims": 1}),
    ("ScatterElements", [X[0], PLACES, X[:, :2, 0]], {"axis": 1, "reduction": "max"}),
    ("ScatterND", [X, PLACES, X[:, 0]], {"reduction": "mul"}),
    ("Reshape", [X, ints(0, -1)], {}),
    ("Expand", [X[:, :1], ints(2, 1, 4, 1)], {}),
    ("Unsqueeze", [X, ints(-1, 1)], {}),
    ("Pad", [X, ints(0, -5, 1, 0, 3, -2), np.float32(2)], {}),
    ("LogSoftmax", [np.array([[0, -10, -12]], np.float16)], {}),
    ("Tile", [SIGNED, ints(2, 3)], {}),
    ("Range", [np.int32(5), np.int32(2), np.int32(1)], {}),
    ("Range", [np.float32(1), np.float32(-2), np.float32(-0.5)], {}),
    ("PRelu", [X, X[0, :, :1]], {}),
    ("InstanceNormalization", [X, X[0, :, 0], X[1, :, 0]], {}),
    ("BatchNormalization", [X, *np.abs(X[0].T[:4])], {}),
]


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    """Compares a model with ONNX Runtime. Every file is linted at the end, in one go."""
    root = tmp_path_factory.mktemp("emitted")

    def compare(model, *input_sets):
        run = prepare(load(model), "pytorch", root / f"case_{len(list(root.iterdir()))}")
        for inputs in input_sets:
            assert_matches(run(inputs), run_onnxruntime(model, inputs))

    yield compare
    assert_passes_ruff(root)


@pytest.mark.parametrize("fed", [1, 9], ids=["constants", "inputs"])
@pytest.mark.parametrize(("kind", "operands", "attrs"), OPS, ids=[row[0] for row in OPS])
def test_op(check, kind, operands, attrs, fed):
    named = [(f"v{index}", np.array(operand)) for index, operand in enumerate(operands)]
    node = make_node(kind, [name for name, _ in named], ["y"], **attrs)
    inputs = dict(named[:fed])
    check(make_model([node], inputs, constants=dict(named[fed:])), inputs)


@given(
    bounds=st.lists(st.integers(-7, 7) | st.just(-(2**63)), min_size=2, max_size=2),
    axis=st.integers(-3, 2),
    step=st.sampled_from([-2, -1, 1, 3]),
    symbolic=st.booleans(),
)
def test_slice(bounds, axis, step, symbolic):
    constants = dict(zip("abcd", map(ints, [*bounds, axis, step])))
    node = make_node("Slice", ["x", *constants], ["y"])
    model = make_model([node], {"x": X}, constants=constants, symbolic=symbolic)
    assert_route_matches(model, "pytorch", {"x": X})


@pytest.mark.parametrize("route", ["pytorch", NUMPY_SOURCE])
def test_a_range_of_floats_has_the_right_count(route):
    inputs = [{"limit": np.array(limit, np.float32)} for limit in (0.2, 0.3, 0.8)]
    constants = {"start": np.float32(0), "delta": np.float32(0.1)}
    node = make_node("Range", ["start", "limit", "delta"], ["y"])
    assert_route_matches(make_model([node], inputs[0], constants=constants), route, *inputs)


def test_top_k_keeps_the_order_of_ties(check):
    inputs = {"x": np.round(X), "k": ints(3)}
    check(make_model([make_node("TopK", ["x", "k"], ["y", "i"])], inputs, ["y", "i"]), inputs)


@pytest.mark.parametrize("test", ["Less", "Identity"])
def test_loop_swaps_its_states_and_stacks_its_steps(check, test):
    def declare(*names):
        types = {"i": (TensorProto.INT64, []), "g": (TensorProto.BOOL, [])}
        floats = (TensorProto.FLOAT, [5])
        return [helper.make_tensor_value_info(n, *types.get(n[0], floats)) for n in names]

    nodes = [
        make_node(test, ["i", "three"] if test == "Less" else ["go"], ["go_on"]),
        make_node("Cast", ["i"], ["count"], to=TensorProto.FLOAT),
        make_node("Mul", ["a", "count"], ["scaled"]),
        make_node("Add", ["scaled", "outer"], ["next_b"]),
        make_node("Identity", ["b"], ["next_a"]),
        make_node("Sub", ["a", "b"], ["row"]),
    ]
    body = helper.make_graph(
        nodes, "body", declare("i", "go", "a", "b"), declare("go_on", "next_a", "next_b", "row")
    )
    loop = make_node("Loop", ["n", "true", "x", "outer"], ["p", "q", "rows"], body=body)
    inputs = [{"x": X[0, 0], "n": np.array(n)} for n in (6, 2, 0)]
    constants = {"three": np.int64(3), "true": np.True_}
    nodes = [make_node("Exp", ["x"], ["outer"]), loop]
    check(make_model(nodes, inputs[0], ["p", "q", "rows"], constants), *inputs)


def test_names_stay_text(check):
    names = ['"""\nraise SystemExit', "class", "torch", "self", "é\\'", "forward", "x" * 200]
    inputs = {name: X + index for index, name in enumerate(names[:5])}
    node = make_node("Sum", names, ['\'"""'])
    check(
        make_model([node], inputs, node.output, dict.fromkeys(names[5:], X), symbolic=True), inputs
    )


def test_many_long_results_wrap(check):
    outputs = [f"a_rather_long_name_for_part_{index}" for index in range(20)]
    inputs = {"x": X.reshape(20, 3)}
    node = make_node("Split", ["x"], outputs, num_outputs=20)
    check(make_model([node], inputs, outputs), inputs)


@pytest.mark.parametrize("kind", ["ReduceMax", "ReduceMin"])
@pytest.mark.parametrize("x", [X, SIGNED])
def test_the_extreme_of_an_axis_that_data_empties(check, kind, x):
    nodes = [
        make_node("Compress", ["x", "keep"], ["kept"], axis=1),
        make_node(kind, ["kept", "axes"], ["y"]),
    ]
    inputs = [{"x": x, "keep": np.array([keep, False, keep])} for keep in (True, False)]
    check(make_model(nodes, inputs[0], constants={"axes": ints(1)}), *inputs)


def test_the_extreme_of_a_slice_that_a_long_input_empties(check):
    nodes = [make_node("Slice", ["x", "start", "end"], ["s"]), make_node("ReduceMin", ["s"], ["y"])]
    inputs = [{"x": X.ravel()[:size]} for size in (4, 60)]
    check(
        make_model(nodes, inputs[0], ["y"], {"start": ints(-3), "end": ints(9)}, 21, True), *inputs
    )
