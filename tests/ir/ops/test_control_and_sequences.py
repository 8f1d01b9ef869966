"""If, Loop, Scan, sequences and optionals on every route, against ONNX Runtime."""

from functools import partial

import numpy as np
import pytest
import torch

from graphwright.errors import InputError
from graphwright.frontends.onnx import load
from tests.support import models
from tests.support.models import assert_matches, run_onnxruntime
from tests.support.routes import ROUTES, assert_route_matches, import_file, prepare, run_route

parse = partial(models.parse, opset=18)


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


NESTED = """
g (float[N, 3] x, int64 n, bool go) => (float[M, 3] grown, float[N, 3] a, float[K, 3] sums)
<float limit = {6}, int64[1] zero = {0}> {
  twice = Add(x, x)
  grown, a, b, sums = Loop(n, go, x, x, twice) <body = outer (
      int64 i, bool c, float[?, 3] rows, float[?, 3] p, float[?, 3] q
  ) => (bool more, float[?, 3] longer, float[?, 3] q2, float[?, 3] p2, float[3] sum) {
    step = Cast<to = 1>(i)
    more = Less(step, limit)
    two = Constant<value_int = 2>()
    rest = Mod(i, two)
    odd = Cast<to = 9>(rest)
    extra = If(odd) <
      then_branch = t () => (float[?, 3] r) {
        r = Loop(i, c, p) <body = inner (
            int64 j, bool d, float[?, 3] s
        ) => (bool e, float[?, 3] u) {
          e = Identity(d)
          v = Mul(twice, step)
          u = Add(s, v)
        }>
      },
      else_branch = f () => (float[?, 3] w) { w = Concat<axis = 0>(x, q) }>
    longer = Concat<axis = 0>(rows, extra)
    q2 = Identity(q)
    p2 = Identity(p)
    sum = ReduceSum<keepdims = 0>(longer, zero)
  }>
}"""


@pytest.mark.parametrize("route", ROUTES)
def test_nested_control_flow_with_captures_swaps_and_no_trips(route):
    runs = [(2, 3, True), (1, 0, True), (2, 5, False), (3, 100, True), (0, 2, True)]
    inputs = [{"x": floats(n, 3), "n": np.array(k), "go": np.array(go)} for n, k, go in runs]
    assert_route_matches(parse(NESTED), route, *inputs)


NO_TRIPS = """
g (float[N] x, int64 n) => (float[K, M] rows, int64[2] sizes, float[L] flat) <bool yes = {1}> {
  rows = Loop(n, yes) <body = b (int64 i, bool go) => (bool on, float[?] row) {
    on = Identity(go)
    row = Neg(x)
  }>
  sizes = Shape(rows)
  length = Shape(x)
  flat = ConstantOfShape(length)
}"""


@pytest.mark.parametrize("route", ROUTES)
def test_rows_of_a_loop_without_trips_have_no_symbolic_size(route):
    inputs = [{"x": floats(3), "n": np.array(n)} for n in (0, 2)]
    assert_route_matches(parse(NO_TRIPS), route, *inputs)


SCAN = """
g (float[B] h, float[B, T] x, float[T, B] z) => (float[B] last, float[B, T] up, float[T, B] down) {
  last, up, down = Scan(h, x, z) <
    num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
    scan_output_axes = [-1, 0], scan_output_directions = [0, 1],
    body = b (float[B] s, float[B] p, float[B] q) => (float[B] t, float[B] u, float[B] v) {
      m = Mul(s, p)
      t = Add(m, q)
      u = Sub(t, h)
      v = Neg(t)
    }>
}"""


@pytest.mark.parametrize("route", ROUTES)
def test_scan_with_axes_and_directions(route):
    sizes = [(2, 4), (3, 1)]
    inputs = [{"h": floats(b), "x": floats(b, t), "z": floats(t, b)} for b, t in sizes]
    assert_route_matches(parse(SCAN), route, *inputs)


