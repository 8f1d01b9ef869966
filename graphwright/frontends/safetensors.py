"""Reading safetensors files by mapping them, which the library's NumPy reader does not do."""

from __future__ import annotations

import json
import mmap
from pathlib import Path

import numpy as np

from graphwright.emitters.weights import DTYPE_CODES
from graphwright.errors import ModelError
from graphwright.ir.types import Array

_DTYPES = {code: np.dtype(name) for name, code in DTYPE_CODES.items()}


def read_safetensors(path: Path) -> dict[str, Array]:
    """The arrays of a file. Writing to one leaves the file as it is."""
    try:
        with path.open("rb") as file:
            memory = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
        start = 8 + int.from_bytes(memory[:8].tobytes(), "little")
        if start > len(memory):
            raise ValueError("its header is cut short")
        arrays = {}
        for name, entry in json.loads(memory[8:start].tobytes()).items():
            if name != "__metadata__":
                if entry["dtype"] not in _DTYPES:
                    raise ModelError(f"{path}: {name} has the unsupported dtype {entry['dtype']}")
                first, last = entry["data_offsets"]
                items = memory[start:][first:last].view(_DTYPES[entry["dtype"]])
                arrays[name] = np.require(items.reshape(entry["shape"]), requirements="A")
        return arrays
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"{path} is not a whole safetensors file: {error}") from None
