"""The PyTorch target: ``model.py`` and ``model.safetensors``."""

from __future__ import annotations

from graphwright.emitters import WriteOptions
from graphwright.emitters.half import stored
from graphwright.emitters.python_folder import PythonFolder, write
from graphwright.emitters.pytorch.lowering import has_spelling
from graphwright.emitters.pytorch.program import build_program
from graphwright.emitters.pytorch.source import model_source
from graphwright.ir import Graph
from graphwright.ir.types import FLOAT16, FLOAT32

__all__ = ["lower", "spells", "write"]


def lower(graph: Graph, options: WriteOptions) -> PythonFolder:
    """A module that needs only torch and safetensors."""
    graph, classes, weights, ties = build_program(graph, flat=options.flat)
    state = {key: stored(value, options.half) for key, value in weights.items() if key not in ties}
    widened = {key: weights[key].dtype == FLOAT32 for key, x in state.items() if x.dtype == FLOAT16}
    return PythonFolder(model_source(graph, classes, ties, widened), state)


def spells(kind: str, options: WriteOptions) -> bool:
    return has_spelling(kind)
