"""A model as the bytes of a ``.tflite`` file.

Only the structure goes through the flatbuffers builder. The arrays are written after it, each
aligned and straight from where it lies, and the offsets that lead to them are filled in.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np

from graphwright.emitters.tflite.model import Model, Operator, Subgraph, Tensor
from graphwright.emitters.tflite.operators import options_table, version
from graphwright.errors import GraphwrightError
from graphwright.ir.mapped import pieces
from graphwright.ir.types import Array

ALIGNMENT = 16
LARGEST_FLATBUFFER = 2**31 - 2**26
"""With more bytes of arrays than this, buffers give a place in the file instead of a vector."""

_SCHEMA_VERSION = 3
_LAST_BYTE_CODE = 127
_DATA_SLOT, _OFFSET_SLOT = 4, 6
_ENUMS = {"Padding": "Padding", "FusedActivationFunction": "ActivationFunctionType"}
_ENUMS |= {"Mode": "MirrorPadMode", "OutType": "TensorType", "OutputType": "TensorType"}


def write(model: Model, file: BinaryIO) -> None:
    try:
        packer = _Packer(import_module("tflite"), import_module("flatbuffers").Builder(), model)
    except ImportError as error:
        raise GraphwrightError(
            f"{error.name} is not installed (pip install 'graphwright[tflite]')"
        ) from None
    head = packer.pack()
    root, end, starts = packer.schema.Model.GetRootAs(head), len(head), []
    for index, array in enumerate(packer.arrays, 1):
        start = (end + 4 + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
        table = root.Buffers(index)._tab
        if packer.is_large:
            struct.pack_into("<Q", head, table.Pos + table.Offset(_OFFSET_SLOT), start)
        else:
            place = table.Pos + table.Offset(_DATA_SLOT)
            struct.pack_into("<I", head, place, start - 4 - place)
        starts.append(start)
        end = start + array.nbytes
    file.write(head)
    for start, array in zip(starts, packer.arrays):
        file.write(bytes(start - 4 - file.tell()) + struct.pack("<I", array.nbytes % 2**32))
        for piece in pieces(array.reshape(1) if array.ndim == 0 else array):
            file.write(piece.astype(piece.dtype.newbyteorder("<"), copy=False).tobytes())
    file.write(bytes(ALIGNMENT))  # XNNPACK may read this far past the end of an array.


class _Packer:
    def __init__(self, schema: Any, builder: Any, model: Model) -> None:
        self.schema, self.builder, self.model = schema, builder, model
        self.arrays: list[Array] = []
        self.is_large = False
        self._buffers: dict[int | bytes, int] = {}
        self._codes: dict[tuple[str, int], int] = {}

    def pack(self) -> bytearray:
        subgraphs = [self._subgraph(subgraph) for subgraph in self.model.subgraphs]
        metadata = [
            self._table("Metadata", Name=name, Buffer=self._buffer(np.frombuffer(data, np.uint8)))
            for name, data in self.model.metadata.items()
        ]
        self.is_large = sum(x.nbytes + 2 * ALIGNMENT for x in self.arrays) > LARGEST_FLATBUFFER
        buffers, blank = [self._table("Buffer")], self._numbers([], np.uint8)
        for array in self.arrays:
            fields = {"Offset": 1, "Size": array.nbytes} if self.is_large else {"Data": blank}
            buffers.append(self._table("Buffer", **fields))
        root = self._table(
            "Model",
            Version=_SCHEMA_VERSION,
            OperatorCodes=self._tables([self._code(*code) for code in self._codes]),
            Subgraphs=self._tables(subgraphs),
            Description=self.model.description,
            Buffers=self._tables(buffers),
            Metadata=self._tables(metadata),
            SignatureDefs=self._tables([self._signature(self.model.subgraphs[0])]),
        )
        self.builder.Finish(root, file_identifier=b"TFL3")
        return bytearray(self.builder.Output())

    def _table(self, kind: str, /, **fields: Any) -> Any:
        given = {
            key: self.builder.CreateString(x, errors="replace") if isinstance(x, str) else x
            for key, x in fields.items()
            if x is not None
        }
        getattr(self.schema, f"{kind}Start")(self.builder)
        for key, x in given.items():
            getattr(self.schema, f"{kind}Add{key}")(self.builder, x)
        return getattr(self.schema, f"{kind}End")(self.builder)

    def _tables(self, tables: Sequence[int]) -> Any:
        self.builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            self.builder.PrependUOffsetTRelative(table)
        return self.builder.EndVector()

    def _numbers(self, items: Sequence[float], dtype: Any = np.int32) -> Any:
        return self.builder.CreateNumpyVector(np.array(items, dtype))

    def _buffer(self, array: Array | None) -> int:
        """Tied weights share a buffer, and so do equal small arrays."""
        if array is None or not array.size:
            return 0
        key = array.tobytes() if array.nbytes <= 1024 else id(array)
        if key not in self._buffers:
            self.arrays.append(array)
            self._buffers[key] = len(self.arrays)
        return self._buffers[key]

    def _code(self, name: str, number: int) -> Any:
        code = getattr(self.schema.BuiltinOperator, name)
        old = min(code, _LAST_BYTE_CODE)
        return self._table(
            "OperatorCode", BuiltinCode=code, DeprecatedBuiltinCode=old, Version=number
        )

    def _signature(self, main: Subgraph) -> Any:
        indices = _indices(main)
        inputs, outputs = (
            self._tables([self._table("TensorMap", Name=x.name, TensorIndex=indices[x]) for x in s])
            for s in (main.inputs, main.outputs)
        )
        key = "serving_default"
        return self._table("SignatureDef", Inputs=inputs, Outputs=outputs, SignatureKey=key)

    def _subgraph(self, subgraph: Subgraph) -> Any:
        indices, taken = _indices(subgraph), {x.name for x in subgraph.inputs + subgraph.outputs}
        ports = {*subgraph.inputs, *subgraph.outputs}
        tensors = []
        for tensor, index in indices.items():
            name = tensor.name
            while not name or (name in taken and tensor not in ports):
                name = f"{name or 'tensor'}_{index}"
            taken.add(name)
            tensors.append(self._tensor(tensor, name))
        return self._table(
            "SubGraph",
            Tensors=self._tables(tensors),
            Inputs=self._numbers([indices[x] for x in subgraph.inputs]),
            Outputs=self._numbers([indices[y] for y in subgraph.outputs]),
            Operators=self._tables([self._operator(x, indices) for x in subgraph.operators]),
            Name=subgraph.name,
        )

    def _tensor(self, x: Tensor, name: str) -> Any:
        quantization = x.quantization and self._table(
            "QuantizationParameters",
            Scale=self._numbers(x.quantization.scales, np.float32),
            ZeroPoint=self._numbers(x.quantization.zero_points, np.int64),
            QuantizedDimension=x.quantization.axis,
        )
        signature = [-1 if axis in x.free else size for axis, size in enumerate(x.shape)]
        kind = "RESOURCE" if x.dtype is None else x.dtype.name.upper()
        return self._table(
            "Tensor",
            Shape=self._numbers(x.shape),
            ShapeSignature=self._numbers(signature) if x.free else None,
            Type=getattr(self.schema.TensorType, kind),
            Buffer=self._buffer(x.data),
            Name=name,
            Quantization=quantization,
            HasRank=True,
        )

    def _operator(self, operator: Operator, indices: dict[Tensor, int]) -> Any:
        kind = options_table(operator)
        options = {key: self._option(key, x) for key, x in operator.options.items()}
        return self._table(
            "Operator",
            OpcodeIndex=self._codes.setdefault(
                (operator.name, version(operator)), len(self._codes)
            ),
            Inputs=self._numbers([-1 if x is None else indices[x] for x in operator.inputs]),
            Outputs=self._numbers([indices[y] for y in operator.outputs]),
            BuiltinOptionsType=kind and getattr(self.schema.BuiltinOptions, kind),
            BuiltinOptions=kind and self._table(kind, **options),
        )

    def _option(self, key: str, value: Any) -> Any:
        if isinstance(value, Subgraph):
            return self.model.subgraphs.index(value)
        return getattr(getattr(self.schema, _ENUMS[key]), value) if key in _ENUMS else value


def _indices(subgraph: Subgraph) -> dict[Tensor, int]:
    inner = (x for operator in subgraph.operators for x in operator.inputs + operator.outputs)
    tensors = dict.fromkeys(x for x in (*subgraph.inputs, *inner, *subgraph.outputs) if x)
    return {tensor: index for index, tensor in enumerate(tensors)}
