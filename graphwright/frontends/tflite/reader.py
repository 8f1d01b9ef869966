"""Reading the flatbuffer, and checking what the importer takes for granted."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.files import check_expansion, check_file, first_bytes, guess_kind
from graphwright.frontends.tflite import buffers
from graphwright.frontends.tflite.model import (
    Model,
    Operator,
    Quantization,
    Signature,
    Subgraph,
    Tensor,
)
from graphwright.frontends.tflite.options import dtype_of, enum_names, read_options, schema
from graphwright.ir.limits import MAX_TENSOR_ITEMS
from graphwright.ir.mapped import map_bytes
from graphwright.ir.ops.rules import MAX_RANK
from graphwright.ir.types import Array, is_integer

MAX_TABLES = 500_000
"""The most tensors, operators, operands and other entries in a file, together."""
MAX_NAME_BYTES = 1 << 16

T = TypeVar("T")


def read(path: Path) -> Model:
    """The model in a file. Its constants are views of a private copy."""
    check_file(path)
    if first_bytes(path)[4:8] != b"TFL3":
        raise ModelError(f"{path} is not a TFLite model{guess_kind(path)}")
    with reporting_damage(path.name):
        return _Reader(map_bytes(path)).model(path.name)


@contextmanager
def reporting_damage(title: str) -> Iterator[None]:
    """Flatbuffers' accessors check nothing, so a wrong offset surfaces as any of these."""
    try:
        yield
    except (struct.error, TypeError, ValueError, LookupError, OverflowError) as error:
        raise ModelError(f"{title} is damaged or cut short: {error}") from None


