"""The ONNX emitter.

``lowering`` chooses an opset and rewrites the graph until each node is one ONNX node, which
``adapters`` and ``schemas`` spell. ``writer`` builds the model, and ``storage`` adds its weights.
"""

from __future__ import annotations

from pathlib import Path

import onnx

from graphwright.emitters.onnx import storage
from graphwright.emitters.onnx.lowering import lower
from graphwright.emitters.onnx.writer import write_model
from graphwright.ir import Graph

__all__ = ["emit", "to_model"]


def emit(graph: Graph, path: Path, *, opset: int | None = None, half: bool = False) -> None:
    """Write ``graph`` to ``path``. Past 2 GB, the weights go to ``<path>.data``."""
    storage.save(*write_model(lower(graph, opset), half=half), path)


def to_model(graph: Graph, opset: int | None = None) -> onnx.ModelProto:
    """``graph`` as a model in memory, with a copy of its weights."""
    return storage.embed(*write_model(lower(graph, opset)))
