"""Feature preprocessing from the domain ai.onnx.ml, as ops of the default domain."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.onnx.converters.scores import Floats, as_rows, ml, stored
from graphwright.frontends.onnx.registry import Call
from graphwright.ir.builder import op
from graphwright.ir.graph import Value, constant
from graphwright.ir.ops.rules import cast, check_choice
from graphwright.ir.types import FLOAT32, FLOAT64, INT32, INT64, STRING, Array, is_float

_LISTS = {"strings": STRING, "int64s": INT64, "floats": FLOAT32}


def _per_feature(x: Value, items: Array, name: str) -> Value:
    """An attribute that has one item for all features, or one for each."""
    if len(items) == 1:
        return constant(items.reshape(()))
    features = x.shape[-1] if x.rank in (1, 2) else 1
    if not len(items) or (isinstance(features, int) and features != len(items)):
        raise ModelError(f"{name} has {len(items)} items, which does not suit an input of {x.type}")
    return stored(items, name)


@ml("Scaler")
def scale_features(_: Call, x: Value, *, offset: Floats = (0.0,), scale: Floats = (1.0,)) -> Value:
    x = x if x.dtype == FLOAT64 else cast(x, FLOAT32)
    shift, factor = (
        _per_feature(x, np.array(items, FLOAT32).astype(x.dtype), name)
        for name, items in (("offset", offset), ("scale", scale))
    )
    return cast((x - shift) * factor, FLOAT32)


@ml("Normalizer")
def normalize_rows(_: Call, x: Value, *, norm: str = "MAX") -> Value:
    """A row whose norm is zero stays as it is. MAX is the largest item, whatever its sign."""
    check_choice("norm", norm, ("MAX", "L1", "L2"))
    x = cast(x, FLOAT32)
    if norm == "MAX":
        size = op.ReduceMax(op.Where(op.IsNaN(x), np.finfo(FLOAT32).min, x), [-1])
    else:
        size = (op.ReduceL1 if norm == "L1" else op.ReduceL2)(x, [-1])
    return x / op.Where(op.Equal(size, 0), 1, size)


@ml("Imputer")
def impute(
    _: Call,
    x: Value,
    *,
    imputed_value_floats: Floats = (),
    imputed_value_int64s: tuple[int, ...] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Value:
    if is_float(x.dtype):
        values, replaced = np.array(imputed_value_floats, FLOAT32), np.float32(replaced_value_float)
        is_missing = op.IsNaN(x) if np.isnan(replaced) else op.Equal(x, replaced.astype(x.dtype))
    else:
        values = np.array(imputed_value_int64s, INT64)
        is_missing = op.Equal(cast(x, INT64), replaced_value_int64)
    return op.Where(is_missing, _per_feature(x, values.astype(x.dtype), "imputed_value"), x)


@ml("FeatureVectorizer")
def join_features(_: Call, *inputs: Value, inputdimensions: tuple[int, ...]) -> Value:
    """Each input is cut, or padded with zeros, to its number of columns."""
    if len(inputs) != len(inputdimensions) or min(inputdimensions, default=-1) < 0:
        raise ModelError(f"inputdimensions must give a size for each of its {len(inputs)} inputs")
    columns = []
    for x, width in zip(inputs, inputdimensions):
        rows = cast(op.Flatten(x, axis=1) if x.rank > 2 else as_rows(x), FLOAT32)
        if rows.shape[1] != width:
            rows = op.Slice(op.Pad(rows, [0, 0, 0, width]), [0], [width], [1])
        columns.append(rows)
    return op.Concat(*columns, axis=1)


@ml("OneHotEncoder")
def encode_one_hot(
    call: Call,
    x: Value,
    *,
    cats_int64s: tuple[int, ...] = (),
    cats_strings: tuple[str, ...] = (),
    zeros: int = 1,
) -> Value:
    """Floats are truncated. Without ``zeros``, an unknown category stops the run."""
    listed, dtype = (cats_strings, STRING) if x.dtype == STRING else (cats_int64s, INT64)
    if not listed:
        raise ModelError(f"it has no categories for an input of {x.type}")
    if is_float(x.dtype):  # Targets differ on what NaN and infinity are as integers.
        x = op.Where(op.Abs(x) < 2.0**63, x, -(2.0**63))
    found = op.Equal(
        op.Unsqueeze(cast(x, dtype), [-1]), stored(np.array(listed, dtype), "categories")
    )
    last = {category: index for index, category in enumerate(listed)}
    if len(last) < len(listed):
        found = found & np.isin(np.arange(len(listed)), list(last.values()))
    hot = cast(found, FLOAT32)
    if not zeros:
        unknown = op.ReduceSum(1 - op.ReduceSum(hot, [-1]), keepdims=False)
        op.Check(unknown < 1, message=f"{call.step.title} got a category that it does not know")
    return hot


@ml("CategoryMapper")
def map_categories(
    _: Call, x: Value, *, cats_int64s: tuple[int, ...], cats_strings: tuple[str, ...], **attrs: Any
) -> Value:
    texts, numbers = np.array(cats_strings, STRING), np.array(cats_int64s, INT64)
    return _look_up(x, *((texts, numbers) if x.dtype == STRING else (numbers, texts)), attrs)


@ml("Binarizer")
def binarizer(_: Call, x: Value, *, threshold: float = 0.0) -> Value:
    limit = np.float32(threshold) if is_float(x.dtype) else np.floor(threshold)
    return op.Cast(x > limit.astype(x.dtype), to=x.dtype)


@ml("ArrayFeatureExtractor")
def extract_features(_: Call, x: Value, indices: Value) -> Value:
    """A vector counts as a batch of one."""
    rows = op.Unsqueeze(x, [0]) if x.rank == 1 else x
    return op.Gather(rows, op.Reshape(indices, [-1]), axis=-1)


@ml("LabelEncoder")
def encode_labels(call: Call, x: Value, **attrs: Any) -> Value:
    if call.opset < 2:
        classes = np.array(attrs.get("classes_strings", ()), STRING)
        numbers = np.arange(len(classes), dtype=INT64)
        keys, values = (classes, numbers) if x.dtype == STRING else (numbers, classes)
    else:
        keys, values = _column(attrs, "keys"), _column(attrs, "values")
    return _look_up(x, keys, values, attrs)


def _look_up(x: Value, keys: Array, values: Array, attrs: dict[str, Any]) -> Value:
    """Each item is compared with every key. The last one that is equal wins, and NaN equals NaN."""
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
