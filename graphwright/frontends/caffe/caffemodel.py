"""The weights in a ``.caffemodel``, by the names of their layers."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from graphwright.errors import ModelError
from graphwright.files import check_file, guess_kind
from graphwright.frontends.common.protobuf import declare
from graphwright.ir.ops.rules import MAX_RANK
from graphwright.ir.types import Array

MAX_BYTES = (1 << 31) - 1
"""Protobuf's own limit."""

# Packed numbers are declared as the bytes that they are on the wire, which NumPy takes at once.
_MESSAGES = {
    "BlobShape": "dim=1:*int64",
    "Blob": """num=1:int32 channels=2:int32 height=3:int32 width=4:int32 data=5:*bytes
        shape=7:BlobShape double_data=8:*bytes""",
    "Layer": "name=1:string blobs=7:*Blob",
    "V0Layer": "name=1:string blobs=50:*Blob",
    "V1Layer": "layer=1:V0Layer name=4:string blobs=6:*Blob",
    "Net": "layers=2:*V1Layer layer=100:*Layer",
}
Net = declare("graphwright.caffe", _MESSAGES)["Net"]


def read(path: Path) -> dict[str, list[Any]]:
    """The blobs of each layer that has any, in the order in which Caffe would load them."""
    check_file(path)
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ModelError(f"{path} has {size:,} bytes, and protobuf's limit is {MAX_BYTES:,}")
    try:
        net = Net.FromString(path.read_bytes())
    except (DecodeError, UnicodeDecodeError):
        raise ModelError(
            f"{path} is not a caffemodel, or is damaged or cut short{guess_kind(path)}"
        ) from None
    layers = [*(old.layer if old.HasField("layer") else old for old in net.layers), *net.layer]
    if not layers:
        raise ModelError(f"{path} is not a caffemodel: it has no layers{guess_kind(path)}")
    return {layer.name: list(layer.blobs) for layer in layers if layer.blobs}


def array_of(blob: Any) -> Array:
    """A blob as float32. One from before Caffe had shapes has four axes."""
    old = (blob.num, blob.channels, blob.height, blob.width)
    shape = old if any(old) else tuple(blob.shape.dim)
    dtype = np.dtype("<f8" if blob.double_data else "<f4")
    content = b"".join(blob.double_data or blob.data)
    if len(shape) > MAX_RANK or min(shape, default=1) < 1:
        raise ModelError(f"a stored blob has the impossible shape {list(shape[:8])}")
    if len(content) != math.prod(shape) * dtype.itemsize:
        count = len(content) // dtype.itemsize
        raise ModelError(f"a stored blob of shape {list(shape)} holds {count:,} numbers")
    with np.errstate(over="ignore"):
        return np.frombuffer(content, dtype).astype(np.float32, copy=False).reshape(shape)
