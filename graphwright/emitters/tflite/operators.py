"""What the schema and the runtime ask of each builtin operator: its options' table and version.

A runtime refuses a version that it does not know, so each operator gets the lowest that has the
dtypes and options in use.
"""

from __future__ import annotations

from collections.abc import Callable

from graphwright.emitters.tflite.model import Operator

_TABLES = {
    "CONV_2D": "Conv2D",
    "CONV_3D": "Conv3D",
    **dict.fromkeys(["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"], "Random"),
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "BATCH_MATMUL": "BatchMatMul",
    **dict.fromkeys(["MAX_POOL_2D", "AVERAGE_POOL_2D"], "Pool2D"),
    **dict.fromkeys(["SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"], "Reducer"),
    **dict.fromkeys(["REDUCE_ANY", "REDUCE_ALL"], "Reducer"),
}
"""Those that are not named after their operator."""

_INT8_SECOND = """
    ADD SUB MUL CONCATENATION MAX_POOL_2D AVERAGE_POOL_2D PAD PADV2 MEAN SUM REDUCE_MAX REDUCE_MIN
    RELU RELU6 LOGISTIC TANH SOFTMAX MAXIMUM MINIMUM TRANSPOSE SLICE STRIDED_SLICE GATHER SPLIT_V
    RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR DEQUANTIZE TRANSPOSE_CONV BATCH_MATMUL MIRROR_PAD GELU
    DEPTH_TO_SPACE SPACE_TO_DEPTH"""
_BY_DTYPE: dict[str, dict[str, int]] = {
    "int8": dict.fromkeys(_INT8_SECOND.split(), 2)
    | {
        "CONV_2D": 3,
        "DEPTHWISE_CONV_2D": 3,
        "FULLY_CONNECTED": 4,
        "TILE": 3,
        "REVERSE_V2": 3,
        "BROADCAST_TO": 3,
    },
    "int16": dict.fromkeys(["CONCATENATION", "MAX_POOL_2D", "AVERAGE_POOL_2D", "PAD", "MEAN"], 3)
    | dict.fromkeys(["RELU", "LOGISTIC", "TANH", "SOFTMAX", "BATCH_MATMUL", "GATHER_ND"], 3)
    | {"CONV_2D": 4, "DEPTHWISE_CONV_2D": 5, "FULLY_CONNECTED": 7, "ADD": 3, "SUB": 3, "MUL": 4}
    | {"TRANSPOSE": 5, "GATHER": 4, "SLICE": 4, "DEQUANTIZE": 3, "BROADCAST_TO": 3},
    "int32": {"ABS": 5, "SIGN": 2},
    "int64": {"ADD": 4, "SUB": 4, "MUL": 5, "RANGE": 2},
    "uint16": {"CAST": 3},
    "uint32": {"CAST": 2},
    "float16": {"DEQUANTIZE": 3, "CAST": 5},
    "float64": {"CAST": 5},
    "bool": {"TRANSPOSE": 3, "STRIDED_SLICE": 3, "GATHER": 3, "GATHER_ND": 5},
}


def options_table(operator: Operator) -> str | None:
    if not operator.options:
        return None
    return _TABLES.get(operator.name, operator.name.title().replace("_", "")) + "Options"


def version(operator: Operator) -> int:
    data = operator.inputs[2:3] if operator.name == "TRANSPOSE_CONV" else operator.inputs[:1]
    tensors = data + operator.outputs if operator.name == "CAST" else data
    by_dtype = (_BY_DTYPE.get(str(x.dtype), {}).get(operator.name, 1) for x in tensors)
    rule = _BY_USE.get(operator.name)
    return max(1, *by_dtype, rule(operator) if rule else 1)


def _past_four_axes(number: int) -> Callable[[Operator], int]:
    return lambda x: number * (max(len(t.shape) for t in (x.inputs[0], x.output)) > 4)


def _fully_connected(x: Operator) -> int:
    quantization = x.inputs[1].quantization
    if quantization and len(quantization.scales) > 1:
        return 12
    return 6 if x.inputs[2] is None else 5 * x.options["KeepNumDims"]


def _transposed_convolution(x: Operator) -> int:
    return 4 if x.options.get("FusedActivationFunction", "NONE") != "NONE" else 3


def _dequantize(x: Operator) -> int:
    quantization = x.inputs[0].quantization
    return 5 * bool(quantization and len(quantization.scales) > 1)


_BY_USE: dict[str, Callable[[Operator], int]] = {
    "CONV_2D": lambda x: 6 * (x.inputs[0].shape[3] != x.inputs[1].shape[3]),
    "DEPTHWISE_CONV_2D": lambda x: (
        2 * (x.options["DilationHFactor"] * x.options["DilationWFactor"] > 1)
    ),
    "FULLY_CONNECTED": _fully_connected,
    "TRANSPOSE_CONV": _transposed_convolution,
    "DEQUANTIZE": _dequantize,
    "BROADCAST_TO": lambda _: 2,
    "RESIZE_BILINEAR": lambda x: 3 * x.options["HalfPixelCenters"],
    "RESIZE_NEAREST_NEIGHBOR": lambda x: 3 * any(x.options.values()),
    **dict.fromkeys(["STRIDED_SLICE", "PAD", "PADV2"], _past_four_axes(4)),
    **dict.fromkeys(["MAXIMUM", "MINIMUM", "SUB"], _past_four_axes(3)),
    "TRANSPOSE": lambda x: {5: 4, 6: 6}.get(len(x.output.shape), 1),
    "SLICE": _past_four_axes(5),
    "DIV": _past_four_axes(2),
}
