"""The bytes of a constant as an array. Bytes that do not fit raise ``ValueError``."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np

from graphwright.frontends.tflite.options import enum_names, schema
from graphwright.ir.ops.rules import MAX_RANK
from graphwright.ir.types import BOOL, STRING, Array, DType


def is_packed(dtype: DType) -> bool:
    return dtype.name == "int4"


def decode(content: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    """A view of ``content``, unless its items have to be unpacked or aligned."""
    count = math.prod(shape)
    if dtype == STRING:
        return _strings(content, count).reshape(shape)
    size = (count + 1) // 2 if is_packed(dtype) else count * dtype.itemsize
    if content.size < size:
        raise ValueError(f"{content.size:,} bytes, where {size:,} are needed")
    content = content[:size]
    if is_packed(dtype):  # The low half of each byte comes first.
        halves = np.stack([(content << 4).view(np.int8), content.view(np.int8)], -1) >> 4
        return halves.reshape(-1)[:count].astype(dtype).reshape(shape)
    array = content != 0 if dtype == BOOL else content.view(dtype)
    return np.require(array, requirements="A").reshape(shape)


def _strings(content: Array, count: int) -> Array:
    """Their number, then where each starts and the last ends, then the bytes."""
    header = content[: 4 * (count + 2)].view("<i4").tolist()
    if len(header) != count + 2 or header[0] != count or header[1:] != sorted(header[1:]):
        raise ValueError(f"it does not hold {count} strings")
    texts = [content[a:b].tobytes().decode(errors="replace") for a, b in pairwise(header[1:])]
    return np.array(texts, object)


def densify(content: Array, dtype: DType, shape: tuple[int, ...], sparsity: Any) -> Array:
    """A sparse constant with its zeros filled in.

    The items are the leaves of a tree with a level for each axis, and then one for each axis that
    is cut into blocks. A level either has every index, or lists those below each parent.
    """
    levels, blocks = sparsity.DimMetadataLength(), sparsity.BlockMapLength()
    rank = len(shape)
    if not sparsity.TraversalOrderLength() == levels == rank + blocks <= MAX_RANK:
        raise ValueError("its levels do not match its axes")
    order = [sparsity.TraversalOrder(i) for i in range(levels)]
    blocked = [sparsity.BlockMap(i) for i in range(blocks)]
    if sorted(order) != list(range(levels)) or not set(blocked) <= set(range(rank)):
        raise ValueError("its levels do not match its axes")
    sizes = list(shape)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for block, axis in enumerate(blocked):
        length = sparsity.DimMetadata(order.index(rank + block)).DenseSize()
        if length < 1 or sizes[axis] % length:
            raise ValueError("its blocks do not divide it")
        sizes.append(length)
        strides.append(strides[axis])
        sizes[axis], strides[axis] = sizes[axis] // length, strides[axis] * length
    places = np.zeros(1, np.int64)
    for level, axis in enumerate(order):
        places = _descend(places, sparsity.DimMetadata(level), sizes[axis], strides[axis])
    dense = np.zeros(math.prod(shape), dtype)
    dense[places] = decode(content, dtype, places.shape)
    return dense.reshape(shape)


def _descend(parents: Array, level: Any, size: int, stride: int) -> Array:
    """The flat places of the next level's nodes."""
    if enum_names("DimensionType")[level.Format()] == "DENSE":
        if level.DenseSize() != size:
            raise ValueError(f"a level has {level.DenseSize()} indices, not {size}")
        return (parents[:, None] + stride * np.arange(size)).reshape(-1)
    segments = _numbers(level.ArraySegmentsType(), level.ArraySegments())
    indices = _numbers(level.ArrayIndicesType(), level.ArrayIndices())
    counts = np.diff(segments)
    if counts.size != parents.size or segments[0] or segments[-1] != indices.size:
        raise ValueError("its segments do not cover its indices")
    if ((counts < 0) | (counts > size)).any() or ((indices < 0) | (indices >= size)).any():
        raise ValueError("an index is out of range")
    return np.repeat(parents, counts) + stride * indices


def _numbers(kind: int, table: Any) -> Array:
    if not kind or table is None:
        raise ValueError("a sparse level has no indices")
    reader = getattr(schema(), enum_names("SparseIndexVector")[kind])()
    reader.Init(table.Bytes, table.Pos)
    return np.empty(0, np.int64) if reader.ValuesIsNone() else reader.ValuesAsNumpy().astype(int)
