"""Small ONNX models from text."""

import numpy as np
import onnx
import onnx.parser


def model(text, **weights):
    parsed = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}')
    parsed.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    return parsed


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)