BATCHED_SCAN = """
g (int64[3] lengths, float[3, 2] h, float[3, 4, 2] x) => (float[3, 2] last, float[3, 4, 2] all) {
  last, all = Scan(lengths, h, x) <num_scan_inputs = 1, directions = [1],
    body = b (float[2] s, float[2] p) => (float[2] t, float[2] u) {
      t = Add(s, p)
      u = Mul(t, p)
    }>
}"""


@pytest.mark.parametrize("route", ROUTES)
def test_scan_of_opset_8_with_lengths(route):
    inputs = {"lengths": np.array([4, 1, 3]), "h": floats(3, 2), "x": floats(3, 4, 2)}
    assert_route_matches(parse(BATCHED_SCAN, opset=8), route, inputs)


RAGGED = """
g (float[N, 2] x, int64 n, int64 at)
=> (float[A, 2] all, int64[2] s, int64[2] t, int64 k, float[C, 2] c)
<int64 zero = {0}, int64 last = {-1}, int64 two = {2}, bool yes = {1}> {
  none = SequenceEmpty()
  items, _ = Loop(n, yes, none, x) <body = b (
      int64 i, bool go, seq(float[?, 2]) sofar, float[?, 2] rows
  ) => (bool on, seq(float[?, 2]) more, float[?, 2] longer) {
    on = Identity(go)
    longer = Concat<axis = 0>(rows, x)
    more = SequenceInsert(sofar, longer, zero)
  }>
  chunks = SplitToSequence(x, two)
  chunk = SequenceAt(chunks, last)
  padded = SequenceInsert(items, chunk)
  scaled = SequenceMap(padded, n) <body = m (float[?, 2] item, int64 by) => (float[?, 2] out) {
    factor = Cast<to = 1>(by)
    out = Mul(item, factor)
  }>
  all = ConcatFromSequence<axis = 0>(scaled)
  first = SequenceAt(scaled, zero)
  other = SequenceAt(scaled, at)
  s = Shape(first)
  t = Shape(other)
  fewer = SequenceErase(scaled, at)
  k = SequenceLength(fewer)
  c = Concat<axis = 0>(first, other)
}"""


@pytest.mark.parametrize("route", ROUTES)
def test_carried_sequence_whose_items_differ_in_shape(route):
    runs = [(3, 3, -2), (2, 0, 0), (4, 2, 2)]
    inputs = [{"x": floats(n, 2), "n": np.array(k), "at": np.array(at)} for n, k, at in runs]
    assert_route_matches(parse(RAGGED), route, *inputs)


EXPORTED = """
g (float[N, 5] x, int64 at)
=> (float[N, A] y, float[5] row, float[B, 5] tail, int64 n, float[2, N] z)
<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 last = {-1}> {
  chunks = SplitToSequence<axis = -1>(x, two)
  a = SequenceAt(chunks, last)
  fewer = SequenceErase(chunks, zero)
  more = SequenceInsert(fewer, a, last)
  y = ConcatFromSequence<axis = 1>(more)
  rows = SplitToSequence<keepdims = 0>(x)
  row = SequenceAt(rows, at)
  pairs = SplitToSequence(x, two)
  tail = SequenceAt(pairs, at)
  n = SequenceLength(pairs)
  columns = SplitToSequence<axis = 1, keepdims = 0>(x)
  p = SequenceAt(columns, one)
  maybe = Optional(p)
  q = OptionalGetElement(maybe)
  both = SequenceConstruct(p, q)
  z = ConcatFromSequence<axis = 0, new_axis = 1>(both)
}"""


@pytest.mark.parametrize("route", ROUTES)
def test_sequences_of_known_items_are_folded_away(route):
    model = parse(EXPORTED)
    assert not [n for n in load(model).walk() if "Sequence" in n.kind or "Optional" in n.kind]
    inputs = [{"x": floats(n, 5), "at": np.array(at)} for n, at in [(3, -1), (4, 1)]]
    assert_route_matches(model, route, *inputs)


