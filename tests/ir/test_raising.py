"""Layers are found in arithmetic, and near misses are not."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from graphwright.ir import Role, check, op
from graphwright.ir.evaluate import evaluate
from graphwright.ir.passes.raising import raise_layers
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.registry import OPS
from tests.ir.graphs import kinds, parameter, trace


def raised(function, *shapes):
    graph = trace(function, *shapes)
    simplify(graph)
    raise_layers(graph)
    check(graph)
    return graph


def assert_computes(graph, oracle):
    random = np.random.default_rng(0)
    inputs = [random.standard_normal(value.shape, dtype=np.float32) for value in graph.inputs]
    expected = oracle(*map(torch.from_numpy, inputs)).numpy()
    np.testing.assert_allclose(evaluate(graph, inputs)[0], expected, atol=1e-5)


def tensor(*shape, name="w"):
    return torch.from_numpy(parameter(*shape, name=name).data)


def tanh_curve(x):
    return op.Tanh(0.7978846 * (x + 0.044715 * x**3.0)) + 1


@pytest.mark.parametrize(
    ("spelling", "kind", "oracle"),
    [
        (lambda x: x * (op.Erf(x / 1.4142135) + 1) * 0.5, "Gelu", F.gelu),
        (lambda x: (0.5 * x) * (1 + op.Erf(x * 0.70710677)), "Gelu", F.gelu),
        (lambda x: x * (0.5 * tanh_curve(x)), "Gelu", lambda x: F.gelu(x, approximate="tanh")),
        (lambda x: op.Sigmoid(x) * x, "Swish", F.silu),
        (lambda x: x * op.Clip(x + 3, 0, 6) / 6, "HardSwish", F.hardswish),
        (lambda x: x * op.HardSigmoid(x, alpha=0.1666667), "HardSwish", F.hardswish),
    ],
)
def test_activations(spelling, kind, oracle):
    graph = raised(spelling, (4, 5))
    assert kinds(graph) == [kind]
    assert_computes(graph, oracle)


@pytest.mark.parametrize(
    "spelling",
    [
        lambda x: x * (op.Erf(x / 1.41) + 1) * 0.5,
        lambda x: x * (op.Erf(x / 1.4142135) + 1) * 0.6,
        lambda x: x * op.Clip(x + 3, 0, 5) / 6,
        lambda x: x * op.Sigmoid(x * 1.702),
    ],
)
def test_near_misses_stay_as_they_are(spelling):
    assert kinds(raised(spelling, (4,))) == kinds(trace(spelling, (4,)))


def normalise(x, axis):
    centred = x - op.ReduceMean(x, [axis])
    return centred / op.Sqrt(op.ReduceMean(centred**2.0, [axis]) + 1e-3)


def test_layer_norm():
    graph = raised(lambda x: normalise(x, -1) * parameter(5) + parameter(5, name="bias"), (4, 5))
    assert kinds(graph) == ["LayerNormalization"]
    assert_computes(graph, lambda x: F.layer_norm(x, [5], tensor(5), tensor(5, name="bias"), 1e-3))


def test_a_norm_over_a_leading_axis_is_no_layer_norm():
    assert "LayerNormalization" not in kinds(raised(lambda x: normalise(x, 0), (5, 5)))


def test_rms_norm():
    def model(x):
        return parameter(5) * (x * (1 / op.Sqrt(op.ReduceMean(x * x, [-1]) + 1e-6)))

    graph = raised(model, (4, 5))
    assert kinds(graph) == ["RMSNormalization"]
    assert_computes(graph, lambda x: F.rms_norm(x, [5], tensor(5), 1e-6))


def test_group_norm():
    def model(x):
        groups = op.InstanceNormalization(
            op.Reshape(x, [2, 3, -1]), np.ones(3, "f"), np.zeros(3, "f")
        )
        return op.Reshape(groups, op.Shape(x)) * parameter(6, 1, 1)

    graph = raised(model, (2, 6, 4, 5))
    assert kinds(graph) == ["GroupNormalization"]
    assert_computes(graph, lambda x: F.group_norm(x, 3, tensor(6, 1, 1).flatten()))


def test_linear_from_gemm_on_flattened_rows():
    def model(x):
        rows = op.Gemm(op.Reshape(x, [-1, 4]), parameter(4, 6), parameter(6))
        return op.Reshape(rows, [2, 3, 6])

    graph = raised(model, (2, 3, 4))
    assert kinds(graph) == ["Linear"]
    assert_computes(graph, lambda x: x @ tensor(4, 6) + tensor(6))


def test_a_shared_weight_stays_one_parameter():
    weight = parameter(4, 4)
    graph = raised(lambda x: op.Relu(x @ weight) @ weight, (3, 4))
    assert kinds(graph) == ["Linear", "Relu", "Linear"]
    assert [value.role for value in graph.constants] == [Role.PARAMETER]


def test_padding_and_bias_join_their_convolution():
    def model(x):
        y = op.Conv(op.Pad(x, [0, 0, 2, 0, 0, 1]), parameter(3, 2, 3), pads=[1, 1])
        return y + op.Reshape(parameter(3), [1, 3, 1])

    graph = raised(model, (1, 2, 7))
    assert kinds(graph) == ["Conv"]
    assert_computes(graph, lambda x: F.conv1d(F.pad(x, (3, 2)), tensor(3, 2, 3), tensor(3)))


def test_attention_with_a_mask_and_an_unusual_scale():
    def model(q, k, v, mask):
        scores = (q * 0.5) @ op.Transpose(k, perm=[0, 1, 3, 2]) / math.sqrt(8)
        return op.Softmax(mask + scores) @ v

    graph = raised(model, (2, 3, 4, 8), (2, 3, 5, 8), (2, 3, 5, 6), (2, 1, 1, 5))
    assert kinds(graph) == ["ScaledDotProductAttention"]
    assert_computes(graph, lambda *args: F.scaled_dot_product_attention(*args, scale=32**-0.5))


def test_attention_is_raised_from_its_own_decomposition():
    def model(q, k, v, mask):
        return OPS["ScaledDotProductAttention"].decompose(q, k, v, mask > 0.5)

    graph = raised(model, (2, 3, 4, 8), (2, 3, 2, 8), (2, 3, 2, 6), (2, 1, 4, 2))
    assert kinds(graph) == ["Greater", "ScaledDotProductAttention"]
    assert_computes(graph, lambda q, k, v, m: F.scaled_dot_product_attention(q, k, v, m > 0.5))
