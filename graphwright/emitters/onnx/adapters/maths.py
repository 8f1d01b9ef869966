"""Random draws, Einsum, and small ops that ONNX Runtime gets right only in part."""

from __future__ import annotations

from graphwright.emitters.onnx.calls import Call, adapter, require
from graphwright.ir import Node, constant
from graphwright.ir.ops.einsum import label_axes
from graphwright.ir.types import FLOAT32, FLOAT64, INT32, INT64


@adapter("RandomUniform", "RandomNormal")
def draw(node: Node, call: Call, opset: int) -> None:
    """ONNX takes a shape that is not fixed from a tensor that has it."""
    (shape,) = node.inputs
    if shape.ints:
        call.inputs, call.attrs["shape"] = [], tuple(shape.ints)
        return
    require(opset >= 8 or shape.ints == [], "a computed shape needs opset 8")
    zero = constant(FLOAT32.type(0))
    call.kind += "Like"
    call.inputs = [zero if shape.ints == [] else Call("Expand", [zero, shape])]


@adapter("Bernoulli")
def bernoulli(node: Node, call: Call, opset: int) -> None:
    require(False, "the standard's body for Bernoulli gives 1 with the chance of 0")


@adapter("MeanVarianceNormalization")
def mean_variance_norm(node: Node, call: Call, opset: int) -> None:
    require(False, "ONNX Runtime leaves out the epsilon")


@adapter("Multinomial", "LpNormalization", "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def in_float32(node: Node, call: Call, opset: int) -> None:
    require(node.inputs[0].dtype == FLOAT32, "ONNX Runtime is sure to run only float32")


@adapter("EyeLike")
def eye_like(node: Node, call: Call, opset: int) -> None:
    dtypes = {node.inputs[0].dtype, node.output.dtype}
    require(dtypes <= {FLOAT32, FLOAT64, INT32, INT64}, "ONNX Runtime lacks these dtypes")


@adapter("OneHot")
def one_hot(node: Node, call: Call, opset: int) -> None:
    indices, depth, values = node.inputs
    require(opset >= 11, "negative indices need opset 11")
    require(not indices.has_rank or indices.rank > 0, "ONNX Runtime takes no scalar index")
    is_usual = indices.dtype == depth.dtype == INT64 and values.dtype in (FLOAT32, INT64)
    require(is_usual, "ONNX Runtime lacks these dtypes")


@adapter("Einsum")
def einsum(node: Node, call: Call, opset: int) -> None:
    """ONNX wants each ellipsis to stand for the same axes, all of them kept."""
    is_empty = any(x.has_rank and 0 in x.shape for x in node.inputs)
    require(not is_empty, "ONNX Runtime crashes on an empty sum")
    if "..." in node.attrs["equation"]:
        factors, result = label_axes(node.inputs, node.attrs["equation"])
        hidden = {
            tuple(label for label in labels if isinstance(label, int))
            for labels in [result, *(factor.labels for factor in factors)]
        }
        require(len(hidden) == 1, "the ellipses stand for different axes")
