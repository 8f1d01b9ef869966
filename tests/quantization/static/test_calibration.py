"""Static int8 quantisation, with ONNX Runtime running both models."""

import tracemalloc

import numpy as np
import pytest
from onnx import helper

import graphwright as gw
from graphwright.emitters.onnx import to_model
from graphwright.errors import InputError
from graphwright.ir import check
from graphwright.quantization.static import calibration, narrowing, quantize_static
from graphwright.quantization.static.layers import LAYERS, bias_of
from tests.support.float_models import (
    classifier,
    images,
    language_model,
    node,
    normal,
    relative_error,
    tokens,
)
from tests.support.models import make_model, run_onnxruntime


def calibrate(model, draw, count=4):
    found = quantize_static(gw.load(model), lambda: (draw(16, seed) for seed in range(count)))
    check(found.graph)
    return found


def error_of(found, model, inputs):
    results = (run_onnxruntime(x, inputs)[0] for x in (to_model(found.graph), model))
    return relative_error(*results)


def is_integer(layer):
    return all(x.made_by("DequantizeLinear") for x in layer.operands)


def only(graph, kind):
    (found,) = (x for x in graph.walk() if x.kind == kind)
    return found


def vectors(rows, seed=0):
    return {"x": normal(seed + 100, rows, 16)}


def dense(nodes, constants, inputs=None):
    return make_model(nodes, inputs or vectors(1), constants=constants, symbolic=(0,))


def test_a_cnn_stays_in_integers_from_its_input_to_its_output():
    found = calibrate(classifier(), images)
    assert error_of(found, classifier(), images(32, 9)) < 0.03
    assert {name for name, _ in found.layer_errors} == {"stem", "body", "head"}
    computing = [x for x in found.graph.nodes if "uantizeLinear" not in x.kind]
    kinds = ["Conv", "Relu", "Conv", "Add", "MaxPool", "Flatten", "Linear"]
    assert [x.kind for x in computing] == kinds
    assert all(is_integer(x) != (x.kind == "Relu") for x in computing)
    for layer in (x for x in computing if x.kind in LAYERS):
        x, weight, bias = ([v.data for v in x.producer.operands] for x in layer.inputs)
        assert (weight[0].dtype, bias[0].dtype) == (np.int8, np.int32)
        assert weight[0].min() >= -127 and not weight[2].any()
        np.testing.assert_array_equal(bias[1], x[1] * weight[1])
    pool = only(found.graph, "MaxPool")
    before, after = pool.inputs[0].producer, pool.output.only_consumer
    assert [x.scalar for x in before.inputs[1:]] == [x.scalar for x in after.inputs[1:]]


def test_the_result_is_the_same_each_time_and_the_graph_is_kept():
    graph = gw.load(classifier())
    before = to_model(graph)
    first, second = (quantize_static(graph, lambda: iter([images(8)])).graph for _ in range(2))
    assert to_model(first) == to_model(second)
    assert to_model(graph) == before


def test_a_tied_table_is_stored_once():
    found = calibrate(language_model(), tokens)
    large = [x.dtype for x in found.graph.constants if x.data.size > 128]
    assert large == [np.int8] * 3
    assert error_of(found, language_model(), tokens(20, 9)) < 0.04


@pytest.mark.parametrize("fill", [-np.inf, -1e9, -1e4])
def test_a_mask_is_not_quantised(fill):
    nodes = [
        node("MatMul", ["x", "w"], ["scores"]),
        node("Add", ["scores", "mask"], ["masked"]),
        node("Softmax", ["masked"], ["shares"]),
        node("MatMul", ["shares", "v"], ["y"]),
    ]

    def draw(rows, seed=0):
        mask = np.where(np.arange(16) > np.arange(rows)[:, None] % 16, fill, 0)
        return vectors(rows, seed) | {"mask": mask.astype(np.float32)}

    model = dense(nodes, {"w": normal(1, 16, 16, scale=0.2), "v": normal(2, 16, 16)}, draw(1))
    found = calibrate(model, draw)
    assert not only(found.graph, "Softmax").inputs[0].made_by("DequantizeLinear")
    assert error_of(found, model, draw(32, 9)) < 0.03


def test_a_bias_fits_int32_where_the_weights_are_nearly_zero():
    weight = normal(1, 16, 4) * np.float32([1e-9, 0, 1e-4, 1e-4])
    constants = {"w": weight, "b": np.float32([300, -200, 100, 50])}
    model = dense([node("Gemm", ["x", "w", "b"], ["y"])], constants)
    assert error_of(calibrate(model, vectors), model, vectors(8, 9)) < 0.01


