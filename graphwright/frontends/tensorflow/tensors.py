"""TensorFlow's dtypes, shapes, tensors and attributes, as NumPy and Python values."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.ir.limits import MAX_MADE_ITEMS
from graphwright.ir.types import BFLOAT16, STRING, Array, DType

Sizes: TypeAlias = tuple[int | None, ...] | None
"""None stands for a size that is not known, or for the whole shape if its rank is not."""

_TYPES: dict[int, tuple[Any, str]] = {
    1: (np.float32, "float_val"),
    2: (np.float64, "double_val"),
    3: (np.int32, "int_val"),
    4: (np.uint8, "int_val"),
    5: (np.int16, "int_val"),
    6: (np.int8, "int_val"),
    7: (STRING, "string_val"),
    8: (np.complex64, "scomplex_val"),
    9: (np.int64, "int64_val"),
    10: (np.bool_, "bool_val"),
    14: (BFLOAT16, "half_val"),
    17: (np.uint16, "int_val"),
    18: (np.complex128, "dcomplex_val"),
    19: (np.float16, "half_val"),
    22: (np.uint32, "uint32_val"),
    23: (np.uint64, "uint64_val"),
}
"""For each of TensorFlow's codes, the dtype and the field that lists a tensor's items."""
_OTHERS = {11: "qint8", 12: "quint8", 13: "qint32", 15: "qint16", 16: "quint16"}
_OTHERS |= {20: "resource", 21: "variant"}
_REFERENCE = 100
"""What is added to the code of a TensorFlow 1 variable's type."""


def dtype_of(code: int) -> DType:
    code = code - _REFERENCE if code > _REFERENCE else code
    if code not in _TYPES:
        raise UnsupportedError(f"tensors of the type {_OTHERS.get(code, code)} are not supported")
    return np.dtype(_TYPES[code][0])


def code_of(dtype: DType) -> int:
    return next(code for code, (known, _) in _TYPES.items() if dtype == known)


def sizes_of(shape: Any) -> Sizes:
    return None if shape.unknown_rank else tuple(x.size if x.size >= 0 else None for x in shape.dim)


def fixed_shape(shape: Any) -> tuple[int, ...]:
    sizes = tuple(x.size for x in shape.dim)
    if shape.unknown_rank or any(size < 0 for size in sizes):
        raise ModelError("a stored tensor has a size that is not known")
    return sizes


def from_bytes(data: Any, dtype: DType, shape: tuple[int, ...]) -> Array:
    """A view of ``data``, unless that would be misaligned."""
    if dtype == STRING or len(data) != math.prod(shape) * dtype.itemsize:
        raise ModelError(f"{len(data):,} bytes do not hold a tensor of {dtype}{list(shape)}")
    if dtype.kind == "b":
        return np.asarray(np.frombuffer(data, np.uint8).reshape(shape) != 0)
    return np.require(np.frombuffer(data, dtype).reshape(shape), requirements="A")


def array_of(tensor: Any) -> Array:
    """A tensor that lists fewer items than its shape has repeats the last."""
    dtype, shape = dtype_of(tensor.dtype), fixed_shape(tensor.tensor_shape)
    if content := tensor.tensor_content:
        return from_bytes(content, dtype, shape)
    field = _TYPES[code_of(dtype)][1]
    listed, size = list(getattr(tensor, field)), math.prod(shape)
    if dtype == STRING:
        items = np.array([text.decode(errors="replace") for text in listed] or [""], STRING)
    elif field == "half_val":
        items = np.array(listed or [0]).astype(np.uint16).view(dtype)
    elif dtype.kind == "c":
        items = np.array(listed or [0, 0], np.float64).view(np.complex128).astype(dtype)
    else:
        items = np.array(listed or [0], np.uint64 if field == "uint64_val" else None).astype(dtype)
    if size > max(MAX_MADE_ITEMS, len(items)):
        raise ModelError(f"it would make {size:,} items, and the limit is {MAX_MADE_ITEMS:,}")
    if size > len(items):
        items = np.pad(items, (0, size - len(items)), "edge")
    return items[:size].reshape(shape)


_READERS: dict[str, Any] = {
    "s": lambda text: text.decode(errors="replace"),
    "type": dtype_of,
    "shape": sizes_of,
    "tensor": array_of,
    "func": lambda function: function.name,
}


def attribute(value: Any) -> Any:
    """An ``AttrValue``. A list becomes a tuple, and a function its name."""
    kind = value.WhichOneof("value")
    if kind == "placeholder":
        raise UnsupportedError("functions with attributes of their own are not supported")
    if kind in ("list", None):
        fields = value.list.ListFields()
        return tuple(_item(field.name, item) for field, items in fields for item in items)
    return _item(kind, getattr(value, kind))


def _item(kind: str, item: Any) -> Any:
    return _READERS[kind](item) if kind in _READERS else item
