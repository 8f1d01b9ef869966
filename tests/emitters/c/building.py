"""Two quick ways to write an ONNX model of many nodes."""

import numpy as np
import onnx
from onnx import helper

from tests.support.models import make_model

SIZES = [{"n": 2, "h": 9, "w": 12}, {"n": 1, "h": 14, "w": 7}]


def model_of(text, inputs, constants=None, symbolic=()):
    """A model from nodes in ONNX's text form. Names that start with y are its outputs."""
    nodes = onnx.parser.parse_graph(f"g () => () {{ {text} }}").node
    outputs = [name for node in nodes for name in node.output if name.startswith("y")]
    model = make_model(nodes, inputs, outputs, constants)
    for given in model.graph.input:
        if given.name in symbolic:
            for axis, size in enumerate(given.type.tensor_type.shape.dim):
                size.dim_param = f"{given.name}_{axis}"
    return model


class Net:
    """``net.Relu(x)`` adds a node and gives its output's name. Arrays become constants."""

    def __init__(self):
        self.nodes, self.constants, self.shapes = [], {}, {}
        self.random = np.random.default_rng(0)

    def input(self, *shape, dtype=np.float32):
        name = f"x{len(self.shapes)}"
        self.shapes[name] = (shape, dtype)
        return name

    def weight(self, *shape, dtype=np.float32):
        scale = 20 if np.dtype(dtype).kind in "iu" else 0.5
        return (
            (self.random.standard_normal(shape) * scale)
            .astype(np.int64 if scale > 1 else dtype)
            .astype(dtype)
        )

    def __getattr__(self, kind):
        def add(*operands, outputs=1, **attrs):
            names = [f"{kind}{len(self.nodes)}_{index}" for index in range(outputs)]
            self.nodes.append(helper.make_node(kind, map(self.operand, operands), names, **attrs))
            return names[0] if outputs == 1 else names

        return add

    def operand(self, x):
        if isinstance(x, str):
            return x
        name = f"w{len(self.constants)}"
        self.constants[name] = np.float32(x) if isinstance(x, float) else np.asarray(x)
        return name

    def inputs(self, sizes):
        return {
            name: self.weight(*(sizes.get(size, size) for size in shape), dtype=dtype)
            for name, (shape, dtype) in self.shapes.items()
        }

    def model(self, outputs):
        model = make_model(self.nodes, self.inputs(SIZES[0]), outputs, self.constants, opset=23)
        for declared in model.graph.input:
            for dim, size in zip(
                declared.type.tensor_type.shape.dim, self.shapes[declared.name][0]
            ):
                if isinstance(size, str):
                    dim.dim_param = size
        return model

    def batch_norm(self, x, channels):
        scale, bias, mean, spread = (self.weight(channels) for _ in range(4))
        return self.BatchNormalization(x, scale, bias, mean, np.abs(spread) + 0.5)
