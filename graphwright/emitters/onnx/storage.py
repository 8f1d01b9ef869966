"""Joining a model and its weights. Files are written straight from the arrays."""

from __future__ import annotations

from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from graphwright.emitters.weights import varint
from graphwright.errors import UnsupportedError
from graphwright.ir.mapped import dense_bytes
from graphwright.ir.types import BFLOAT16, Array

MAX_FILE_BYTES = 2**31 - 2**16
"""Protocol buffers cannot be read from 2 GiB on, and some parsers stop just short of that."""

_INLINE_BYTES = 1024
"""Smaller tensors always stay in the model, where shape inference can read them."""

_ALIGNMENT = 4096
"""ONNX asks for offsets on page boundaries, so that external tensors can be mapped."""


def embed(model: onnx.ModelProto, arrays: dict[str, Array]) -> onnx.ModelProto:
    """``model`` with ``arrays`` as its initializers."""
    for name, array in arrays.items():
        if _is_plain(array):
            tensor = model.graph.initializer.add()
            tensor.CopyFrom(_header(name, array))
            tensor.raw_data = numpy_helper.tobytes_little_endian(array)
        else:
            model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def save(model: onnx.ModelProto, arrays: dict[str, Array], path: Path) -> None:
    """Write one file if all fits in it, and otherwise put the weights in ``<path>.data``."""
    streamed: list[tuple[TensorProto, Array]] = []
    for name, array in arrays.items():
        if array.nbytes < _INLINE_BYTES or array.dtype.kind in "OSU":
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            streamed.append((_header(name, array), _raw_items(array)))
    pieces = _encode(model, streamed)
    if sum(map(_size, pieces)) > MAX_FILE_BYTES:
        _save_external(model, streamed, path.with_name(f"{path.name}.data"))
        pieces = _encode(model, [])
        if sum(map(_size, pieces)) > MAX_FILE_BYTES:
            raise UnsupportedError("the model is too large for ONNX even without its weights")
    with path.open("wb") as file:
        for piece in pieces:
            _write(file, piece)


def _header(name: str, array: Array) -> TensorProto:
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    return TensorProto(name=name, dims=array.shape, data_type=code)


def _is_plain(array: Array) -> bool:
    """Whether ONNX stores each item in the bytes that NumPy does."""
    dtype = array.dtype
    return (dtype.isbuiltin == 1 and dtype.kind in "biufc") or dtype == BFLOAT16


def _raw_items(array: Array) -> Array:
    """An array whose items, in order, are the tensor's raw data."""
    if _is_plain(array) or array.dtype.name.startswith("float8"):
        return array
    return np.frombuffer(numpy_helper.from_array(array).raw_data, np.uint8)


def _encode(
    model: onnx.ModelProto, streamed: list[tuple[TensorProto, Array]]
) -> list[bytes | Array]:
    """The wire format of ``model`` with further initializers, whose data is not copied."""
    graph: list[bytes | Array] = [model.graph.SerializeToString(deterministic=True)]
    for header, array in streamed:
        tensor = [header.SerializeToString(), *_field(TensorProto.RAW_DATA_FIELD_NUMBER, [array])]
        graph += _field(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, tensor)
    rest = {field.name: value for field, value in model.ListFields() if field.name != "graph"}
    outer = onnx.ModelProto(**rest).SerializeToString(deterministic=True)
    return [outer, *_field(onnx.ModelProto.GRAPH_FIELD_NUMBER, graph)]


def _field(number: int, pieces: list[bytes | Array]) -> list[bytes | Array]:
    """``pieces`` as a length-delimited field."""
    return [varint(number << 3 | 2) + varint(sum(map(_size, pieces))), *pieces]


def _size(piece: bytes | Array) -> int:
    return len(piece) if isinstance(piece, bytes) else piece.nbytes


def _save_external(
    model: onnx.ModelProto, streamed: list[tuple[TensorProto, Array]], path: Path
) -> None:
    with path.open("wb") as file:
        for tensor, array in streamed:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            place = {"location": path.name, "offset": file.tell(), "length": array.nbytes}
            _write(file, array)
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            model.graph.initializer.append(tensor)


def _write(file: BinaryIO, piece: bytes | Array) -> None:
    file.writelines([piece] if isinstance(piece, bytes) else dense_bytes(piece))
