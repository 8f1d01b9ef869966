"""Reading torch's pickles as data. Nothing that a pickle names is imported or called."""

from __future__ import annotations

import io
import pickle
from typing import IO, Any

import numpy as np

from graphwright.errors import ModelError
from graphwright.files import Archive
from graphwright.ir.types import Array, DType, Ints, dtype_named

Storage = tuple[bytes | bytearray, DType]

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


class _OrderedDict(dict[Any, Any]):
    """Takes the ``_metadata`` that torch hangs on a state dict."""


class TensorUnpickler(pickle.Unpickler):
    """Builds containers, numbers and arrays. A subclass says what any other name stands for."""

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what it is given, so each function is a new one.
        match module, name:
            case "collections", "OrderedDict":
                return lambda items=(): _OrderedDict(items)
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *arguments: _tensor(*arguments)
            case "torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda data, *_: data
            case "torch", _ if name in _STORAGES:
                return _STORAGES[name]
        return self.find_other(module, name)

    def find_other(self, module: str, name: str) -> Any:
        raise ModelError(f"it needs {module}.{name}, and unpickling that could run code")

    def persistent_load(self, pid: Any) -> Storage:
        _, dtype, key, _, count, *_ = pid
        if dtype not in _STORAGES.values():
            name = getattr(dtype, "__qualname__", "a storage")
            raise ModelError(f"{name} has no dtype that graphwright reads")
        return self.storage(key, count * dtype_named(dtype).itemsize), dtype_named(dtype)

    def storage(self, key: str, size: int) -> bytes | bytearray:
        """The bytes of a storage, of which the pickle says that there are ``size``."""
        raise NotImplementedError


class ArchiveUnpickler(TensorUnpickler):
    """Reads ``NAME.pkl`` of a zip archive, whose storages lie in the folder ``NAME``."""

    def __init__(self, archive: Archive, name: str = "data") -> None:
        names = [each for each in archive.namelist() if each.partition("/")[2] == f"{name}.pkl"]
        if not names:
            raise ModelError("it is an archive, but torch did not write it")
        super().__init__(io.BytesIO(archive.read(names[0])))
        self._archive, self._folder = archive, names[0].removesuffix(".pkl")
        self._storages: dict[str, bytes] = {}
        order = f"{names[0].partition('/')[0]}/byteorder"
        if order in archive.namelist() and archive.read(order) != b"little":
            raise ModelError("its numbers are big-endian")

    def storage(self, key: str, size: int) -> bytes:
        if key not in self._storages:
            self._storages[key] = self._archive.read(f"{self._folder}/{key}")
        return self._storages[key]


class StreamUnpickler(TensorUnpickler):
    """Reads what ``torch.save`` wrote before it wrote zip archives.

    That is five pickles: a magic number, a version, facts about the machine, the object and the
    keys of its storages. Each storage follows, after its length in 8 bytes.
    """

    def __init__(self, file: IO[bytes], size: int) -> None:
        *_, machine = (TensorUnpickler(file).load() for _ in range(3))
        if not machine["little_endian"]:
            raise ModelError("its numbers are big-endian")
        super().__init__(file, encoding="latin1")
        self._file, self._room = file, size
        self._storages: dict[str, bytearray] = {}

    def load(self) -> Any:
        saved = super().load()
        keys = TensorUnpickler(self._file).load()
        if sorted(keys) != sorted(self._storages):
            raise ModelError("its list of storages is damaged")
        for key in keys:
            storage = self._storages[key]
            self._file.read(8)
            if self._file.readinto(storage) != len(storage):  # type: ignore[attr-defined]
                raise ModelError("it is truncated")
        return saved

    def persistent_load(self, pid: Any) -> Any:
        if pid[0] == "module":  # The class of a whole pickled module, beside its source.
            return pid[1]
        if pid[5] is not None:
            raise ModelError("it holds a view of a storage, which torch no longer writes")
        return super().persistent_load(pid)

    def storage(self, key: str, size: int) -> bytearray:
        if key not in self._storages:
            self._room -= size
            if self._room < 0:
                raise ModelError("it is truncated")
            self._storages[key] = bytearray(size)
        return self._storages[key]


def _tensor(storage: Storage, offset: int, shape: Ints, strides: Ints, *rest: Any) -> Array:
    data, dtype = storage
    if dtype_named(dtype).name not in _STORAGES.values() or min([offset, *shape, *strides]) < 0:
        raise ModelError("a tensor is damaged")
    if len(rest) > 2 and any(rest[2].values()):
        raise ModelError("a tensor is saved as a negated or conjugated view")
    if 0 in shape:
        return np.empty(shape, dtype)
    size = dtype.itemsize
    if (offset + 1 + sum((n - 1) * step for n, step in zip(shape, strides))) * size > len(data):
        raise ModelError("a tensor reaches past its storage")
    return np.ndarray(shape, dtype, data, offset * size, [step * size for step in strides])
