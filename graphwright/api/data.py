"""Reading and writing named arrays. Nothing is ever unpickled."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from graphwright.api.seals import BLANK_SEAL
from graphwright.api.staging import Destination, staged
from graphwright.errors import InputError, OutputError
from graphwright.ir.types import STRING, Array, is_float, is_numpy_dtype

_DAMAGE = (ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


@dataclass
class Data:
    """Arrays by name, and the files that they came from."""

    arrays: dict[str, Array] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)


def read_data(specs: Sequence[str]) -> Data:
    """Read each ``FILE.npz`` and ``NAME=FILE.npy``. A ``.npy`` file is mapped, not copied."""
    data = Data()
    for spec in specs:
        name, path = _split(spec)
        for key, array in _read(name, path).items():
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
        if (path := Path(text).expanduser()).is_file():
            return name, path
    raise InputError(f"there is no data file {readings[-1][1]}")


def _read(name: str | None, path: Path) -> dict[str, Array]:
    with path.open("rb") as file:
        start = file.read(len(np.lib.format.MAGIC_PREFIX))
    is_single = start == np.lib.format.MAGIC_PREFIX
    if not is_single and not start.startswith(b"PK"):
        raise InputError(f"{path} is not a .npz or .npy file. Write it with numpy.savez")
    if is_single and name is None:
        raise InputError(f"{path} holds one array with no name. Give it as --data NAME={path}")
    if not is_single and name is not None:
        raise InputError(f"{path} names its own arrays. Give it as --data {path}")
    try:
        if name is not None:
            return {name: np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))}
        with zipfile.ZipFile(path) as archive:
            return {
                member.removesuffix(".npy"): np.lib.format.read_array(
                    archive.open(member), allow_pickle=False
                )
                for member in archive.namelist()
            }
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, or holds more than plain arrays: {error}") from None


def write_arrays(outputs: Mapping[str, Any], destination: Destination) -> None:
    """Write a ``.npz`` file in the given order, under any names: ``np.savez`` reserves some.

    The items of a sequence are stored as NAME/0, NAME/1 and so on; an empty optional is left out.
    """
    arrays = [pair for name, value in outputs.items() for pair in flatten(name, value)]
    names = [name for name, _ in arrays]
    if len(set(names)) < len(names) or any("\0" in name for name in names):
        raise OutputError(f"a .npz file cannot hold outputs named {names}")
    with staged(destination) as stage:
        with zipfile.ZipFile(stage.path, "w") as archive:
            archive.comment = BLANK_SEAL
            for name, array in arrays:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, _storable(array), allow_pickle=False)
        stage.finish()
        stage.commit()


def flatten(name: str, value: Any) -> list[tuple[str, Array]]:
    """The arrays in a tensor, sequence or optional, each with a name."""
    if isinstance(value, list | tuple):
        return [pair for i, item in enumerate(value) for pair in flatten(f"{name}/{i}", item)]
    return [] if value is None else [(name, np.asarray(value))]


def _storable(array: Array) -> Array:
    """The same values in a dtype that the ``.npy`` format can name."""
    if array.dtype == STRING:
        return array.astype(str)
    if is_numpy_dtype(array.dtype):
        return array
    return array.astype(np.float32 if is_float(array.dtype) else np.int8)
