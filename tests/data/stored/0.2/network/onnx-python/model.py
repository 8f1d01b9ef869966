"""An ONNX model as code. Its weights are in model.safetensors, beside this file.

Run this file to write model.onnx beside it, or call build() for the model in memory.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

FOLDER = Path(__file__).parent

# The initializers that are not in model.safetensors.
CONSTANTS = {
    "constant_1": np.array([0, 4, 4], np.int64),
    "/blocks.0/Constant_1_output_0": np.array([0], np.int64),
    "/blocks.0/Mul_output_0": np.array([4], np.int64),
    "/blocks.0/Constant_output_0": np.array([-1], np.int64),
    "/blocks.0/Mul_1_output_0": np.array([8], np.int64),
    "/blocks.0/Mul_2_output_0": np.array([12], np.int64),
    "/blocks.0/Constant_7_output_0": np.array(0.5, np.float32),
    "/blocks.0/Constant_8_output_0": np.array(1.4142135, np.float32),
    "/blocks.0/Constant_9_output_0": np.array(1.0, np.float32),
    "constant_2": np.array([1], np.int64),
    "constant_3": np.array([3], np.int64),
}


def main_graph() -> onnx.GraphProto:
    inputs = [
        helper.make_tensor_value_info(
            "image", onnx.TensorProto.FLOAT, ["batch", 2, 4, 4]
        ),
        helper.make_tensor_value_info("mask", onnx.TensorProto.FLOAT, [4, 4]),
    ]
    outputs = [
        helper.make_tensor_value_info(
            "states", onnx.TensorProto.FLOAT, ["batch", 4, 3]
        ),
        helper.make_tensor_value_info("pooled", onnx.TensorProto.FLOAT, ["batch", 4]),
    ]
    nodes = [
        helper.make_node(
            "Conv",
            ["image", "onnx::Conv_231", "onnx::Conv_232"],
            ["/stem/stem.0/Conv_output_0"],
            name="/stem/stem.0/Conv",
            strides=[1, 1],
            pads=[1, 1, 1, 1],
            kernel_shape=[3, 3],
        ),
        helper.make_node(
            "Relu",
            ["/stem/stem.0/Conv_output_0"],
            ["/stem/stem.2/Relu_output_0"],
            name="/stem/stem.2/Relu",
        ),
        helper.make_node(
            "MaxPool",
            ["/stem/stem.2/Relu_output_0"],
            ["/stem/stem.3/MaxPool_output_0"],
            name="/stem/stem.3/MaxPool",
            kernel_shape=[2, 2],
            strides=[2, 2],
            pads=[0, 0, 0, 0],
        ),
        helper.make_node(
            "Reshape",
            ["/stem/stem.3/MaxPool_output_0", "constant_1"],
            ["/Reshape_output_0"],
            name="/Reshape",
        ),
        helper.make_node(
            "Transpose",
            ["/Reshape_output_0"],
            ["/Transpose_output_0"],
            name="/Transpose",
            perm=[0, 2, 1],
        ),
        helper.make_node(
            "LayerNormalization",
            ["/Transpose_output_0", "blocks.0.norm.weight", "blocks.0.norm.bias"],
            ["/blocks.0/norm/LayerNormalization_output_0"],
            name="/blocks.0/norm/LayerNormalization",
            axis=2,
        ),
        helper.make_node(
            "MatMul",
            ["/blocks.0/norm/LayerNormalization_output_0", "onnx::MatMul_233"],
            ["/blocks.0/project/MatMul_output_0"],
            name="/blocks.0/project/MatMul",
        ),
        helper.make_node(
            "Add",
            ["blocks.0.project.bias", "/blocks.0/project/MatMul_output_0"],
            ["/blocks.0/project/Add_output_0"],
            name="/blocks.0/project/Add",
        ),
        helper.make_node(
            "Slice",
            [
                "/blocks.0/project/Add_output_0",
                "/blocks.0/Constant_1_output_0",
                "/blocks.0/Mul_output_0",
                "/blocks.0/Constant_output_0",
            ],
            ["/blocks.0/Slice_output_0"],
            name="/blocks.0/Slice",
        ),
        helper.make_node(
            "Slice",
            [
                "/blocks.0/project/Add_output_0",
                "/blocks.0/Mul_output_0",
                "/blocks.0/Mul_1_output_0",
                "/blocks.0/Constant_output_0",
            ],
            ["/blocks.0/Slice_1_output_0"],
            name="/blocks.0/Slice_1",
        ),
        helper.make_node(
            "Slice",
            [
                "/blocks.0/project/Add_output_0",
                "/blocks.0/Mul_1_output_0",
                "/blocks.0/Mul_2_output_0",
                "/blocks.0/Constant_output_0",
            ],
            ["/blocks.0/Slice_2_output_0"],
            name="/blocks.0/Slice_2",
        ),
        helper.make_node(
            "Transpose",
            ["/blocks.0/Slice_1_output_0"],
            ["/blocks.0/Transpose_output_0"],
            name="/blocks.0/Transpose",
            perm=[0, 2, 1],
        ),
        helper.make_node(
            "MatMul",
            ["/blocks.0/Slice_output_0", "/blocks.0/Transpose_output_0"],
            ["/blocks.0/MatMul_output_0"],
            name="/blocks.0/MatMul",
        ),
        helper.make_node(
            "Mul",
            ["/blocks.0/MatMul_output_0", "/blocks.0/Constant_7_output_0"],
            ["/blocks.0/Mul_3_output_0"],
            name="/blocks.0/Mul_3",
        ),
        helper.make_node(
            "Add",
            ["/blocks.0/Mul_3_output_0", "mask"],
            ["/blocks.0/Add_1_output_0"],
            name="/blocks.0/Add_1",
        ),
        helper.make_node(
            "Softmax",
            ["/blocks.0/Add_1_output_0"],
            ["/blocks.0/Softmax_output_0"],
            name="/blocks.0/Softmax",
            axis=2,
        ),
        helper.make_node(
            "MatMul",
            ["/blocks.0/Softmax_output_0", "/blocks.0/Slice_2_output_0"],
            ["/blocks.0/MatMul_1_output_0"],
            name="/blocks.0/MatMul_1",
        ),
        helper.make_node(
            "Div",
            ["/blocks.0/MatMul_1_output_0", "/blocks.0/Constant_8_output_0"],
            ["/blocks.0/Div_1_output_0"],
            name="/blocks.0/Div_1",
        ),
        helper.make_node(
            "Erf",
            ["/blocks.0/Div_1_output_0"],
            ["/blocks.0/Erf_output_0"],
            name="/blocks.0/Erf",
        ),
        helper.make_node(
            "Add",
            ["/blocks.0/Erf_output_0", "/blocks.0/Constant_9_output_0"],
            ["/blocks.0/Add_2_output_0"],
            name="/blocks.0/Add_2",
        ),
        helper.make_node(
            "Mul",
            ["/blocks.0/MatMul_1_output_0", "/blocks.0/Add_2_output_0"],
            ["/blocks.0/Mul_4_output_0"],
            name="/blocks.0/Mul_4",
        ),
        helper.make_node(
            "Mul",
            ["/blocks.0/Mul_4_output_0", "/blocks.0/Constant_7_output_0"],
            ["/blocks.0/Mul_5_output_0"],
            name="/blocks.0/Mul_5",
        ),
        helper.make_node(
            "Add",
            ["/Transpose_output_0", "/blocks.0/Mul_5_output_0"],
            ["/blocks.0/Add_3_output_0"],
            name="/blocks.0/Add_3",
        ),
        helper.make_node(
            "LayerNormalization",
            ["/blocks.0/Add_3_output_0", "blocks.1.norm.weight", "blocks.1.norm.bias"],
            ["/blocks.1/norm/LayerNormalization_output_0"],
            name="/blocks.1/norm/LayerNormalization",
            axis=2,
        ),
        helper.make_node(
            "MatMul",
            ["/blocks.1/norm/LayerNormalization_output_0", "onnx::MatMul_234"],
            ["/blocks.1/project/MatMul_output_0"],
            name="/blocks.1/project/MatMul",
        ),
        helper.make_node(
            "Add",
            ["blocks.1.project.bias", "/blocks.1/project/MatMul_output_0"],
            ["/blocks.1/project/Add_output_0"],
            name="/blocks.1/project/Add",
        ),
        helper.make_node(
            "Slice",
            [
                "/blocks.1/project/Add_output_0",
                "/blocks.0/Constant_1_output_0",
                "/blocks.0/Mul_output_0",
                "/blocks.0/Constant_output_0",
            ],
            ["/blocks.1/Slice_output_0"],
            name="/blocks.1/Slice",
        ),
        helper.make_node(
            "Slice",
            [
                "/blocks.1/project/Add_output_0",
                "/blocks.0/Mul_output_0",
                "/blocks.0/Mul_1_output_0",
                "/blocks.0/Constant_output_0",
            ],
            ["/blocks.1/Slice_1_output_0"],
            name="/blocks.1/Slice_1",
        ),
        helper.make_node(
            "Slice",
            [
                "/blocks.1/project/Add_output_0",
                "/blocks.0/Mul_1_output_0",
                "/blocks.0/Mul_2_output_0",
                "/blocks.0/Constant_output_0",
            ],
            ["/blocks.1/Slice_2_output_0"],
            name="/blocks.1/Slice_2",
        ),
        helper.make_node(
            "Transpose",
            ["/blocks.1/Slice_1_output_0"],
            ["/blocks.1/Transpose_output_0"],
            name="/blocks.1/Transpose",
            perm=[0, 2, 1],
        ),
        helper.make_node(
            "MatMul",
            ["/blocks.1/Slice_output_0", "/blocks.1/Transpose_output_0"],
            ["/blocks.1/MatMul_output_0"],
            name="/blocks.1/MatMul",
        ),
        helper.make_node(
            "Mul",
            ["/blocks.1/MatMul_output_0", "/blocks.0/Constant_7_output_0"],
            ["/blocks.1/Mul_3_output_0"],
            name="/blocks.1/Mul_3",
        ),
        helper.make_node(
            "Add",
            ["/blocks.1/Mul_3_output_0", "mask"],
            ["/blocks.1/Add_1_output_0"],
            name="/blocks.1/Add_1",
        ),
        helper.make_node(
            "Softmax",
            ["/blocks.1/Add_1_output_0"],
            ["/blocks.1/Softmax_output_0"],
            name="/blocks.1/Softmax",
            axis=2,
        ),
        helper.make_node(
            "MatMul",
            ["/blocks.1/Softmax_output_0", "/blocks.1/Slice_2_output_0"],
            ["/blocks.1/MatMul_1_output_0"],
            name="/blocks.1/MatMul_1",
        ),
        helper.make_node(
            "Div",
            ["/blocks.1/MatMul_1_output_0", "/blocks.0/Constant_8_output_0"],
            ["/blocks.1/Div_1_output_0"],
            name="/blocks.1/Div_1",
        ),
        helper.make_node(
            "Erf",
            ["/blocks.1/Div_1_output_0"],
            ["/blocks.1/Erf_output_0"],
            name="/blocks.1/Erf",
        ),
        helper.make_node(
            "Add",
            ["/blocks.1/Erf_output_0", "/blocks.0/Constant_9_output_0"],
            ["/blocks.1/Add_2_output_0"],
            name="/blocks.1/Add_2",
        ),
        helper.make_node(
            "Mul",
            ["/blocks.1/MatMul_1_output_0", "/blocks.1/Add_2_output_0"],
            ["/blocks.1/Mul_4_output_0"],
            name="/blocks.1/Mul_4",
        ),
        helper.make_node(
            "Mul",
            ["/blocks.1/Mul_4_output_0", "/blocks.0/Constant_7_output_0"],
            ["/blocks.1/Mul_5_output_0"],
            name="/blocks.1/Mul_5",
        ),
        helper.make_node(
            "Add",
            ["/blocks.0/Add_3_output_0", "/blocks.1/Mul_5_output_0"],
            ["/blocks.1/Add_3_output_0"],
            name="/blocks.1/Add_3",
        ),
        helper.make_node(
            "LayerNormalization",
            ["/blocks.1/Add_3_output_0", "blocks.2.norm.weight", "blocks.2.norm.bias"],
            ["/blocks.2/norm/LayerNormalization_output_0"],
            name="/blocks.2/norm/LayerNormalization",
            axis=2,
        ),
        helper.make_node(
            "MatMul",
            ["/blocks.2/norm/LayerNormalization_output_0", "onnx::MatMul_235"],
            ["/blocks.2/project/MatMul_output_0"],
            name="/blocks.2/project/MatMul",
        ),
        helper.make_node(
            "Add",
            ["blocks.2.project.bias", "/blocks.2/project/MatMul_output_0"],
            ["/blocks.2/project/Add_output_0"],
            name="/blocks.2/project/Add",
        ),
        helper.make_node(
            "Slice",
            [
                "/blocks.2/project/Add_output_0",
                "/blocks.0/Constant_1_output_0",
                "/blocks.0/Mul_output_0",
                "/blocks.0/Constant_output_0",
            ],
            ["/blocks.2/Slice_output_0"],
            name="/blocks.2/Slice",
        ),
        helper.make_node(
            "Slice",
            [
                "/blocks.2/project/Add_output_0",
                "/blocks.0/Mul_output_0",
                "/blocks.0/Mul_1_output_0",
                "/blocks.0/Constant_output_0",
            ],
            ["/blocks.2/Slice_1_output_0"],
            name="/blocks.2/Slice_1",
        ),
        helper.make_node(
            "Slice",
            [
                "/blocks.2/project/Add_output_0",
                "/blocks.0/Mul_1_output_0",
                "/blocks.0/Mul_2_output_0",
                "/blocks.0/Constant_output_0",
            ],
            ["/blocks.2/Slice_2_output_0"],
            name="/blocks.2/Slice_2",
        ),
        helper.make_node(
            "Transpose",
            ["/blocks.2/Slice_1_output_0"],
            ["/blocks.2/Transpose_output_0"],
            name="/blocks.2/Transpose",
            perm=[0, 2, 1],
        ),
        helper.make_node(
            "MatMul",
            ["/blocks.2/Slice_output_0", "/blocks.2/Transpose_output_0"],
            ["/blocks.2/MatMul_output_0"],
            name="/blocks.2/MatMul",
        ),
        helper.make_node(
            "Mul",
            ["/blocks.2/MatMul_output_0", "/blocks.0/Constant_7_output_0"],
            ["/blocks.2/Mul_3_output_0"],
            name="/blocks.2/Mul_3",
        ),
        helper.make_node(
            "Add",
            ["/blocks.2/Mul_3_output_0", "mask"],
            ["/blocks.2/Add_1_output_0"],
            name="/blocks.2/Add_1",
        ),
        helper.make_node(
            "Softmax",
            ["/blocks.2/Add_1_output_0"],
            ["/blocks.2/Softmax_output_0"],
            name="/blocks.2/Softmax",
            axis=2,
        ),
        helper.make_node(
            "MatMul",
            ["/blocks.2/Softmax_output_0", "/blocks.2/Slice_2_output_0"],
            ["/blocks.2/MatMul_1_output_0"],
            name="/blocks.2/MatMul_1",
        ),
        helper.make_node(
            "Div",
            ["/blocks.2/MatMul_1_output_0", "/blocks.0/Constant_8_output_0"],
            ["/blocks.2/Div_1_output_0"],
            name="/blocks.2/Div_1",
        ),
        helper.make_node(
            "Erf",
            ["/blocks.2/Div_1_output_0"],
            ["/blocks.2/Erf_output_0"],
            name="/blocks.2/Erf",
        ),
        helper.make_node(
            "Add",
            ["/blocks.2/Erf_output_0", "/blocks.0/Constant_9_output_0"],
            ["/blocks.2/Add_2_output_0"],
            name="/blocks.2/Add_2",
        ),
        helper.make_node(
            "Mul",
            ["/blocks.2/MatMul_1_output_0", "/blocks.2/Add_2_output_0"],
            ["/blocks.2/Mul_4_output_0"],
            name="/blocks.2/Mul_4",
        ),
        helper.make_node(
            "Mul",
            ["/blocks.2/Mul_4_output_0", "/blocks.0/Constant_7_output_0"],
            ["/blocks.2/Mul_5_output_0"],
            name="/blocks.2/Mul_5",
        ),
        helper.make_node(
            "Add",
            ["/blocks.1/Add_3_output_0", "/blocks.2/Mul_5_output_0"],
            ["/blocks.2/Add_3_output_0"],
            name="/blocks.2/Add_3",
        ),
        helper.make_node("Shape", ["image"], ["shape_1"], name="Shape_1"),
        helper.make_node(
            "Gather",
            ["shape_1", "/blocks.0/Constant_1_output_0"],
            ["gather_1"],
            name="Gather_1",
        ),
        helper.make_node(
            "Concat",
            ["constant_2", "gather_1", "constant_3"],
            ["concat_1"],
            name="Concat_1",
            axis=0,
        ),
        helper.make_node(
            "ConstantOfShape",
            ["concat_1"],
            ["/memory/ConstantOfShape_output_0"],
            name="/memory/ConstantOfShape",
            value=numpy_helper.from_array(np.array([0.0], np.float32)),
        ),
        helper.make_node(
            "Transpose",
            ["/blocks.2/Add_3_output_0"],
            ["/memory/Transpose_output_0"],
            name="/memory/Transpose",
            perm=[1, 0, 2],
        ),
        helper.make_node(
            "LSTM",
            [
                "/memory/Transpose_output_0",
                "onnx::LSTM_255",
                "onnx::LSTM_256",
                "onnx::LSTM_257",
                "",
                "/memory/ConstantOfShape_output_0",
                "/memory/ConstantOfShape_output_0",
            ],
            ["/memory/LSTM_output_0", "lstm_1", "lstm_2"],
            name="/memory/LSTM",
            hidden_size=3,
        ),
        helper.make_node(
            "Squeeze",
            ["/memory/LSTM_output_0", "constant_2"],
            ["/memory/Squeeze_output_0"],
            name="/memory/Squeeze",
        ),
        helper.make_node(
            "Transpose",
            ["/memory/Squeeze_output_0"],
            ["states"],
            name="/memory/Transpose_1",
            perm=[1, 0, 2],
        ),
        helper.make_node(
            "ReduceMean",
            ["/blocks.2/Add_3_output_0"],
            ["pooled"],
            name="/ReduceMean",
            keepdims=0,
            axes=[1],
        ),
    ]
    return helper.make_graph(nodes, "main_graph", inputs, outputs)


def build() -> onnx.ModelProto:
    """The model with its weights."""
    model = helper.make_model(
        main_graph(),
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
        producer_name="graphwright",
    )
    arrays = load_file(FOLDER / "model.safetensors") | CONSTANTS
    for name in sorted(arrays):
        model.graph.initializer.append(numpy_helper.from_array(arrays.pop(name), name))
    return model


def save(path: Path) -> None:
    onnx.save(build(), path)


if __name__ == "__main__":
    save(FOLDER / "model.onnx")
