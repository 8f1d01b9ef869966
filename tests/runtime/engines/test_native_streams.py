"""Streams whose state stays in C. The oracle is ONNX Runtime, with its outputs fed back by hand."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

import graphwright as gw
from graphwright.errors import InputError
from graphwright.runtime.engines.native.context import Context
from tests.support.models import assert_matches, parse

# Four query heads share two heads of keys. `pick` can make a call fail after the cache has grown.
DECODER = """decoder (
    float[batch, seq, 32] x, int64[1] pick, float[batch, 2, past, 4] k, float[batch, 2, past, 4] v
) => (
    float[batch, seq, 1] z, float[batch, 4, seq, 4] y,
    float[batch, 2, n, 4] k2, float[batch, 2, n, 4] v2
)
<int64[4] heads = {0, 0, 8, 4}, int64[3] parts = {4, 2, 2}, int64[1] two = {2}, int64 one = {1},
 int64[5] twice = {1, 1, 2, 1, 1}, int64[1] four = {4}, float zero = {0}, float low = {-3e38}> {
    split = Reshape (x, heads)
    turned = Transpose <perm = [0, 2, 1, 3]> (split)
    q, new_k, new_v = Split <axis = 1> (turned, parts)
    k2 = Concat <axis = 2> (k, new_k)
    v2 = Concat <axis = 2> (v, new_v)
    rows = Shape <end = 1> (k2)
    rest = Shape <start = 2> (k2)
    shape = Concat <axis = 0> (rows, four, rest)
    k5 = Unsqueeze (k2, two)
    v5 = Unsqueeze (v2, two)
    k_twice = Expand (k5, twice)
    v_twice = Tile (v5, twice)
    keys = Reshape (k_twice, shape)
    values = Reshape (v_twice, shape)
    before = Shape <start = 2, end = 3> (k)
    after = Shape <start = 2, end = 3> (k2)
    first = Squeeze (before)
    last = Squeeze (after)
    start = Sub (one, one)
    columns = Range (start, last, one)
    places = Range (first, last, one)
    axis = Sub (two, one)
    column = Unsqueeze (places, axis)
    seen = LessOrEqual (columns, column)
    mask = Where (seen, zero, low)
    keys_t = Transpose <perm = [0, 1, 3, 2]> (keys)
    scores = MatMul (q, keys_t)
    masked = Add (scores, mask)
    weights = Softmax (masked)
    y = MatMul (weights, values)
    sums = ReduceSum <keepdims = 0> (y, axis)
    z = Gather <axis = 2> (sums, pick)
}"""
# Caches along the first and the last axis, whose past and present others read too; then state that
# is no cache: a window, one that is passed through, two that swap, and one that grows at its front.
MIXED = """mixed (
    float[batch, n] x, float[batch, a] wide, float[b, 1] tall, int64[batch, c] whole,
    float[batch, d] window, float[2] same, float[2] left, float[2] right, float[batch, e] front
) => (
    float[batch, ?] old, float[?, 1] old_tall, float[batch, ?] now, int64[batch, ?] ints,
    float[batch, ?] recent, float[2] both, float[batch, ?] newest,
    float[batch, ?] wide2, float[?, 1] tall2, int64[batch, ?] whole2, float[batch, ?] window2,
    float[2] same2, float[2] left2, float[2] right2, float[batch, ?] front2
)
<int64[1] start = {-5}, int64[1] end = {999}, int64[1] axis = {1}, int64[2] flat = {-1, 1}> {
    wide2 = Concat <axis = -1> (wide, x, x)
    old = Neg (wide)
    now = Identity (wide2)
    column = Reshape (x, flat)
    tall2 = Concat <axis = 0> (tall, column)
    old_tall = Identity (tall)
    rounded = Cast <to = 7> (x)
    whole2 = Concat <axis = 1> (whole, rounded)
    ints = Abs (whole2)
    longer = Concat <axis = 1> (window, x)
    window2 = Slice (longer, start, end, axis)
    recent = Identity (window)
    same2 = Identity (same)
    total = ReduceSum <keepdims = 0> (x)
    left2 = Add (right, total)
    right2 = Identity (left)
    both = Sub (right, same)
    front2 = Concat <axis = 1> (x, front)
    newest = Identity (front)
}"""
CHUNKS = [3, 1, 1, 9, *[1] * 12, 2, 140, 1, 130, 1, 4]


class Case:
    def __init__(self, text, state):
        self.source, self.state = parse(text), state
        self.model = gw.compile(self.source, "native", threads=2, state=state)
        self.session = onnxruntime.InferenceSession(self.source.SerializeToString())

    def oracle(self, first):
        """A function like a stream's ``run``, which starts from the state ``first``."""
        state, names = dict(first), [y.name for y in self.session.get_outputs()]

        def run(inputs):
            outputs = dict(zip(names, self.session.run(None, inputs | state)))
            state.update({name: outputs.pop(output) for output, name in self.state.items()})
            return outputs

        return run


