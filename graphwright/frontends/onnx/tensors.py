"""ONNX's tensors as NumPy arrays.

Large ones are read-only views of mapped files. ONNX does not align data inside a model file, so
such a view may be unaligned: NumPy copes, but code that takes its address has to check.
"""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from graphwright.errors import ModelError
from graphwright.files import check_file
from graphwright.frontends.onnx.wire import LARGE, SPAN
from graphwright.ir.mapped import MappedFile
from graphwright.ir.ops.rules import MAX_RANK
from graphwright.ir.types import STRING, Array, DType

MAX_ITEMS = 1 << 48
MAX_SPARSE_ITEMS = 1 << 28
"""Sparse tensors are made dense, so a few bytes of a file could ask for any amount of memory."""


def element_type(code: int) -> DType:
    """The dtype for one of ONNX's type numbers."""
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise ModelError(f"there is no element type {code}") from None


def map_file(path: Path, *, may_be_empty: bool = False) -> memoryview:
    """The bytes of a file, read on demand."""
    check_file(path, may_be_empty=may_be_empty)
    with path.open("rb") as file:
        return memoryview(MappedFile(file) if path.stat().st_size else b"")


class Storage:
    """Finds the data of tensors: inside them, in the model's file, or in files beside it."""

    def __init__(self, path: Path | None = None, data: memoryview | None = None) -> None:
        self._path = path
        self._data = data
        self._files: dict[str, memoryview] = {}

    def array(self, tensor: TensorProto | SparseTensorProto) -> Array:
        """The items of ``tensor``."""
        sparse = isinstance(tensor, SparseTensorProto)
        name = tensor.values.name if isinstance(tensor, SparseTensorProto) else tensor.name
        try:
            _check_shape(tensor.dims, MAX_SPARSE_ITEMS if sparse else MAX_ITEMS)
            if isinstance(tensor, SparseTensorProto):
                return self._scattered(tensor)
            return self._dense(tensor)
        except (ModelError, ValueError, TypeError, IndexError) as error:
            raise ModelError(f"cannot read the tensor {name!r}: {error}") from None

    def raw_bytes(self, tensor: TensorProto) -> bytes | memoryview | None:
        """The data of a tensor as a file holds it, unless its items are listed one by one."""
        return self._bytes(tensor, byte_count(tensor))

    def external(self, location: str) -> memoryview:
        """The bytes of a file of external data."""
        if location not in self._files:
            self._files[location] = map_file(self._external_path(location), may_be_empty=True)
        return self._files[location]

    def _dense(self, tensor: TensorProto) -> Array:
        dtype, shape = element_type(tensor.data_type), tuple(tensor.dims)
        count, bits = math.prod(shape), _bits(dtype)
        needed = byte_count(tensor)
        data = self._bytes(tensor, needed)
        if data is None or dtype == STRING:
            listed = getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type))
            if count > 4 * len(listed):
                raise ModelError(f"its shape {list(shape)} needs more than its {len(listed)} items")
            if dtype == STRING:  # onnx goes through an array of one width, which drops NULs.
                return np.array([text.decode() for text in listed], STRING).reshape(shape)
            return numpy_helper.to_array(tensor).astype(dtype, copy=False)
        if len(data) != needed:
            raise ModelError(f"its shape {list(shape)} needs {needed} bytes, not {len(data)}")
        if bits < 8:
            packed = TensorProto(data_type=tensor.data_type, dims=shape, raw_data=bytes(data))
            return numpy_helper.to_array(packed)
        return np.frombuffer(data if needed >= LARGE else bytes(data), dtype).reshape(shape)

    def _scattered(self, tensor: SparseTensorProto) -> Array:
        values, indices = self.array(tensor.values), self.array(tensor.indices)
        shape = tuple(tensor.dims)
        dense = (
            np.full(shape, "", STRING) if values.dtype == STRING else np.zeros(shape, values.dtype)
        )
        if indices.ndim == 2:
            indices = np.asarray(np.ravel_multi_index(tuple(indices.T), shape))
        if indices.shape != values.shape or (indices < 0).any():
            raise ModelError("its indices do not match its values")
        dense.reshape(-1)[indices] = values
        return dense

    def _bytes(self, tensor: TensorProto, needed: int) -> bytes | memoryview | None:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if SPAN in entries and self._data is not None:
            start, end = map(int, entries[SPAN].split(":"))
            return self._data[start:end]
        if tensor.data_location != TensorProto.EXTERNAL:
            return tensor.raw_data if tensor.HasField("raw_data") else None
        location = entries.get("location", "")
        data = self.external(location)
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", 0)) or needed
        if not 0 <= offset <= offset + length <= len(data):
            raise ModelError(
                f"{location} has {len(data)} bytes, too few for {length} at offset {offset}: "
                "it is truncated, or belongs to another model"
            )
        return data[offset : offset + length]

    def _external_path(self, location: str) -> Path:
        if self._path is None:
            raise ModelError(f"its data is in {location!r}. Load the model by its path instead.")
        path = self._path.parent / location
        try:
            folders = [self._path.parent.resolve(), self._path.resolve().parent]
            if Path(os.path.abspath(path)).is_relative_to(os.path.abspath(self._path.parent)):
                folders += _hub_stores(folders[0])
            inside = any(path.resolve().is_relative_to(folder) for folder in folders)
        except (OSError, RuntimeError):
            inside = False
        if not inside:
            raise ModelError(f"its external data {location!r} lies outside the model's folder")
        return path


def _hub_stores(folder: Path) -> list[Path]:
    """Where the links in ``folder`` lead, if it is part of a snapshot in huggingface_hub's cache.

    That has a store of files for each repository, and one that they share.
    """
    snapshots = (p for p in folder.parents if p.name == "snapshots" and "--" in p.parent.name)
    return [(owner / "blobs").resolve() for p in snapshots for owner in p.parents[:2]]


def _check_shape(shape: Sequence[int], limit: int) -> None:
    if len(shape) > MAX_RANK:
        raise ModelError(f"it has {len(shape)} axes, and the limit is {MAX_RANK}")
    if min(shape, default=0) < 0 or math.prod(size or 1 for size in shape) > limit:
        raise ModelError(f"its declared shape {list(shape)} is negative or too large")


def byte_count(tensor: TensorProto) -> int:
    return -(-math.prod(tensor.dims) * _bits(element_type(tensor.data_type)) // 8)


def _bits(dtype: DType) -> int:
    """How many bits an item takes in a file, where the narrowest types are packed."""
    if dtype.itemsize == 1:
        for bits in (2, 4, 6):
            if dtype.name.removeprefix("u").startswith((f"int{bits}", f"float{bits}")):
                return bits
    return 8 * dtype.itemsize
