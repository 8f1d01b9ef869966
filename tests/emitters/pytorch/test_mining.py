"""The blocks that are found in convolutional networks without names."""

import re

import numpy as np
import pytest
import torch

from graphwright.ir import Role, constant, op
from graphwright.ir.evaluate import evaluate
from graphwright.ir.graph import Origin, Scope
from tests.ir.graphs import trace
from tests.support.files import assert_passes_ruff, emit
from tests.support.routes import import_file

RANDOM = np.random.default_rng(0)


def weight(*shape):
    values = RANDOM.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
    return constant(values.astype(np.float32), Role.PARAMETER)


def conv(x, channels, size=1, stride=1, group=1):
    kernel = weight(channels, x.shape[1] // group, size, size)
    return op.Conv(
        x, kernel, weight(channels), group=group, pads=[size // 2] * 4, strides=[stride] * 2
    )


def layer(x, *sizes, activation=op.Relu, **options):
    return activation(conv(x, *sizes, **options))


def upsample(x):
    return op.Resize(x, None, np.float32([1, 1, 2, 2]), mode="nearest")


def mobile(x):
    x = layer(x, 8, 3)
    rows = [(16, 8, 1, 0), (24, 12, 2, 5), (20, 12, 1, 7), (36, 12, 1, 0), (28, 10, 1, 0)]
    for width, channels, stride, squeezed in [*rows, (32, 10, 2, 3)]:
        y = layer(layer(x, width), width, 3, stride, width, activation=op.HardSwish)
        if squeezed:
            y = y * op.Sigmoid(conv(layer(op.GlobalAveragePool(y), squeezed), width))
        y = conv(y, channels)
        x = x + y if y.shape == x.shape and channels != 8 else y
    return layer(layer(layer(x, 6), 6, 3), 4)


def detector(x):
    def csp(x, count, is_residual=True):
        y, bypass = layer(x, 4), layer(x, 4)
        for _ in range(count):
            z = layer(layer(y, 4), 4, 3)
            y = z + y if is_residual else z
        return layer(op.Concat(y, bypass, axis=1), 8)

    def head(x):
        x = layer(x, 6)
        boxes, scores = (layer(layer(x, 6, 3), 6, 3) for _ in range(2))
        return [conv(boxes, 4), conv(boxes, 1), conv(scores, 3)]

    fine = csp(layer(x, 8, 3), 1)
    coarse = layer(csp(layer(fine, 8, 3, 2), 3), 4)
    pools = (op.MaxPool(coarse, kernel_shape=[n, n], pads=[n // 2] * 4) for n in (3, 5))
    coarse = layer(op.Concat(coarse, *pools, axis=1), 8)
    fine = csp(op.Concat(upsample(coarse), fine, axis=1), 1, is_residual=False)
    return head(fine) + head(coarse)


def unet(x):
    skips = []
    for channels in (2, 3, 4, 5):
        skips.append(x := layer(layer(x, channels, 3), channels, 3))
        x = op.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    x = layer(layer(x, 6, 3), 6, 3)
    for skip in reversed(skips):
        x = op.Concat(skip, upsample(x), axis=1)
        x = layer(layer(x, skip.shape[1], 3), skip.shape[1], 3)
    return conv(x, 2)


def resnet(x):
    x = conv(x, 4, 3)
    for channels, stride in [(4, 1), (9, 2), (9, 1), (11, 2), (11, 1)]:
        y = conv(layer(x, channels, 3, stride), channels, 3)
        x = op.Relu(y + (conv(x, channels, 1, stride) if stride > 1 else x))
    return x


def octaves(x):
    real, imaginary, low_pass = weight(3, 1, 1, 32), weight(3, 1, 1, 32), weight(1, 1, 1, 2)
    bands = []
    for stride in (8, 4, 2):
        a, b = (op.Conv(x, w, strides=[1, stride], pads=[0, 15] * 2) for w in (real, imaginary))
        bands.append(op.Sqrt(a * a + b * b))
        x = op.Conv(x, low_pass, strides=[1, 2]) if stride > 2 else x
    return op.Concat(*bands, axis=1)


def tangle(x):
    """Nothing repeats, and every result is needed again much later."""
    results = [conv(x, 3)]
    for index in range(45):
        y = conv(op.Tanh(results[-1]), 3)
        results.append(y * op.Sigmoid(results[RANDOM.integers(index + 1)]))
    return results[-1]


def checked(build, shape, folder, target="pytorch"):
    """The source, once it has given the graph's results and holds each weight once."""
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state
    graph = trace(build, shape)
    emit(target, graph, folder)
    model, x = import_file(folder / "model.py").load(), weight(*shape).data * 8
    with torch.no_grad():
        results = model(torch.from_numpy(x) if target == "pytorch" else x)
    results = results if isinstance(results, tuple) else [results]
    for result, wanted in zip(results, evaluate(graph, [x]), strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-5 * np.abs(wanted).max())
    if target == "pytorch":
        assert len(model.state_dict()) == sum(x.role is Role.PARAMETER for x in graph.constants)
    return (folder / "model.py").read_text()


def classes(text):
    return re.findall(r"^class (\w+)", text, re.MULTILINE)


@pytest.mark.parametrize("target", ["pytorch", "numpy"])
def test_inverted_residuals_share_a_class_with_or_without_their_options(target, tmp_path):
    text = checked(mobile, (1, 3, 8, 8), tmp_path, target)
    assert [name for name in classes(text) if "Inverted" in name] == ["InvertedResidual"]
    assert "squeeze_channels: int = 0" in text
    assert "residual: bool" in text  # The first block keeps its sizes, and has no shortcut.
    assert_passes_ruff(tmp_path)


def test_a_detector(tmp_path):
    text = checked(detector, (1, 3, 8, 8), tmp_path)
    assert classes(text) == ["ConvAct", "Bottleneck", "CSPLayer", "SPP", "Head", "Model"]
    assert "for _ in range(repeats)" in text


def test_a_unet(tmp_path):
    text = checked(unet, (1, 3, 16, 16), tmp_path)
    assert classes(text) == ["DoubleConv", "DownBlock", "UpBlock", "Model"]


def test_a_projection_is_an_option_of_a_residual_block(tmp_path):
    text = checked(resnet, (1, 3, 8, 8), tmp_path)
    assert classes(text) == ["ResidualBlock", "Model"]
    assert "if shortcut" in text


def test_repeated_work_on_shared_weights(tmp_path):
    text = checked(octaves, (1, 1, 1, 64), tmp_path)
    assert classes(text) == ["FilterBank", "Model"]


def test_no_class_has_more_than_twenty_members(tmp_path):
    for source in checked(tangle, (1, 3, 2, 2), tmp_path).split("\nclass ")[1:]:
        assert 0 < len(re.findall(r"^ +self\.\w+ = ", source, re.MULTILINE)) <= 20


@pytest.mark.parametrize("is_layer_list", [True, False])
def test_only_a_list_of_layers_gives_up_its_names(is_layer_list, tmp_path):
    graph = trace(mobile, (1, 3, 8, 8))
    graph.is_layer_list, keys = is_layer_list, set()
    for index, node in enumerate(graph.nodes):
        node.origin = Origin(scope=(Scope(f"layer{index}"),))
        for slot, value in zip(("weight", "bias"), node.inputs[1:] if node.kind == "Conv" else ()):
            value.name = f"layer{index}.{slot}"
            keys.add(value.name)
    emit("pytorch", graph, tmp_path)
    file = import_file(tmp_path / "model.py")
    assert hasattr(file, "InvertedResidual") == is_layer_list
    assert (file.load().state_dict().keys() == keys) != is_layer_list
