"""Handing a model that was read, and perhaps edited, to another runtime without its files."""

from __future__ import annotations

from copy import deepcopy

from onnx import ModelProto, TensorProto, numpy_helper

from graphwright.frontends.onnx.surgery import tensors
from graphwright.frontends.onnx.tensors import Storage
from graphwright.frontends.onnx.wire import LARGE


def lend(model: ModelProto, storage: Storage) -> tuple[ModelProto, dict[str, memoryview]]:
    """A model that needs no file, and the bytes of each location that it names instead.

    The large initializers of the main graph stay mapped, so the model may be past 2 GB.
    """
    if not any(tensor.external_data for tensor in tensors(model)):
        return model, {}
    model, lent = deepcopy(model), dict[str, memoryview]()
    for tensor in model.graph.initializer:
        data = storage.raw_bytes(tensor) if tensor.external_data else None
        if data is not None and len(data) >= LARGE:
            location = f"weight{len(lent)}"
            lent[location] = memoryview(data)
            del tensor.external_data[:]
            tensor.external_data.add(key="location", value=location)
            tensor.data_location = TensorProto.EXTERNAL
        elif tensor.external_data:
            _embed(tensor, storage)
    for tensor in list(tensors(model))[len(model.graph.initializer) :]:
        if tensor.external_data:
            _embed(tensor, storage)
    return model, lent


def _embed(tensor: TensorProto, storage: Storage) -> None:
    tensor.CopyFrom(numpy_helper.from_array(storage.array(tensor), tensor.name))
