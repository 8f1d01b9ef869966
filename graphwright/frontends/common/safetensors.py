"""Reading safetensors files by mapping them, which the library's NumPy reader does not do."""

from __future__ import annotations

import json
import mmap
from pathlib import Path

import numpy as np

from graphwright.emitters.weights import DTYPE_CODES
from graphwright.errors import ModelError
from graphwright.files import check_file, guess_kind
from graphwright.ir import mapped
from graphwright.ir.snapshots import snapshot
from graphwright.ir.types import Array, dtype_named

_DTYPES = {code: name for name, code in DTYPE_CODES.items()}


def read_safetensors(path: Path, *, large_read_only: bool = False) -> dict[str, Array]:
    """The arrays of a file. Writing to one leaves the file as it is.

    Only read-only pages can be dropped from memory, so a caller may prefer them in a large file.
    """
    check_file(path)
    try:
        if large_read_only and path.stat().st_size >= mapped.LARGE_BYTES:
            memory = mapped.map_bytes(path)
        else:
            with path.open("rb") as file, snapshot(file) as copy:
                mapping = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_COPY)
            memory = np.frombuffer(mapping, np.uint8)
        start = 8 + int.from_bytes(memory[:8].tobytes(), "little")
        if start > len(memory):
            raise ValueError("its header is cut short")
        arrays = {}
        for name, entry in json.loads(memory[8:start].tobytes()).items():
            if name != "__metadata__":
                if entry["dtype"] not in _DTYPES:
                    raise ModelError(f"{path}: {name} has the unsupported dtype {entry['dtype']}")
                first, last = entry["data_offsets"]
                if not 0 <= first <= last <= len(memory) - start:
                    raise ValueError(f"{name!r} lies past the end of the file")
                if min(entry["shape"], default=0) < 0:
                    raise ValueError(f"{name!r} has the shape {entry['shape']}")
                items = memory[start:][first:last].view(dtype_named(_DTYPES[entry["dtype"]]))
                arrays[name] = np.require(items.reshape(entry["shape"]), requirements="A")
        return arrays
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = guess_kind(path, "safetensors") or f": {error}"
        raise ModelError(f"{path} is not a whole safetensors file{reason}") from None
