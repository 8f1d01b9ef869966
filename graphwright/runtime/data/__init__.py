"""Reading and writing named arrays. Nothing is ever unpickled."""

from __future__ import annotations

import lzma
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np

from graphwright.errors import InputError
from graphwright.files import check_file, first_bytes
from graphwright.ir.types import STRING, Array, DType, is_float, is_numpy_dtype
from graphwright.outputs.seals import BLANK_SEAL
from graphwright.outputs.staging import Stage
from graphwright.runtime.data.keys import npz_keys
from graphwright.runtime.data.npy import read_npy, read_npz, write_npy
from graphwright.runtime.inputs import UNNAMED

_DAMAGE = (
    *(ValueError, EOFError, RuntimeError, OverflowError, TypeError, SyntaxError, TokenError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)


class Data(NamedTuple):
    """Arrays by name, and the files that they came from."""

    arrays: dict[str, Array]
    files: list[Path]


def read_data(specs: Sequence[str]) -> Data:
    """Read each ``FILE.npz``, ``FILE.npy`` and ``NAME=FILE.npy``. Large arrays are mapped."""
    data = Data({}, [])
    for spec in specs:
        name, path = _split(spec)
        for key, array in _read(name, path).items():
            if key == UNNAMED and key in data.arrays:
                raise InputError(f"--data gives two arrays with no name. Write NAME={path}")
            if key in data.arrays:
                raise InputError(f"--data gives the input {key!r} twice")
            data.arrays[key] = array
        data.files.append(path)
    return data


def _split(spec: str) -> tuple[str | None, Path]:
    """Both names and paths may hold "=", so take the first reading whose file exists."""
    readings: list[tuple[str | None, str]] = [(None, spec)]
    readings += [(spec[:i], spec[i + 1 :]) for i, char in enumerate(spec) if char == "="]
    for name, text in readings:
        if (path := Path(text).expanduser()).exists():
            return name, path
    raise InputError(f"there is no data file {readings[-1][1]}")


def _read(name: str | None, path: Path) -> dict[str, Array]:
    check_file(path)
    start = first_bytes(path)
    is_single = start.startswith(np.lib.format.MAGIC_PREFIX)
    if not is_single and not start.startswith(b"PK"):
        raise InputError(f"{path} is not a .npz or .npy file. Write it with numpy.savez")
    if not is_single and name is not None:
        raise InputError(f"{path} names its own arrays. Give it as --data {path}")
    try:
        return {UNNAMED if name is None else name: read_npy(path)} if is_single else read_npz(path)
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, or holds more than plain arrays: {error}") from None


def write_archive(outputs: Mapping[str, Any], stage: Stage) -> list[str]:
    """Stage a ``.npz`` file in the given order, under any names: ``np.savez`` reserves some.

    The items of a sequence are stored as NAME/0, NAME/1 and so on; an empty optional is left out.
    Returns a note for each name that had to change.
    """
    arrays = [pair for name, value in outputs.items() for pair in flatten(name, value)]
    names = [name for name, _ in arrays]
    keys = npz_keys(names)
    with zipfile.ZipFile(stage.path, "w") as archive:
        archive.comment = BLANK_SEAL
        for key, (_, array) in zip(keys, arrays):
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                write_npy(member, array, _storable(array))
    stage.finish()
    return [f"the output {n!r} is stored as {key!r}" for n, key in zip(names, keys) if key != n]


def flatten(name: str, value: Any) -> list[tuple[str, Array]]:
    """The arrays in a tensor, sequence or optional, each with a name."""
    if isinstance(value, list | tuple):
        return [pair for i, item in enumerate(value) for pair in flatten(f"{name}/{i}", item)]
    return [] if value is None else [(name, np.asarray(value))]


def _storable(array: Array) -> DType:
    """A dtype for the same values that the ``.npy`` format can name."""
    if array.dtype == STRING:
        return array.astype(str).dtype
    if is_numpy_dtype(array.dtype):
        return array.dtype
    return np.dtype(np.float32 if is_float(array.dtype) else np.int8)
