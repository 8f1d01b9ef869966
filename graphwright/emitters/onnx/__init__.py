"""The ONNX emitter.

``lowering`` chooses an opset and rewrites the graph until each node is one ONNX node, which
``adapters`` and ``schemas`` spell. ``writer`` builds the model, and ``storage`` adds its weights.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import onnx

from graphwright.emitters import Lowered, WriteOptions
from graphwright.emitters.onnx import lowering, schemas, storage
from graphwright.emitters.onnx.writer import write_model
from graphwright.ir import Graph
from graphwright.ir.types import Array
from graphwright.outputs.seals import BLANK_SEAL


@dataclass(frozen=True)
class OnnxModel(Lowered):
    """A model without its initializers, and their arrays by name."""

    model: onnx.ModelProto
    arrays: dict[str, Array]


def lower(graph: Graph, options: WriteOptions) -> OnnxModel:
    lowered = lowering.lower(graph, options.opset)
    return OnnxModel(*write_model(lowered, half=options.half), remark=f"at opset {lowered.opset}")


def write(lowered: OnnxModel, path: Path) -> None:
    """Past 2 GB, the weights go to ``<path>.data``."""
    storage.save(lowered.model, lowered.arrays, path)
    # Protocol buffers merge when joined, so this sets one field without rewriting the file.
    with path.open("ab") as file:
        file.write(onnx.ModelProto(producer_version=BLANK_SEAL.decode()).SerializeToString())


def spells(kind: str, options: WriteOptions) -> bool:
    opset = schemas.NEWEST if options.opset is None else options.opset
    lowering.check_opset(opset)
    return schemas.find_schema(kind, opset) is not None


def to_model(graph: Graph, opset: int | None = None) -> onnx.ModelProto:
    """``graph`` as a model in memory, with a copy of its weights."""
    return storage.embed(*write_model(lowering.lower(graph, opset)))
