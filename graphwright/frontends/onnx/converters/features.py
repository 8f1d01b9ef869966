"""Feature preprocessing from the domain ai.onnx.ml, as ops of the default domain."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, INT32, INT64, STRING, Array, is_float

_DOMAIN = "ai.onnx.ml"
_LISTS = {"strings": STRING, "int64s": INT64, "floats": FLOAT32}


@converter("Binarizer", domain=_DOMAIN)
def binarizer(_: Call, x: Value, *, threshold: float = 0.0) -> Value:
    limit = np.float32(threshold) if is_float(x.dtype) else np.floor(threshold)
    return op.Cast(x > limit.astype(x.dtype), to=x.dtype)


@converter("ArrayFeatureExtractor", domain=_DOMAIN)
def extract_features(_: Call, x: Value, indices: Value) -> Value:
    """A vector counts as a batch of one."""
    rows = op.Unsqueeze(x, [0]) if x.rank == 1 else x
    return op.Gather(rows, op.Reshape(indices, [-1]), axis=-1)


@converter("LabelEncoder", domain=_DOMAIN)
def encode_labels(call: Call, x: Value, **attrs: Any) -> Value:
    """Each item is compared with every key. The last one that is equal wins, and NaN equals NaN."""
    if call.opset < 2:
        classes = np.array(attrs.get("classes_strings", ()), STRING)
        numbers = np.arange(len(classes), dtype=INT64)
        keys, values = (classes, numbers) if x.dtype == STRING else (numbers, classes)
    else:
        keys, values = _column(attrs, "keys"), _column(attrs, "values")
    if len(keys) != len(values) or not len(keys):
        raise ModelError(f"it has {len(keys)} keys and {len(values)} values")
    items = op.Unsqueeze(x, [-1])
    found = op.Equal(items, keys)
    if is_float(keys.dtype) and np.isnan(keys).any():
        found = found | (op.IsNaN(items) & np.isnan(keys))
    rows = cast(found, INT32) * np.arange(1, len(keys) + 1, dtype=INT32)
    table = np.concatenate([_default(attrs, values), values])
    return op.Gather(table, op.ReduceMax(rows, [-1], keepdims=False))


def _column(attrs: dict[str, Any], stem: str) -> Array:
    if f"{stem}_tensor" in attrs:
        return np.ravel(attrs[f"{stem}_tensor"])
    for suffix, dtype in _LISTS.items():
        if f"{stem}_{suffix}" in attrs:
            return np.array(attrs[f"{stem}_{suffix}"], dtype)
    raise ModelError(f"it has no {stem}")


def _default(attrs: dict[str, Any], values: Array) -> Array:
    if values.dtype == STRING:
        plain = attrs.get("default_string", "_Unused")
    elif is_float(values.dtype):
        plain = attrs.get("default_float", -0.0)
    else:
        plain = attrs.get("default_int64", -1)
    return np.array(attrs.get("default_tensor", plain), values.dtype).reshape(1)