class _Reader:
    def __init__(self, content: Array) -> None:
        self._content, self._entries, self._unpacked = content, 0, 0
        self._root = root = schema().Model.GetRootAs(content.data)
        if root.Version() != 3:
            raise ValueError(f"its schema has version {root.Version()}, not 3")
        self._buffers = [self._buffer(x) for x in self._tables(root, "Buffers")]
        self._codes = [self._code(x) for x in self._tables(root, "OperatorCodes")]

    def model(self, title: str) -> Model:
        root = self._root
        subgraphs = [self._subgraph(i, x) for i, x in enumerate(self._tables(root, "Subgraphs"))]
        if not subgraphs:
            raise ValueError("it has no graph")
        signatures = {
            self._text(x.SignatureKey()): self._signature(x, subgraphs)
            for x in self._tables(root, "SignatureDefs")
        }
        metadata = {
            self._text(x.Name()): _item(self._buffers, x.Buffer(), "buffer")
            for x in self._tables(root, "Metadata")
        }
        return Model(title, subgraphs, signatures, self._text(root.Description()), metadata)

    def _count(self, entries: int) -> None:
        """Tables may share their parts, so a small file can declare any number of them."""
        self._entries += entries
        if self._entries > MAX_TABLES:
            raise ValueError(f"it declares more than the limit of {MAX_TABLES:,} entries")

    def _unpack(self, size: int) -> None:
        self._unpacked += size
        check_expansion("the file", self._unpacked, self._content.size)

    def _tables(self, table: Any, field: str) -> Iterator[Any]:
        self._count(length := getattr(table, f"{field}Length")())
        return map(getattr(table, field), range(length))

    def _text(self, text: bytes | None) -> str:
        self._unpack(len(text or b""))
        return (text or b"")[:MAX_NAME_BYTES].decode(errors="replace")

    def _buffer(self, table: Any) -> Array:
        return self._outside(table.Offset(), table.Size(), lambda: vector(table, "Data"))

    def _outside(self, offset: int, size: int, inside: Callable[[], Array]) -> Array:
        """Past 2 GB, bytes lie after the flatbuffer. The offsets 0 and 1 say that they do not."""
        if offset <= 1:
            return inside().view(np.uint8)
        if offset + size > self._content.size:
            raise ValueError("a buffer lies past its end")
        return self._content[offset : offset + size]

    def _code(self, table: Any) -> tuple[str, bool]:
        # The accessor of this field falls back on the deprecated one, which old files alone have.
        code = max(table.BuiltinCode(), table.DeprecatedBuiltinCode())
        name = enum_names("BuiltinOperator").get(code, f"builtin operator {code}")
        return (self._text(table.CustomCode()), True) if name == "CUSTOM" else (name, False)

    def _subgraph(self, index: int, table: Any) -> Subgraph:
        tensors = [self._tensor(i, x) for i, x in enumerate(self._tables(table, "Tensors"))]
        operators = [
            self._operator(i, x, tensors) for i, x in enumerate(self._tables(table, "Operators"))
        ]
        inputs, outputs = (self._listed(table, side, tensors) for side in ("Inputs", "Outputs"))
        return Subgraph(index, self._text(table.Name()), tensors, inputs, outputs, operators)

    def _indices(self, table: Any, field: str) -> list[int]:
        self._count(getattr(table, f"{field}Length")())
        return list(vector(table, field).tolist())

    def _listed(self, table: Any, field: str, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [_item(tensors, index, "tensor") for index in self._indices(table, field)]

    def _operator(self, index: int, table: Any, tensors: Sequence[Tensor]) -> Operator:
        kind, is_custom = _item(self._codes, table.OpcodeIndex(), "operator code")
        places = self._indices(table, "Inputs")
        inputs = [None if i == -1 else _item(tensors, i, "tensor") for i in places]
        operator = Operator(index, kind, inputs, self._listed(table, "Outputs", tensors))
        operator.intermediates = self._listed(table, "Intermediates", tensors)
        if is_custom:
            offset, size = table.LargeCustomOptionsOffset(), table.LargeCustomOptionsSize()
            content = self._outside(offset, size, lambda: vector(table, "CustomOptions"))
            self._unpack(content.size)
            operator.is_custom, operator.options = True, {"custom_options": content.tobytes()}
        else:
            operator.options, operator.defaulted = read_options(table)
            self._count(sum(len(x) for x in operator.options.values() if isinstance(x, tuple)))
        return operator

    def _tensor(self, index: int, table: Any) -> Tensor:
        name = self._text(table.Name())
        if max(table.ShapeLength(), table.ShapeSignatureLength()) > MAX_RANK:
            raise ValueError(f"the tensor {name!r} has more than the limit of {MAX_RANK} axes")
        shape = tuple(vector(table, "Shape").tolist())
        signature = tuple(vector(table, "ShapeSignature").tolist()) or shape
        if len(signature) != len(shape) or min(signature, default=0) < -1:
            raise ValueError(f"the tensor {name!r} has the shapes {shape} and {signature}")
        tensor = Tensor(index, name, dtype_of(table.Type()), shape, signature)
        tensor.is_variable = bool(table.IsVariable())
        tensor.quantization = _quantization(table.Quantization(), tensor)
        content = _item(self._buffers, table.Buffer(), "buffer") if table.Buffer() else None
        sparsity = table.Sparsity()
        if content is None or not (content.size or sparsity) or tensor.dtype is None:
            return tensor
        if min(shape, default=0) < 0 or np.prod(shape, dtype=float) > MAX_TENSOR_ITEMS:
            raise ValueError(f"the constant {name!r} has the shape {shape}")
        try:
            if sparsity or buffers.is_packed(tensor.dtype):
                self._unpack(int(np.prod(shape)) * tensor.dtype.itemsize)
            if sparsity:
                tensor.data = buffers.densify(content, tensor.dtype, shape, sparsity)
            else:
                tensor.data = buffers.decode(content, tensor.dtype, shape)
        except ValueError as error:
            raise ValueError(f"the constant {name!r} does not fit its data ({error})") from None
        return tensor

    def _signature(self, table: Any, subgraphs: Sequence[Subgraph]) -> Signature:
        subgraph = _item(subgraphs, table.SubgraphIndex(), "subgraph")
        inputs, outputs = (
            {
                self._text(x.Name()): _item(subgraph.tensors, x.TensorIndex(), "tensor")
                for x in self._tables(table, side)
            }
            for side in ("Inputs", "Outputs")
        )
        return Signature(subgraph, inputs, outputs)


def vector(table: Any, field: str) -> Array:
    """A vector of numbers, which is empty if the table lacks it."""
    if getattr(table, f"{field}IsNone")():
        return np.empty(0, np.int32)
    return np.asarray(getattr(table, f"{field}AsNumpy")())


def _item(items: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(items):
        raise ValueError(f"it refers to {what} {index}, but has {len(items)}")
    return items[index]


def _quantization(table: Any, tensor: Tensor) -> Quantization | None:
    if table is None or tensor.dtype is None or not is_integer(tensor.dtype):
        return None
    if table.DetailsType():
        raise UnsupportedError(f"the tensor {tensor.name!r} has custom or blockwise quantisation")
    scale, zero_point = vector(table, "Scale"), vector(table, "ZeroPoint")
    if not scale.size or not scale.any():  # Old files give plain integers a scale of 0.
        return None
    # Old files give a bias the axis of its filter.
    axis = table.QuantizedDimension() if len(tensor.shape) > 1 and scale.size > 1 else 0
    fits = scale.size == 1 or (axis >= 0 and tensor.shape[axis : axis + 1] == scale.shape)
    if not fits or zero_point.size not in (1, scale.size) or not np.isfinite(scale).all():
        raise ValueError(f"the quantisation of {tensor.name!r} does not fit it")
    return Quantization(scale, np.broadcast_to(zero_point, scale.shape), axis)
