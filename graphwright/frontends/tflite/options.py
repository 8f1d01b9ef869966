"""An operator's options table as keyword arguments."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from graphwright.ir.types import STRING, DType, dtype_named
from graphwright.runtime.extras import require

_ENUMS = {
    "padding": "Padding",
    "fused_activation_function": "ActivationFunctionType",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    "kernel_type": "LSTMKernelType",
    "mode": "MirrorPadMode",
    "combiner": "CombinerType",
}
_TYPE_FIELD = re.compile(r"(out_|output_|data_|bias_|_d)type$")
_NOT_A_FIELD = re.compile(r"Init$|GetRootAs|.*(BufferHasIdentifier|AsNumpy|IsNone)$")
_EMPTY_TABLE = bytes([8, 0, 0, 0, 4, 0, 4, 0, 4, 0, 0, 0])
"""A flatbuffer whose root has no fields, so that each reads as its default."""


def schema() -> Any:
    return require("tflite", "tflite")


@cache
def enum_names(enum: str) -> dict[int, str]:
    members = vars(getattr(schema(), enum)).items()
    return {number: name for name, number in members if not name.startswith("_")}


def dtype_of(code: int) -> DType | None:
    """None for a resource, a variant, or a type that is newer than the schema."""
    name = enum_names("TensorType").get(code, "VARIANT")
    if name in ("RESOURCE", "VARIANT"):
        return None
    return STRING if name == "STRING" else dtype_named(name.lower())


def read_options(operator: Any) -> tuple[dict[str, Any], frozenset[str]]:
    """The options of a builtin, and the names of those that are at their defaults."""
    union, code, table = "BuiltinOptions", operator.BuiltinOptionsType(), operator.BuiltinOptions()
    if not code:
        union, code = "BuiltinOptions2", operator.BuiltinOptions2Type()
        table = operator.BuiltinOptions2()
    name = enum_names(union).get(code)
    if not code or name is None or table is None:
        return {}, frozenset()
    reader = getattr(schema(), name)()
    reader.Init(table.Bytes, table.Pos)
    options, defaults = _fields(reader), _defaults(name)
    return options, frozenset(key for key, value in options.items() if value == defaults[key])


@cache
def _defaults(name: str) -> dict[str, Any]:
    return _fields(getattr(schema(), name).GetRootAs(_EMPTY_TABLE))


@cache
def _accessors(table: str) -> dict[str, str]:
    """For each field, the method that reads it."""
    methods = [name for name in vars(getattr(schema(), table)) if name[0].isupper()]
    lengths = {name.removesuffix("IsNone") + "Length" for name in methods if "IsNone" in name}
    return {
        re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower(): name
        for name in methods
        if not _NOT_A_FIELD.match(name) and name not in lengths
    }


def _fields(reader: Any) -> dict[str, Any]:
    fields = {}
    for key, method in _accessors(type(reader).__name__).items():
        if hasattr(reader, f"{method}AsNumpy"):
            is_absent = getattr(reader, f"{method}IsNone")()
            value: Any = (
                None if is_absent else tuple(getattr(reader, f"{method}AsNumpy")().tolist())
            )
        elif hasattr(reader, f"{method}IsNone"):
            continue
        else:
            value = getattr(reader, method)()
        if key in _ENUMS and isinstance(value, int):
            value = enum_names(_ENUMS[key])[value]
        elif _TYPE_FIELD.search(key):
            value = dtype_of(value)
        fields[key] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return fields
