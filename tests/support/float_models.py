"""Small float models to quantise, and data for them."""

import numpy as np
from onnx import helper

from tests.support.models import make_model

node = helper.make_node


def normal(seed, *shape, scale=1.0):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(np.float32)


def images(rows, seed=0):
    return {"x": normal(seed, rows, 3, 8, 8)}


def classifier(symbolic=(0,)):
    """Convolutions with a batch norm and a residual sum, then a dense layer."""
    nodes = [
        node("Conv", ["x", "first"], ["a"], pads=[1] * 4, name="stem"),
        node("BatchNormalization", ["a", "gain", "shift", "mean", "variance"], ["b"]),
        node("Relu", ["b"], ["c"]),
        node("Conv", ["c", "second", "shift"], ["d"], pads=[1] * 4, name="body"),
        node("Add", ["c", "d"], ["e"]),
        node("MaxPool", ["e"], ["f"], kernel_shape=[5, 5], strides=[4, 4], pads=[2] * 4),
        node("Flatten", ["f"], ["g"]),
        node("Gemm", ["g", "dense", "bias"], ["y"], transB=1, name="head"),
    ]
    constants = {
        "first": normal(1, 40, 3, 3, 3, scale=0.2),
        "gain": 1 + normal(2, 40, scale=0.2),
        "shift": normal(3, 40, scale=0.1),
        "mean": normal(4, 40, scale=0.1),
        "variance": 1 + normal(5, 40) ** 2,
        "second": normal(6, 40, 40, 3, 3, scale=0.05),
        "dense": normal(7, 10, 160, scale=0.1),
        "bias": normal(8, 10, scale=0.1),
    }
    return make_model(nodes, images(1), constants=constants, opset=17, symbolic=symbolic)


def tokens(rows, seed=0):
    return {"ids": np.random.default_rng(seed).integers(0, 50, (rows, 6))}


def language_model(width=72, dtype=np.float32):
    """A table that is tied to the last product. The width is no multiple of a block."""
    nodes = [
        node("Gather", ["table", "ids"], ["a"]),
        node("MatMul", ["a", "up"], ["b"]),
        node("Add", ["b", "bias"], ["c"]),
        node("Relu", ["c"], ["d"]),
        node("MatMul", ["d", "down"], ["e"]),
        node("Transpose", ["table"], ["turned"]),
        node("MatMul", ["e", "turned"], ["y"]),
    ]
    constants = {
        "table": normal(1, 50, width),
        "up": normal(2, width, 128, scale=0.1),
        "bias": normal(3, 128, scale=0.1),
        "down": normal(4, 128, width, scale=0.1),
    }
    constants = {name: x.astype(dtype) for name, x in constants.items()}
    return make_model(nodes, tokens(1), constants=constants, opset=17, symbolic=True)


def relative_error(got, wanted):
    got, wanted = np.asarray(got, np.float64), np.asarray(wanted, np.float64)
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