@pytest.fixture(scope="module")
def decoder():
    return Case(DECODER, {"k2": "k", "v2": "v"})


def empty(batch):
    return dict.fromkeys("kv", np.zeros((batch, 2, 0, 4), np.float32))


def tokens(batch, count, seed=0, pick=1):
    x = np.random.default_rng([seed, count]).standard_normal((batch, count, 32), np.float32)
    return {"x": x, "pick": np.array([pick])}


def agree(stream, oracle, inputs):
    actual, expected = stream.run(inputs), oracle(inputs)
    assert list(actual) == list(expected)
    assert_matches(list(actual.values()), list(expected.values()))


def kept(stream):
    return stream._now[0].views()


def test_a_stream_equals_onnx_runtime_across_growth_and_resets(decoder):
    stream = decoder.model.stream()
    for batch in (1, 3):
        oracle = decoder.oracle(empty(batch))
        for call, count in enumerate(CHUNKS):
            agree(stream, oracle, tokens(batch, count, call))
        stream.reset()


def test_a_token_moves_nothing(decoder):
    stream, places = decoder.model.stream(), []
    for call in range(400):
        stream.run(tokens(2, 1, call))
        places.append(kept(stream)[0].ctypes.data)
    assert 0 < np.count_nonzero(np.diff(places)) <= 8
    # What is written into the cache's old rows is what the next call attends to, and stays.
    kept(stream)[1][...] = np.nan
    assert np.isnan(stream.run(tokens(2, 1))["y"]).all()
    assert kept(stream)[0].ctypes.data == places[-1]


def test_a_plain_run_is_still_a_pure_function(decoder):
    stream, past = decoder.model.stream(), tokens(2, 5)["x"].reshape(2, 2, 20, 4)
    inputs = tokens(2, 2) | {"k": past, "v": -past}
    for _ in range(2):
        stream.run(tokens(1, 3))
        actual = list(decoder.model.run(inputs).values())
        assert_matches(actual, decoder.session.run(None, inputs))


def test_a_failed_or_interrupted_call_leaves_the_state(decoder, monkeypatch):
    def interrupt(*arguments):
        run(*arguments)
        raise KeyboardInterrupt

    stream, oracle, run = decoder.model.stream(), decoder.oracle(empty(2)), Context.run
    for count in (4, 1, 100):
        with pytest.raises(InputError, match="Gather"):
            stream.run(tokens(2, count, seed=1, pick=4))
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Context, "run", interrupt)
            stream.run(tokens(2, 3 * count, seed=2))
        agree(stream, oracle, tokens(2, count))
    with pytest.raises(InputError, match=r"(?s)'batch' is 3 .* but 2 .*reset\(\)"):
        stream.run(tokens(3, 1))
    agree(stream, oracle, tokens(2, 1))


def test_streams_are_independent_in_turn_and_at_once(decoder):
    pairs = [(decoder.model.stream(), decoder.oracle(empty(batch)), batch) for batch in (1, 2, 2)]
    for call in range(3):
        for seed, (stream, oracle, batch) in enumerate(pairs):
            agree(stream, oracle, tokens(batch, 2 + call, seed))

    def converse(seed):
        stream, oracle, batch = pairs[seed]
        for count in CHUNKS:
            agree(stream, oracle, tokens(batch, count, seed))

    with ThreadPoolExecutor(len(pairs)) as threads:
        list(threads.map(converse, range(len(pairs))))


@pytest.mark.parametrize("clone", [copy.copy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_stream_goes_its_own_way(decoder, clone):
    stream, oracles = decoder.model.stream(), [decoder.oracle(empty(2)) for _ in range(2)]
    agree(stream, oracles[0], tokens(2, 5))
    oracles[1](tokens(2, 5))
    streams = [stream, clone(stream)]
    for count in (1, 2, 30):
        for seed in range(2):
            agree(streams[seed], oracles[seed], tokens(2, count, seed))


def test_every_kind_of_state_stays_right():
    names = ["wide", "tall", "whole", "window", "same", "left", "right", "front"]
    case = Case(MIXED, {f"{name}2": name for name in names})
    first = dict.fromkeys(names, np.zeros((2, 0), np.float32))
    first |= dict.fromkeys(["same", "left", "right"], np.zeros(2, np.float32))
    first |= {"tall": np.zeros((0, 1), np.float32), "whole": np.zeros((2, 0), np.int64)}
    stream, oracle, random = case.model.stream(), case.oracle(first), np.random.default_rng(0)
    for count in CHUNKS:
        agree(stream, oracle, {"x": 9 * random.standard_normal((2, count), np.float32)})
    has_room = [x.base.size > x.size for x in kept(stream)]
    assert has_room == [True] * 3 + [False] * 5
