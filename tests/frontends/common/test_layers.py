"""TensorFlow's operations become ordinary layers, which compute the same."""

import numpy as np
import pytest

from graphwright.frontends.common.layers import recover_layers
from graphwright.frontends.common.tf_ops import convolution, images
from graphwright.ir import Origin, Role, check, constant, op
from graphwright.ir.builder import as_value, credited_to
from graphwright.ir.evaluate import evaluate
from tests.ir.graphs import kinds, parameter, trace


def recovered(function, shape, drawn=None):
    graph = trace(function, shape)
    x = np.random.default_rng(0).standard_normal(drawn or shape, dtype=np.float32)
    (expected,) = evaluate(graph, [x])
    recover_layers(graph)
    check(graph)
    np.testing.assert_allclose(evaluate(graph, [x])[0], expected, atol=1e-4, rtol=1e-4)
    return graph


def conv(x, padding="SAME", name="w", kernel=(3, 3)):
    filters = parameter(*kernel, x.shape[-1], 4, name=name)
    return convolution.conv(x, filters, layout="HWIO", padding=padding)


STEP, ZERO = np.float32(0.25), np.int8(3)
BETWEEN = {
    "pad": lambda x: op.Pad(x, [0, 0, 0, 1, 0, 0, 0, 2]),
    "concat": lambda x: op.Concat(x, -x, axis=3),
    "slice": lambda x: op.Slice(x, [1], [3], [3]),
    "prelu": lambda x: op.PRelu(x, parameter(1, 1, 4)),
    "mean": lambda x: x * op.ReduceMean(x, [1, 2]),
    "softmax": lambda x: op.Softmax(x),
    "tile": lambda x: op.Tile(x, [1, 2, 1, 3]),
    "resize": lambda x: op.Resize(x, None, np.float32([1, 2, 3, 1])),
    "sizes": lambda x: op.Resize(x, None, None, [2 * x.shape[1], 7], axes=[1, 2]),
    "quantised": lambda x: op.DequantizeLinear(op.QuantizeLinear(x, STEP, ZERO), STEP, ZERO),
    "by channel": lambda x: op.DequantizeLinear(
        op.Cast(x, to=ZERO.dtype), np.float32([1, 2, 3, 4]), axis=-1
    ),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_only_the_ends_are_transposed(name):
    graph = recovered(lambda x: conv(BETWEEN[name](conv(x))), (2, "h", 6, 3), (2, 5, 6, 3))
    assert kinds(graph).count("Transpose") == 2


def test_one_layer_takes_its_padding_and_bias():
    def layer(x):
        return conv(op.Pad(x, [0, 1, 1, 0, 0, 1, 1, 0]), "VALID") + parameter(4)

    assert kinds(recovered(layer, (1, 5, 6, 3))) == ["Transpose", "Conv", "Transpose"]


@pytest.mark.parametrize("size", [8, 9, 10])
@pytest.mark.parametrize("activation", [op.Identity, op.Relu])
def test_a_dilated_convolution(size, activation):
    def layer(x):
        block, extra = as_value([2, 3]), [-(size + 4) % 2, -(size + 6) % 3]
        x = images.space_to_batch(x, block, as_value([[2, 2 + extra[0]], [3, 3 + extra[1]]]))
        y = activation(conv(x, "VALID"))
        return images.batch_to_space(y, block, as_value([[0, extra[0]], [0, extra[1]]]))

    graph = recovered(layer, ("n", size, size, 3), (2, size, size, 3))
    (node,) = (node for node in graph.nodes if node.kind not in ("Transpose", "Relu"))
    assert (node.attrs["dilations"], node.attrs["pads"]) == ((2, 3), (2, 3, 2, 3))


def test_blocks_that_come_back_in_another_shape_are_no_dilation():
    def layer(x):
        nothing = as_value([[0, 0], [0, 0]])
        x = images.space_to_batch(x, as_value([2, 3]), nothing)
        return images.batch_to_space(conv(x, "VALID"), as_value([3, 2]), nothing)

    graph = recovered(layer, (1, 12, 12, 3))
    assert [node.attrs["dilations"] for node in graph.nodes if node.kind == "Conv"] == [(1, 1)]


def test_a_dilated_convolution_over_one_axis():
    def layer(x):
        x = images.space_to_batch(x, as_value([2]), as_value([[4, 1]]))
        y = op.Squeeze(conv(op.Unsqueeze(x, [1]), "VALID", kernel=(1, 3)), [1])
        return images.batch_to_space(y, as_value([2]), as_value([[0, 1]])) + parameter(4)

    graph = recovered(layer, (2, 9, 3))
    assert kinds(graph) == ["Transpose", "Conv", "Transpose"]
    assert graph.nodes[1].attrs["pads"] == (4, 0)


def normalised(x, mean, variance):
    gain = op.Reciprocal(op.Sqrt(variance + 1e-3)) * parameter(4, name="norm/gamma")
    return x * gain + (parameter(4, name="norm/beta") - mean * gain)


@pytest.mark.parametrize("role", [Role.PARAMETER, Role.BUFFER])
def test_batch_norm(role):
    def layers(x):
        variance = constant(np.float32([1, 2, 3, 4]), role)
        return normalised(conv(x), parameter(4, name="mean"), variance)

    graph = recovered(layers, (1, 5, 6, 3))
    assert kinds(graph) == ["Transpose", "Conv", "BatchNormalization", "Transpose"]
    assert [(x.name, x.role) for x in graph.nodes[2].inputs[1:]] == [
        ("norm.weight", Role.PARAMETER),
        ("norm.bias", Role.PARAMETER),
        ("norm.running_mean", Role.BUFFER),
        ("norm.running_var", Role.BUFFER),
    ]


@pytest.mark.parametrize(("axis", "is_found"), [(2, True), (1, False)])
def test_layer_norm(axis, is_found):
    def layer(x):
        mean = op.ReduceMean(x, [axis])
        return normalised(x, mean, op.ReduceMean((x - mean) * (x - mean), [axis]))

    assert (kinds(recovered(layer, (2, 4, 4))) == ["LayerNormalization"]) == is_found


def test_layer_norm_of_a_centred_tensor():
    def layer(x):
        x = x - op.ReduceMean(x, [-1])
        return x * (op.Reciprocal(op.Sqrt(op.ReduceMean(x * x, [-1]) + 1e-3)) * parameter(4))

    assert kinds(recovered(layer, (2, 3, 4))) == ["LayerNormalization"]


def test_layers_do_not_share_the_zeros_that_stand_for_no_bias():
    def layers(x):
        zeros = constant(np.zeros(4, np.float32))
        for name in ("a", "b", "c"):
            filters = parameter(1, 1, 4, 4, name=f"{name}/kernel")
            x = convolution.conv(x, filters, zeros, layout="HWIO", padding="VALID")
        return x + parameter(4)

    graph = recovered(layers, (1, 3, 3, 4))
    biases = [node.inputs[2] for node in graph.nodes[1:-1]]
    assert [bias.name for bias in biases] == ["a.bias", "b.bias", "c.bias"]
    assert biases[-1].data.any()


def test_global_pools():
    def layers(x):
        pooled = convolution.pool("AveragePool", x, window=[3, 5], strides=[3, 5], padding="VALID")
        mean = op.Reshape(op.ReduceMean(x, [1, 2], keepdims=False), [x.shape[0], 1, 1, 4])
        return conv(pooled + mean)

    graph = recovered(lambda x: layers(conv(x)), ("n", 3, 5, 4), (2, 3, 5, 4))
    assert kinds(graph)[2:6] == ["GlobalAveragePool", "ReduceMean", "Add", "Conv"]


def test_a_projection_into_heads_and_the_gelu_of_keras():
    def layers(x):
        x = op.Reshape(op.MatMul(x, parameter(4, 6)), [2, 3, 2, 3]) + parameter(2, 3)
        return 0.5 * x * op.Erfc(-x * 0.70710677)

    graph = recovered(layers, (2, 3, 4))
    assert kinds(graph) == ["Linear", "Reshape", "Gelu"]
    assert graph.nodes[0].inputs[1].data.flags.c_contiguous


def names_of(*layers):
    def network(x):
        for weight, node in layers:
            with credited_to(Origin(node)):
                x = conv(x, name=weight)
        return x

    return [value.name for value in recovered(network, (1, 3, 3, 4)).constants]


@pytest.mark.parametrize(
    ("weight", "node", "key"),
    [
        ("conv2d_7/Kernel_dequantize", "", "conv2d_7.weight"),
        ("StatefulPartitionedCall/net/stem/Conv2D/ReadVariableOp/resource", "", "stem.weight"),
        ("net/bn_1/FusedBatchNormV3;net/stem/Conv2D;net/head/Conv2D1", "", "stem.weight"),
        ("MobilenetV1/Conv2d_0/weights/read", "", "conv2d_0.weight"),
        ("net/conv1d/conv1d/ExpandDims_1", "", "conv1d.weight"),
        ("stem/kernel/.ATTRIBUTES/VARIABLE_VALUE", "", "stem.weight"),
        ("arith.constant11", "net/act/Relu;net/stem/Conv2D1", "stem.weight"),
        ("arith.constant11", "Identity_2", ""),
        ("blocks.0.conv.weight", "", "blocks.0.conv.weight"),
        ('a"\n/kernel', "", "a.weight"),
    ],
)
def test_a_weight_is_named_after_its_layer(weight, node, key):
    assert names_of((weight, node)) == [key]


def test_names_keep_their_modules_and_stay_apart():
    layers = ["net/a/conv/Conv2D", "net/b/conv/Conv2D", "net/b/conv/Conv2D_1", "net/a/Conv2D"]
    keys = ["a.conv.weight", "b.conv.weight", "b.conv_1.weight", "a.layer.weight"]
    assert names_of(*((name, "") for name in layers)) == keys
