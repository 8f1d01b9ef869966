"""Reading weights by name from safetensors or from ``torch.save``, without running any code."""

from __future__ import annotations

import io
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError, ModelError
from graphwright.files import Archive, check_file, first_bytes
from graphwright.frontends.common.safetensors import read_safetensors
from graphwright.ir.types import Array, DType, Ints
from graphwright.runtime.extras import require
from graphwright.runtime.frameworks.torch import to_numpy

_STORAGES = {
    "BFloat16Storage": "bfloat16",
    "BoolStorage": "bool",
    "ByteStorage": "uint8",
    "CharStorage": "int8",
    "ComplexDoubleStorage": "complex128",
    "ComplexFloatStorage": "complex64",
    "DoubleStorage": "float64",
    "FloatStorage": "float32",
    "HalfStorage": "float16",
    "IntStorage": "int32",
    "LongStorage": "int64",
    "ShortStorage": "int16",
}
_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model")
_ZIP = b"PK\x03\x04"
_OLD_FORMAT = b"\x80\x02\x8a\x0a"
"""How ``torch.save`` began its files before it wrote zip archives."""


def read_weights(path: Path) -> dict[str, Array]:
    """The arrays of a safetensors file, a state dict, or a checkpoint that holds one."""
    check_file(path)
    start = first_bytes(path)[: len(_OLD_FORMAT)]
    if start not in (_ZIP, _OLD_FORMAT):
        return read_safetensors(path)
    try:
        if start == _ZIP:
            with Archive(path) as archive:
                saved = _Unpickler(archive).load()
        else:
            saved = _arrays(require("torch").load(path, map_location="cpu", weights_only=True))
    except MemoryError:
        raise
    except GraphwrightError as error:
        raise ModelError(f"cannot read {path}: {error}") from None
    except zipfile.BadZipFile as error:
        raise ModelError(f"{path} is truncated or damaged: {error}") from None
    except Exception as error:  # A damaged pickle can raise anything.
        raise ModelError(f"{path} is not a plain state dict: {error}") from None
    return _state_dict(saved, path)


def _arrays(saved: Any) -> Any:
    if isinstance(saved, Mapping):
        return {key: _arrays(item) for key, item in saved.items()}
    return to_numpy(saved) if require("torch").is_tensor(saved) else saved


def _state_dict(saved: Any, path: Path) -> dict[str, Array]:
    if not isinstance(saved, dict):
        raise ModelError(f"{path} holds no state dict. Save model.state_dict()")
    inner = [key for key in _CHECKPOINT_KEYS if isinstance(saved.get(key), dict)]
    state = saved[inner[0]] if len(inner) == 1 else saved
    if others := [key for key, item in state.items() if not isinstance(item, np.ndarray)]:
        raise ModelError(
            f"{path} holds more than tensors: {', '.join(map(repr, others))}. "
            "Save model.state_dict() alone"
        )
    return {str(key): array for key, array in state.items()}


class _OrderedDict(dict[Any, Any]):
    """Takes the ``_metadata`` that torch hangs on a state dict."""


class _Unpickler(pickle.Unpickler):
    """Builds containers, numbers and arrays. It imports nothing, and calls only what is here."""

    def __init__(self, archive: Archive) -> None:
        names = [name for name in archive.namelist() if name.partition("/")[2] == "data.pkl"]
        if not names:
            raise ModelError("it is an archive, but torch.save did not write it")
        super().__init__(io.BytesIO(archive.read(names[0])))
        self._archive, self._root = archive, names[0].removesuffix("data.pkl")
        self._storages: dict[str, bytes] = {}
        order = f"{self._root}byteorder"
        if order in archive.namelist() and archive.read(order) != b"little":
            raise ModelError("its numbers are big-endian")

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what it is given, so each function is a new one.
        match module, name:
            case "collections", "OrderedDict":
                return lambda items=(): _OrderedDict(items)
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: _tensor(*arguments)
            case "torch._utils", "_rebuild_parameter":
                return lambda data, *_: data
            case "torch", _ if name in _STORAGES:
                return _STORAGES[name]
        raise ModelError(
            f"it needs {module}.{name}, and unpickling that could run code. "
            "Save model.state_dict() alone, or use safetensors"
        )

    def persistent_load(self, pid: Any) -> tuple[bytes, DType]:
        _, dtype, key, *_ = pid
        if dtype not in _STORAGES.values():
            raise ModelError("a storage has no known dtype")
        if key not in self._storages:
            self._storages[key] = self._archive.read(f"{self._root}data/{key}")
        return self._storages[key], np.dtype(dtype)


def _tensor(
    storage: tuple[bytes, DType], offset: int, shape: Ints, strides: Ints, *rest: Any
) -> Array:
    data, dtype = storage
    if np.dtype(dtype).name not in _STORAGES.values() or min([offset, *shape, *strides]) < 0:
        raise ModelError("a tensor is damaged")
    if len(rest) > 2 and any(rest[2].values()):
        raise ModelError("a tensor is saved as a negated or conjugated view")
    if 0 in shape:
        return np.empty(shape, dtype)
    size = dtype.itemsize
    if (offset + 1 + sum((n - 1) * step for n, step in zip(shape, strides))) * size > len(data):
        raise ModelError("a tensor reaches past its storage")
    return np.ndarray(shape, dtype, data, offset * size, [step * size for step in strides])
