"""The ``.npy`` and ``.npz`` formats, with arrays that stay in their files."""

from __future__ import annotations

import math
import os
import shutil
import struct
import tempfile
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from graphwright.ir.mapped import MappedFile, map_bytes
from graphwright.ir.types import Array, DType, Ints
from graphwright.runtime.batching.slices import pieces

_CHUNK = 1 << 18
"""Files are read in chunks of this many bytes, and a smaller member is not worth mapping."""

_MOST_INFLATED = 1 << 30
_MOST_INFLATION = 200
"""An archive may inflate to that many bytes, or to this many times its own size."""

_LOCAL_HEADER = struct.Struct("<26xHH")
"""What stands before a member: it ends in the lengths of the name and extra field that follow."""


def read_npy(path: Path) -> Array:
    """A mapping of the array. Damage raises ``ValueError``."""
    with path.open("rb") as file:
        return _view(file, map_bytes(path))


def read_npz(path: Path) -> dict[str, Array]:
    """The arrays by name. A large compressed one is inflated into a temporary file."""
    whole = map_bytes(path)
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        size = sum(member.file_size for member in members)
        if size > max(_MOST_INFLATED, _MOST_INFLATION * whole.size):
            raise ValueError(
                f"its {whole.size} bytes would inflate to {size}. "
                "If that is right, save it with numpy.savez, which does not compress"
            )
        arrays = {m.filename.removesuffix(".npy"): _read_member(archive, m, whole) for m in members}
    if len(arrays) < len(members):
        raise ValueError("it has two arrays of one name")
    return arrays


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, whole: Array) -> Array:
    with archive.open(member) as file:
        _header(file, member.file_size)  # Before any work that a false size would make long.
        file.seek(0)
        if member.file_size <= _CHUNK:
            content = np.frombuffer(bytearray(file.read(member.file_size)), np.uint8)
        elif member.compress_type == zipfile.ZIP_STORED:
            while file.read(_CHUNK):  # The checksum is tested at the end.
                pass
            lengths = _LOCAL_HEADER.unpack_from(whole.data, member.header_offset)
            start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
            content = whole[start : start + min(member.file_size, member.compress_size)]
        else:
            with tempfile.TemporaryFile() as spool:
                shutil.copyfileobj(file, spool, _CHUNK)
                spool.flush()
                content = np.frombuffer(MappedFile(spool, copy=False), np.uint8)
    with archive.open(member) as file:
        return _view(file, content)


def _view(file: IO[bytes], content: Array) -> Array:
    """The array in ``content``, the bytes of ``file``."""
    shape, is_fortran, dtype = _header(file, content.size)
    return np.ndarray(shape, dtype, content, file.tell(), order="F" if is_fortran else "C")


def _header(file: IO[bytes], size: int) -> tuple[Ints, bool, DType]:
    # Version 3 differs from 2 only in how the names of a record's fields are encoded.
    is_short = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0
    shape, is_fortran, dtype = read(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded")
    wanted, present = math.prod(shape) * max(dtype.itemsize, 1), size - file.tell()
    if min(shape, default=0) < 0 or wanted > present:
        raise ValueError(
            f"an array of {dtype.name}{list(shape)} needs {wanted} bytes, but has {present}"
        )
    return shape, is_fortran, dtype


def write_npy(file: IO[bytes], array: Array, dtype: DType) -> None:
    """Write ``array`` as ``dtype``, a piece at a time."""
    header = {"descr": dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for piece in pieces(array.reshape(-1)):
        file.write(piece.astype(dtype, copy=False).tobytes())


def spooled(folder: Path, shape: Ints, dtype: DType) -> Array:
    """A new array that lies in a nameless file in ``folder``. Strings stay in memory."""
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject or not size:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile(dir=folder) as file:
        # A full disk is then an error here, and no signal later.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        return np.memmap(file, dtype, "w+", shape=shape)
