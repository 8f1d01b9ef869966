"""Writing safetensors files one piece at a time.

The safetensors library wants every array contiguous before it starts, and a transposed weight is
not: that would be a second copy of most of a model.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

from graphwright.ir.mapped import dense_bytes
from graphwright.ir.types import Array

DTYPE_CODES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}
"""The format's name for each dtype that can be written."""

_ALIGNMENT = 64


def write_safetensors(arrays: Mapping[str, Array], path: Path) -> None:
    """Write ``arrays`` under their names. The widest dtypes go first, which keeps all aligned."""
    ordered = sorted(arrays.items(), key=lambda item: -item[1].itemsize)
    entries, offset = {}, 0
    for name, array in ordered:
        entries[name] = {
            "dtype": DTYPE_CODES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": (offset, offset + array.nbytes),
        }
        offset += array.nbytes
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-(8 + len(header)) % _ALIGNMENT)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for _, array in ordered:
            file.writelines(dense_bytes(array))


def varint(number: int) -> bytes:
    """``number`` at seven bits to a byte, as protocol buffers and TorchSharp store it."""
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + varint(rest) if rest else bytes([low])
