"""The structs and functions of ``templates/c/model.h``, for ctypes."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Mapping, Sequence
from ctypes import POINTER, addressof, c_char, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.emitters.c.scalars import MAX_RANK
from graphwright.ir.types import Array, DType
from graphwright.runtime.store.libraries import load_library

POLL = -1
"""GW_POLL"""

_Memory = c_char * (sys.maxsize // 2)
"""As many bytes from an address on as any array may have."""
_HEADS = [struct.Struct(f"Pq{rank}q") for rank in range(MAX_RANK + 1)]
"""A gw_array as far as its last size, by rank. One call fills it, several times sooner."""


class CArray(ctypes.Structure):
    """gw_array"""

    _fields_ = (("data", c_void_p), ("rank", c_int64), ("shape", c_int64 * MAX_RANK))

    def describe(self, array: Array) -> Array:
        """Point at ``array`` or at a dense copy of it, and return the one to keep alive."""
        flags = array.flags
        if not (flags.c_contiguous and flags.aligned):
            array = np.array(array, order="C")
        try:
            address = addressof(c_char.from_buffer(array))  # type: ignore[arg-type]
        except (TypeError, ValueError):  # It is read-only or empty, or has a narrow dtype.
            address = array.ctypes.data
        rank = array.ndim
        _HEADS[rank].pack_into(self, 0, address, rank, *array.shape)
        return array

    def view(self, dtype: DType) -> Array:
        """The items where they lie, which the array does not keep alive."""
        address, _, *shape = _HEADS[self.rank].unpack_from(self)
        memory: Any = _Memory.from_address(address) if address else None
        return np.ndarray(shape, dtype, memory)


class Request(ctypes.Structure):
    """gw_request"""

    _fields_ = (
        ("node", c_int),
        ("done", c_int),
        ("operands", POINTER(CArray)),
        ("results", POINTER(CArray)),
    )


Callback = ctypes.CFUNCTYPE(None, POINTER(Request))
"""gw_host"""

_SIGNATURES: dict[str, tuple[Any, Sequence[Any]]] = {
    "gw_model_new": (c_void_p, [c_int]),
    "gw_model_set_weight": (None, [c_void_p, c_int, c_void_p]),
    "gw_model_prepare": (c_int, [c_void_p, c_int]),
    "gw_model_free": (None, [c_void_p]),
    "gw_context_new": (c_void_p, [c_void_p]),
    "gw_context_run": (c_int, [c_void_p, c_void_p, c_void_p]),
    "gw_context_error": (c_char_p, [c_void_p]),
    "gw_context_set_host": (None, [c_void_p, Callback]),
    "gw_context_free": (None, [c_void_p]),
}


def bind(path: Path) -> ctypes.CDLL:
    """The library at ``path``. Its functions release the GIL while they run."""
    library = load_library(path)
    declare(library, _SIGNATURES)
    return library


def declare(library: ctypes.CDLL, signatures: Mapping[str, tuple[Any, Sequence[Any]]]) -> None:
    """Give functions of ``library`` the types of their result and arguments."""
    for name, (result, arguments) in signatures.items():
        function = getattr(library, name)
        if function.argtypes is None:  # Another model may be using the same library.
            function.restype, function.argtypes = result, arguments
