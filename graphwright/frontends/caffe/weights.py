"""Joining stored blobs to layers: by the layer's name, or by the name of a shared parameter."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from graphwright.errors import ModelError
from graphwright.frontends.caffe import caffemodel
from graphwright.frontends.caffe.network import Layer, Network
from graphwright.ir import Dim, Value
from graphwright.ir.types import Array, Ints
from graphwright.text import count_of

_Place = tuple[str, int]
"""A stored layer's name, and which of its blobs."""


class Weights:
    def __init__(self, network: Network, path: Path | None, hint: str) -> None:
        """Without a ``path``, the first layer that needs weights fails with the ``hint``."""
        self._path, self._hint = path, hint
        self._stored = {} if path is None else caffemodel.read(path)
        self._first = {layer.name: layer for layer in reversed(network.layers)}
        self.values: dict[tuple[_Place, Ints], Value] = {}
        # Caffe loads each copy of a shared blob into the same memory, so the last one counts.
        self._shared = {
            shared: (name, index)
            for name, blobs in self._stored.items()
            if name in self._first
            for index, shared in enumerate(self._first[name].shared[: len(blobs)])
            if shared
        }

    def owner(self, layer: Layer, index: int) -> _Place:
        """Where a blob of this layer is stored."""
        if index < len(layer.shared) and layer.shared[index] in self._shared:
            return self._shared[layer.shared[index]]
        if self._first[layer.name] is not layer:
            raise ModelError("an earlier layer has the same name, so it gets no weights")
        return layer.name, index

    def borrows(self, layer: Layer, count: int) -> bool:
        """Whether any of its blobs is not what is stored under its own name."""
        own, places = self._stored.get(layer.name, []), range(count)
        owners = (self.owner(layer, index) for index in places)
        return len(own) < count or any(
            name != layer.name and self._stored[name][index] != blob
            for (name, index), blob in zip(owners, own)
        )

    def array(self, layer: Layer, index: int, shape: Sequence[Dim]) -> Array:
        """Leading axes of size 1 do not count, as old files have four. A free size fits any."""
        if self._path is None:
            raise ModelError(f"it needs weights, but {self._hint}")
        name, place = self.owner(layer, index)
        blobs = self._stored.get(name, [])
        if place >= len(blobs):
            held = f"only {count_of(len(blobs), 'blob')}" if blobs else "no weights"
            raise ModelError(f"{self._path.name} has {held} for it")
        array = caffemodel.array_of(blobs[place])
        found = (1,) * len(shape) + array.shape
        extra, sizes = found[: array.ndim], found[array.ndim :]
        if set(extra) - {1} or any(isinstance(n, int) and n != m for n, m in zip(shape, sizes)):
            raise ModelError(
                f"its blob {index} in {self._path.name} has the shape {list(array.shape)}, "
                f"but the layer needs {list(shape)}"
            )
        return array.reshape(sizes)

    def check_count(self, layer: Layer, count: int) -> None:
        stored = len(self._stored.get(layer.name, []))
        if self._path and stored > count and self._first[layer.name] is layer:
            raise ModelError(
                f"{self._path.name} has {count_of(stored, 'blob')} for it, but it takes {count}"
            )