def test_a_layer_whose_input_is_always_zero_stays_in_float():
    model = dense([node("MatMul", ["x", "w"], ["y"])], {"w": normal(1, 16, 8)})
    found = calibrate(model, lambda rows, seed: {"x": np.zeros((rows, 16), np.float32)})
    assert error_of(found, model, vectors(8)) < 0.01


def test_a_branch_that_the_data_never_takes_keeps_float_activations():
    def branch(name):
        result = [helper.make_empty_tensor_value_info(name)]
        return helper.make_graph([node("MatMul", ["a", f"{name}_w"], [name])], name, [], result)

    def draw(rows, seed=0, flag=True):
        return vectors(rows, seed) | {"flag": np.array(flag)}

    nodes = [
        node("MatMul", ["x", "w"], ["a"]),
        node("If", ["flag"], ["y"], then_branch=branch("yes"), else_branch=branch("no")),
    ]
    names = ("w", "yes_w", "no_w")
    model = dense(nodes, {name: normal(i, 16, 16) for i, name in enumerate(names)}, draw(1))
    found = calibrate(model, draw)
    taken, other = (only(x, "Linear") for x in only(found.graph, "If").subgraphs)
    assert is_integer(taken) and taken.output.only_consumer.kind == "QuantizeLinear"
    assert other.output.only_consumer is None
    assert max(error_of(found, model, draw(8, 9, flag)) for flag in (True, False)) < 0.03


def test_the_layer_that_does_the_harm_stays_in_float():
    """One feature is a thousand times the others, which one scale cannot serve."""
    sizes = np.float32([1000] + [1] * 15)
    constants = {"w0": normal(0, 16, 16) / sizes[:, None]}
    constants |= {f"w{i}": normal(i, 16, 16, scale=0.25) for i in range(1, 9)}
    names = ["x", *"abcdefgh", "y"]
    nodes = [node("MatMul", [names[i], f"w{i}"], [names[i + 1]], name=f"n{i}") for i in range(9)]

    def draw(rows, seed=0):
        return {"x": vectors(rows, seed)["x"] * sizes}

    found = calibrate(model := dense(nodes, constants), draw)
    assert found.float_layers[0][0] == "n0" and found.float_layers[0][1] > 0.5
    assert error_of(found, model, draw(16)) < 0.06


@pytest.mark.parametrize(("rows", "limit"), [(1, 0.1), (2, 0.06), (16, 0.03)])
def test_the_ranges_of_few_rows_leave_room_for_other_data(rows, limit):
    model = dense([node("MatMul", ["x", "w"], ["y"])], {"w": normal(1, 16, 16)})
    found = quantize_static(gw.load(model), lambda: iter([vectors(rows)]))
    assert error_of(found, model, vectors(200, 9)) < limit


def test_uneven_channels_are_equalised(monkeypatch):
    sizes = np.geomspace(1, 100, 16, dtype=np.float32)
    nodes = [
        node("MatMul", ["x", "w"], ["a"]),
        node("Relu", ["a"], ["b"]),
        node("MatMul", ["b", "v"], ["y"]),
    ]
    model = dense(nodes, {"w": normal(1, 16, 16) * sizes, "v": normal(2, 16, 16) / sizes[:, None]})
    monkeypatch.setattr(calibration, "choose_float_nodes", lambda *_: {})
    equalised = error_of(calibrate(model, vectors), model, vectors(16))
    monkeypatch.setattr(calibration, "find_chains", lambda *_: [])
    assert equalised < error_of(calibrate(model, vectors), model, vectors(16)) / 4


def test_biases_make_up_for_weights_that_all_round_down(monkeypatch):
    weight = np.full((16, 4), 0.45 / 127, np.float32)
    weight[0] = 1
    model = dense([node("MatMul", ["x", "w"], ["y"])], {"w": weight})

    def draw(rows, seed=0):
        return {"x": vectors(rows, seed)["x"] / 2 + np.float32([0] + [3] * 15)}

    corrected = error_of(calibrate(model, draw), model, draw(32, 9))
    monkeypatch.setattr(
        calibration, "corrected_biases", lambda _, x, __: {n: bias_of(n) for n in x.plan.layers}
    )
    assert corrected < error_of(calibrate(model, draw), model, draw(32, 9)) / 4


