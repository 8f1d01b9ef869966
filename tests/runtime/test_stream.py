import pickle

import numpy as np
import onnx.parser
import pytest

import graphwright as gw
from graphwright.errors import InputError
from graphwright.ir.state import State

HEADER = '<ir_version: 10, opset_import: ["" : 21]>'
TOTAL = """t (float[rows, 2] sum, float[batch, 2] x) => (float[rows, 2] next, float[rows, 2] y) {
    next = Add (sum, x)
    y = Mul (next, x)
}"""
DECODER = """decoder (
    int64[batch, seq] input_ids, int64[batch, total] attention_mask, int64[batch, seq] position_ids,
    int64[batch, past] "past_key_values.0.key"
) => (int64[batch, total] mask, int64[batch, seq] positions, int64[batch, kept] "present.0.key")
<int64[1] start = {-2}, int64[1] end = {999}, int64[1] axis = {1}> {
    mask = Identity (attention_mask)
    positions = Identity (position_ids)
    all = Concat <axis = 1> ("past_key_values.0.key", input_ids)
    "present.0.key" = Slice (all, start, end, axis)
}"""


def load(text, **state):
    return gw.load(onnx.parser.parse_model(HEADER + text), state=state)


def decoder():
    return gw.compile(load(DECODER, **{"present.0.key": "past_key_values.0.key"}), "numpy").stream()


def ys(stream, x, calls):
    return [stream.run({"x": np.float32(x)})["y"].tolist() for _ in range(calls)]


@pytest.mark.parametrize("engine", ["numpy", "native", "torch"])
def test_each_stream_keeps_its_own_state(engine):
    if engine == "torch":
        pytest.importorskip("torch")
    model = gw.compile(load(TOTAL), engine, state={"next": "sum"})
    one, other = model.stream(), model.stream()
    assert ys(one, [[1, 2]], 2) == [[[1, 4]], [[2, 8]]]
    assert ys(other, [[1, 1], [3, 3]], 2) == [[[1, 1], [9, 9]], [[2, 2], [18, 18]]]
    assert ys(one, [[1, 2]], 1) == [[[3, 12]]]
    one.reset()
    assert list(one.run({"x": [[1, 2]]})) == ["y"]
    assert ys(one, [[1, 2]], 1) == [[[2, 8]]]


def test_a_first_value_is_broadcast_to_the_batch_and_survives_a_pickle():
    graph = load(TOTAL, next="sum")
    graph.state = [State("next", "sum", np.float32([[10, 20]]))]
    model = pickle.loads(pickle.dumps(gw.compile(graph, "numpy")))
    assert ys(model.stream(), [[1, 1], [2, 2]], 1) == [[[11, 21], [24, 44]]]
    assert model.run({"x": [[1, 1]]})["next"].tolist() == [[11, 21]]


def test_a_failed_call_leaves_the_state():
    stream = gw.compile(load(TOTAL, next="sum"), "numpy").stream()
    ys(stream, [[1, 1]], 1)
    with pytest.raises(InputError, match="reset"):
        ys(stream, [[1, 1], [1, 1]], 1)
    with pytest.raises(InputError, match="unknown input 'sum'"):
        stream.run({"x": [[1, 1]], "sum": [[1, 1]]})
    assert ys(stream, [[1, 1]], 1) == [[[2, 2]]]


def test_the_caller_may_write_to_its_arrays():
    delay = "d (float[2] x, float[2] h) => (float[2] y, float[2] g) { y = Neg(h) g = Identity(x) }"
    stream, x = gw.compile(load(delay, g="h"), "numpy").stream(), np.float32([1, 2])
    stream.run({"x": x})
    x[:] = 0
    assert stream.run({"x": x})["y"].tolist() == [-1, -2]


def test_a_model_without_state_has_a_stream_too():
    stream = gw.compile(load(TOTAL), "numpy").stream()
    assert list(stream.run({"x": [[1, 2]], "sum": [[1, 1]]})) == ["next", "y"]


def test_a_decoder_remembers_padding_and_counts_past_its_window():
    stream = decoder()
    ids = np.ones((2, 3), np.int64)
    first = stream.run({"input_ids": ids, "attention_mask": [[0, 1, 1], [1, 1, 1]]})
    assert first["positions"].tolist() == [[0, 0, 1], [0, 1, 2]]
    stream.run({"input_ids": ids[:, :2], "attention_mask": [[1, 1], [1, 0]]})
    with pytest.raises(InputError, match=r"must have shape \[2, 6\] or \[2, 1\]"):
        stream.run({"input_ids": ids[:, :1], "attention_mask": ids})
    last = stream.run({"input_ids": ids[:, :1]})
    assert last["mask"].tolist() == [[0, 1, 1, 1, 1, 1], [1, 1, 1, 1, 0, 1]]
    assert last["positions"].tolist() == [[4], [4]]
    stream.reset()
    assert stream.run({"input_ids": [[7]]})["positions"].tolist() == [[0]]


def test_a_decoder_may_meet_its_first_padding_late():
    stream, ids = decoder(), np.ones((2, 2), np.int64)
    stream.run({"input_ids": ids})["mask"][:] = 0
    assert stream.run({"input_ids": ids})["positions"].tolist() == [[2, 3], [2, 3]]
    stream.run({"input_ids": ids, "attention_mask": [[0, 1], [1, 1]]})
    last = stream.run({"input_ids": ids[:, :1]})
    assert last["mask"].tolist() == [[1, 1, 1, 1, 0, 1, 1], [1] * 7]
    assert last["positions"].tolist() == [[5], [6]]


def test_a_decoder_goes_on_from_the_positions_that_it_was_given():
    stream = decoder()
    stream.run({"input_ids": [[1, 1]], "position_ids": [[10, 11]]})
    assert stream.run({"input_ids": [[1, 1]]})["positions"].tolist() == [[12, 13]]
