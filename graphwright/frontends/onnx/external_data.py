"""Preparing the external data of a model that was read, and perhaps edited, for ONNX Runtime."""

from __future__ import annotations

from copy import deepcopy

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper

from graphwright.frontends.onnx.surgery import tensors
from graphwright.frontends.onnx.tensors import Storage
from graphwright.frontends.onnx.wire import LARGE
from graphwright.ir.mapped import file_of
from graphwright.runtime.frameworks.onnxruntime import FileRange


def relocate(model: ModelProto, storage: Storage) -> tuple[ModelProto, dict[str, FileRange]]:
    """The model with new locations for its external data, and the bytes that each stands for.

    The large initializers of the main graph stay in their files, so the model may be past 2 GB.
    All other data is embedded.
    """
    if not any(tensor.external_data for tensor in tensors(model)):
        return model, {}
    model, ranges = deepcopy(model), dict[str, FileRange]()
    for tensor in model.graph.initializer:
        raw = storage.raw_bytes(tensor) if tensor.external_data else None
        data = np.frombuffer(raw or b"", np.uint8)
        if len(data) >= LARGE and (file := file_of(data)) is not None:
            location = f"weight{len(ranges)}"
            offset = data.ctypes.data - np.frombuffer(file, np.uint8).ctypes.data
            ranges[location] = file.real_path, offset, len(data)
            del tensor.external_data[:]
            tensor.external_data.add(key="location", value=location)
            tensor.data_location = TensorProto.EXTERNAL
        elif tensor.external_data:
            _embed(tensor, storage)
    for tensor in list(tensors(model))[len(model.graph.initializer) :]:
        if tensor.external_data:
            _embed(tensor, storage)
    return model, ranges


def _embed(tensor: TensorProto, storage: Storage) -> None:
    tensor.CopyFrom(numpy_helper.from_array(storage.array(tensor), tensor.name))