def test_grouped_and_transposed_convolutions_with_a_concat_and_a_gate():
    nodes = [
        node("Conv", ["x", "w"], ["a"], group=2, pads=[1, 1]),
        node("HardSwish", ["a"], ["b"]),
        node("Sigmoid", ["a"], ["c"]),
        node("Mul", ["b", "c"], ["d"]),
        node("Concat", ["d", "a"], ["e"], axis=1),
        node("ConvTranspose", ["e", "v", "bias"], ["y"], group=2, strides=[2]),
    ]

    def draw(rows, seed=0, length=20):
        return {"x": normal(seed, rows, 4, length)}

    constants = {"w": normal(1, 8, 2, 3, scale=0.4), "v": normal(2, 16, 3, 2), "bias": normal(3, 6)}
    model = make_model(nodes, draw(1), constants=constants, symbolic=(0, 2))
    found = calibrate(model, draw)
    assert all(is_integer(x) for x in found.graph.nodes if "uantizeLinear" not in x.kind)
    scale, zero_point = only(found.graph, "Sigmoid").output.only_consumer.inputs[1:]
    assert (scale.scalar, zero_point.scalar) == (1 / 256, -128)
    assert error_of(found, model, draw(5, 9, 33)) < 0.04


def test_random_draws_do_not_change_the_result():
    nodes = [
        node("RandomNormalLike", ["x"], ["noise"]),
        node("Add", ["x", "noise"], ["a"]),
        node("MatMul", ["a", "w"], ["y"]),
    ]
    model = dense(nodes, {"w": normal(1, 16, 8)})
    first, second = (calibrate(model, vectors) for _ in range(2))
    assert to_model(first.graph) == to_model(second.graph)
    assert first.layer_errors[0][1] < 0.03


def test_memory_does_not_grow_with_the_data():
    model = dense([node("MatMul", ["x", "w"], ["y"])], {"w": normal(1, 16, 8)})
    peaks = []
    for count in (2, 2, 20):
        tracemalloc.start()
        calibrate(model, lambda rows, seed: vectors(4000, seed), count)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_no_batches_are_refused():
    with pytest.raises(InputError, match="no data"):
        calibrate(classifier(), images, count=0)


def test_no_codes_go_to_numbers_that_a_later_activation_flattens():
    nodes = [
        node("MatMul", ["x", "w"], ["a"]),
        node("Transpose", ["a"], ["b"]),
        node("HardSwish", ["b"], ["y"]),
    ]
    found = calibrate(dense(nodes, {"w": normal(1, 16, 8, scale=10)}), vectors)
    scale, zero_point = only(found.graph, "Linear").output.only_consumer.inputs[1:]
    assert -5 < (-128 - zero_point.scalar) * scale.scalar <= -3


def test_a_range_is_narrowed_where_the_outputs_do_not_need_its_extremes(monkeypatch):
    """One feature is far larger than the rest, until an activation squashes it."""
    nodes = [
        node("MatMul", ["x", "w"], ["a"]),
        node("Softsign", ["a"], ["b"]),
        node("ReduceMax", ["b", "axis"], ["c"], keepdims=0),
        node("MatMul", ["c", "v"], ["y"]),
    ]

    def draw(rows, seed=0):
        return {"x": normal(seed + 100, rows, 2, 16)}

    weight = normal(1, 16, 512, scale=0.25) * np.float32([20] + [1] * 511)
    model = dense(nodes, {"w": weight, "v": normal(2, 512, 8), "axis": np.array([1])}, draw(1))
    monkeypatch.setattr(calibration, "choose_float_nodes", lambda *_: {})
    monkeypatch.setattr(calibration, "choose_float_results", lambda *_: {})
    narrowed = error_of(calibrate(model, draw), model, draw(32, 9))
    monkeypatch.setattr(narrowing, "may_be_narrowed", lambda *_: False)
    assert narrowed < error_of(calibrate(model, draw), model, draw(32, 9)) / 2


def test_a_dense_layer_with_outliers_multiplies_codes_and_gives_floats():
    nodes = [
        node("MatMul", ["x", "w"], ["a"]),
        node("Softsign", ["a"], ["b"]),
        node("MatMul", ["b", "v"], ["y"]),
    ]
    weight = normal(1, 16, 16, scale=0.25) * np.float32([100] + [1] * 15)
    found = calibrate(model := dense(nodes, {"w": weight, "v": normal(2, 16, 8)}), vectors)
    layer = only(found.graph, "Softsign").inputs[0].made_by("Linear")
    assert layer and is_integer(layer) and not found.float_layers
    assert error_of(found, model, vectors(32, 9)) < 0.05