def test_a_folded_read_past_the_end_is_still_an_error():
    with pytest.raises(InputError, match="no part at this position"):
        run_route(parse(EXPORTED), "numpy", {"x": floats(4, 5), "at": np.array(2)})


PORTS = """
g (seq(float[?]) items, optional(float[?]) bias)
=> (seq(float[?]) out, optional(float[2]) nothing) {
  given = OptionalHasElement(bias)
  out = If(given) <
    then_branch = t () => (seq(float[?]) a) {
      value = OptionalGetElement(bias)
      a = SequenceInsert(items, value)
    },
    else_branch = f () => (seq(float[?]) b) { b = SequenceErase(items) }>
  nothing = Optional<type = float[2]>()
}"""


@pytest.mark.parametrize("route", ROUTES)
def test_sequences_and_optionals_as_inputs_and_outputs(route, tmp_path):
    model = parse(PORTS)
    run = prepare(load(model), route, tmp_path)
    if route == "pytorch":
        module = import_file(tmp_path / "model.py").load()

        def run(inputs):
            bias = None if inputs["bias"] is None else torch.from_numpy(inputs["bias"])
            out, nothing = module(list(map(torch.from_numpy, inputs["items"])), bias)
            return [item.numpy() for item in out], nothing

    for bias in (floats(4), None):
        inputs = {"items": [floats(1), floats(3)], "bias": bias}
        out, nothing = run(inputs)
        assert_matches(out, run_onnxruntime(model, inputs)[0])
        assert nothing is None


LISTS = """
g (float[N, M] x) => (float[M, N] stacked, float[M, K] joined) <bool yes = {1}, int64 one = {1}> {
  rows = SplitToSequence<keepdims = 0>(x, one)
  n = SequenceLength(rows)
  none = SequenceEmpty()
  a, total, b = Loop(n, yes, none, x, none) <body = turn (
      int64 i, bool go, seq(float[]) p, float[N, M] sum, seq(float[]) q
  ) => (bool on, seq(float[]) p2, float[N, M] sum2, seq(float[]) q2) {
    on = Identity(go)
    row = SequenceAt(rows, i)
    p2 = SequenceInsert(p, row)
    sum2 = Add(sum, row)
    turned = Transpose(sum2)
    q2 = SequenceInsert(q, turned)
  }>
  stacked = ConcatFromSequence<axis = -1, new_axis = 1>(a)
  joined = ConcatFromSequence<axis = 1>(b)
}"""


@pytest.mark.parametrize("route", ROUTES)
def test_lists_that_a_loop_only_appends_to_become_stacks(route):
    model = parse(LISTS)
    assert not [node for node in load(model).walk() if "Sequence" in node.kind]
    assert_route_matches(model, route, {"x": floats(3, 2)}, {"x": floats(1, 4)})


FILLED = """
g (optional(seq(float[2])) start, int64 n) => (float[K] y) <bool yes = {1}, float[2] x = {1, 2}> {
  items = Loop(n, yes, start) <body = turn (
      int64 i, bool go, optional(seq(float[2])) maybe
  ) => (bool on, seq(float[2]) more) {
    on = Identity(go)
    given = OptionalHasElement(maybe)
    old = If(given) <
      then_branch = t () => (seq(float[2]) a) { a = OptionalGetElement(maybe) },
      else_branch = f () => (seq(float[2]) b) { b = SequenceEmpty() }>
    more = SequenceInsert(old, x)
  }>
  y = ConcatFromSequence<axis = 0>(items)
}"""


@pytest.mark.parametrize("route", ["numpy", "native", "onnx"])
def test_a_loop_fills_an_optional(route):
    inputs = [{"start": start, "n": np.array(3)} for start in ([floats(2)], None)]
    assert_route_matches(parse(FILLED), route, *inputs)
