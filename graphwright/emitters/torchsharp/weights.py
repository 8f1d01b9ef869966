"""The file format of TorchSharp's ``Module.save`` and ``Module.load``.

It is a count, and then for each tensor its name, dtype, rank, sizes and little-endian data.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from graphwright.emitters.weights import varint
from graphwright.ir.mapped import dense_bytes
from graphwright.ir.types import Array, dtype_named

DTYPES = {
    "uint8": (0, "Byte"),
    "int8": (1, "Int8"),
    "int16": (2, "Int16"),
    "int32": (3, "Int32"),
    "int64": (4, "Int64"),
    "float16": (5, "Float16"),
    "float32": (6, "Float32"),
    "float64": (7, "Float64"),
    "bool": (11, "Bool"),
}
"""The number and the name of each dtype in TorchSharp's ``ScalarType``."""


def _read_varint(file: BinaryIO) -> int:
    (byte,) = file.read(1)
    return byte if byte < 0x80 else byte & 0x7F | _read_varint(file) << 7


def write_tensors(arrays: Mapping[str, Array], path: Path) -> None:
    """Write ``arrays`` under their names, one at a time."""
    with path.open("wb") as file:
        file.write(varint(len(arrays)))
        for name, array in arrays.items():
            key, header = name.encode(), (DTYPES[array.dtype.name][0], array.ndim, *array.shape)
            file.write(varint(len(key)) + key + b"".join(map(varint, header)))
            file.writelines(dense_bytes(array))


def read_tensors(path: Path) -> dict[str, Array]:
    """The arrays in a file that TorchSharp wrote, in its order."""
    dtypes = {code: dtype_named(name) for name, (code, _) in DTYPES.items()}
    arrays = {}
    with path.open("rb") as file:
        for _ in range(_read_varint(file)):
            name = file.read(_read_varint(file)).decode()
            dtype = dtypes[_read_varint(file)]
            shape = [_read_varint(file) for _ in range(_read_varint(file))]
            data = file.read(math.prod(shape) * dtype.itemsize)
            arrays[name] = np.frombuffer(data, dtype).reshape(shape)
    return arrays
