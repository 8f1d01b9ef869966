"""Computing in a wider dtype where an opset, or ONNX Runtime on the CPU, lacks the given one."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.emitters.onnx.calls import Call, Rebuild
from graphwright.emitters.onnx.schemas import Schema, tensor_name
from graphwright.ir import Node, TensorType, Value
from graphwright.ir.ops.rules import cast, recomputed
from graphwright.ir.types import FLOAT64, INT64, DType, is_float

_SINGLE = "float16 float32"
_FLOATS = f"{_SINGLE} float64"
_COMMON = f"{_FLOATS} int32 int64"
_BYTES = "int8 uint8"
_NUMBERS = f"{_COMMON} {_BYTES} int16 uint16 uint32 uint64"

_KERNELS = {
    _SINGLE: "Acos Acosh Asin Asinh Atan Atanh AveragePool Celu Conv ConvTranspose Cosh Elu Erf "
    "Gelu GlobalAveragePool GlobalLpPool GlobalMaxPool HardSigmoid HardSwish Hardmax "
    "InstanceNormalization LRN LeakyRelu LpPool Mish PRelu Selu Sinh Softplus Softsign Tan "
    "ThresholdedRelu",
    _FLOATS: "BatchNormalization Ceil Cos Exp Floor Gemm GroupNormalization Log LogSoftmax "
    "RMSNormalization Reciprocal Round Sigmoid Sin Softmax Sqrt Swish Tanh",
    _COMMON: "CumProd CumSum Einsum Pow Range ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp "
    "ReduceMean ReduceProd ReduceSum ReduceSumSquare",
    "float32": "Col2Im Det MaxRoiPool MaxUnpool",
    "float32 float64": "DFT DeformConv RoiAlign STFT",
    "float32 float64 int8 int64 object": "Unique",
    f"{_COMMON} bool": "Trilu",
    f"{_COMMON} int8 int16": "Neg",
    f"{_COMMON} uint32 uint64": "MatMul",
    f"{_COMMON} {_BYTES}": "ArgMax ArgMin ReduceMax ReduceMin TopK",
    f"{_COMMON} {_BYTES} uint32 uint64": "Clip Max Min",
    f"{_COMMON} {_BYTES} uint32 uint64 bool": "Pad",
    f"{_COMMON} uint8 object": "Where",
    f"{_FLOATS} int8 int32": "Relu",
    f"{_FLOATS} {_BYTES}": "MaxPool",
    f"{_SINGLE} int32 int64 uint8 bool": "NonZero",
    _NUMBERS: "Abs Add Div Greater GreaterOrEqual Less LessOrEqual Mod Mul Sub",
    f"{_NUMBERS} bool object": "Equal Expand Tile",
}
"""The ops that ONNX Runtime 1.32 runs in only some dtypes. It widens float16 by itself."""

_RUNNABLE = {
    kind: frozenset(names.split()) for names, kinds in _KERNELS.items() for kind in kinds.split()
}

_WIDER = {
    "bool": ("uint8", "int32", "float32"),
    **dict.fromkeys(["int8", "uint8", "int16", "uint16"], ("int32", "int64", "float32")),
    **dict.fromkeys(["int32", "uint32"], ("int64", "float64")),
    **dict.fromkeys(["float16", "bfloat16"], ("float32",)),
}
"""The dtypes that hold every value of another."""

_SIGN_BLIND = {"CumProd", "CumSum", "Einsum", "Equal", "ReduceProd", "ReduceSum", "Trilu", "Where"}
"""Ops that give the same bits for uint64 as for int64."""


def _data_index(kind: str) -> int:
    return 1 if kind == "Where" else 0


def has_kernel(call: Call) -> bool:
    """Whether ONNX Runtime runs ``call``, as far as is known."""
    names = _RUNNABLE.get(call.kind)
    return names is None or call.inputs[_data_index(call.kind)].dtype.name in names


def widening(node: Node, call: Call, schema: Schema, of_sizes: bool) -> Rebuild | None:
    """The node between casts, if its dtype is lacking and an exact stand-in is not.

    ``of_sizes`` says that integers are sizes of tensors, which float64 holds exactly.
    """
    if call.kind not in _RUNNABLE and call.kind not in ("IsInf", "IsNaN", "Sign"):
        return None
    index = _data_index(call.kind)
    data = node.inputs[index]

    def suits(dtype: DType) -> bool:
        runs = call.kind not in _RUNNABLE or dtype.name in _RUNNABLE[call.kind]
        return runs and tensor_name(dtype) in schema.input(index).types

    if not isinstance(data.type, TensorType) or suits(data.dtype):
        return None
    options = [np.dtype(name) for name in _WIDER.get(data.dtype.name, ())]
    if data.dtype == np.uint64 and call.kind in _SIGN_BLIND:
        options.append(INT64)
    if data.dtype == INT64 and of_sizes:
        options.append(FLOAT64)
    wide = next(filter(suits, options), None)
    return None if wide is None else lambda: _computed_in(node, data.dtype, wide)


def _computed_in(node: Node, narrow: DType, wide: DType) -> list[Value]:
    def widen(index: int, value: Any) -> Any:
        # An integer operand of the same dtype may be an axis or an index.
        is_data = is_float(narrow) or index in (node.op.alike or (0,)) or node.kind == "Einsum"
        return cast(value, wide) if is_data and value and value.dtype == narrow else value

    return recomputed(node, [widen(index, value) for index, value in enumerate(node.inputs)])
