"""``--shape`` refuses to change a size that an exporter may have written into a node."""

import numpy as np
import pytest

import graphwright as gw
from graphwright.errors import InputError
from tests.support.models import assert_matches, parse, run_onnxruntime

FROZEN = {
    "half": "y = Slice(x, zero, four, last)",
    "second half": "y = Slice(x, four, end, last)",
    "all of it": "y = Slice(x, zero, eight, last)",
    "after a concat": "twice = Concat<axis = 2>(x, x)  y = Slice(twice, eight, end, last)",
    "the last item": "at = Constant<value_int = 7>()  y = Gather<axis = 2>(x, at)",
    "a mean": "sum = ReduceSum(x, last)  n = Constant<value_float = 8.0>()  y = Div(sum, n)",
    "a global pool": "y = AveragePool<kernel_shape = [8]>(x)",
    "a sort": "y, order = TopK(x, eight)",
    "rows": "shape = Constant<value_ints = [-1, 8]>()  y = Reshape(x, shape)",
    "a resize": "to = Constant<value_ints = [2, 3, 24]>()  y = Resize(x, , , to)",
    "padding": "pads = Constant<value_ints = [0, 0, 0, 0, 0, 2]>()  y = Pad(x, pads)",
    "a broadcast": "to = Constant<value_ints = [2, 3, 8]>()  y = Expand(x, to)",
}
FREE = {
    "the first item": "y = Gather<axis = 2>(x, zero)",
    "a shift": "y = Slice(x, one, end, last)",
    "another axis": "y = Slice(x, zero, last, one)",
    "a computed half": "n = Shape<start = 2>(x)  h = Div(n, last)  y = Slice(x, zero, h, last)",
    "a window": "y = AveragePool<kernel_shape = [3], pads = [1, 1]>(x)",
    "merged axes": "shape = Constant<value_ints = [6, -1]>()  y = Reshape(x, shape)",
}


def model(body, size=8):
    numbers = {"zero": 0, "one": 1, "last": 2, "four": 4, "eight": 8, "end": 2**63 - 1}
    constants = ", ".join(f"int64[1] {name} = {{{n}}}" for name, n in numbers.items())
    return parse(f"g (float[2, 3, {size}] x) => (float[] y) <{constants}> {{ {body} }}")


@pytest.mark.parametrize("size", [16, "n"])
@pytest.mark.parametrize("case", FROZEN)
def test_refused(case, size):
    size = 1 if (case, size) == ("a broadcast", 16) else size
    with pytest.raises(InputError, match="written for the size 8"):
        gw.load(model(FROZEN[case]), shapes={"x": (2, 3, size)})


@pytest.mark.parametrize("size", [16, "n"])
@pytest.mark.parametrize("case", FREE)
def test_changed(case, size):
    inputs = {"x": np.random.default_rng(0).standard_normal((2, 3, 16), np.float32)}
    graph = gw.load(model(FREE[case]), shapes={"x": (2, 3, size)})
    actual = gw.compile(graph, "numpy").run(inputs)["y"]
    assert_matches([actual], run_onnxruntime(model(FREE[case], 16), inputs))


def test_bounds_on_other_axes_do_not_hold_the_batch():
    graph = gw.load(model(FROZEN["half"]), shapes={"x": (5, 3, 8)})
    assert graph.outputs[0].shape == (5, 3, 4)
