"""The PyTorch target: ``model.py`` and ``model.safetensors``."""

from __future__ import annotations

from graphwright.emitters import SourceFolder, WriteOptions
from graphwright.emitters.python_folder import write
from graphwright.emitters.pytorch.source import model_source, torch_program
from graphwright.emitters.pytorch.spellings import Lowering
from graphwright.ir import Graph
from graphwright.ir.types import FLOAT16, FLOAT32

__all__ = ["lower", "spells", "write"]


def lower(graph: Graph, options: WriteOptions) -> SourceFolder:
    """A module that needs only torch and safetensors."""
    program = torch_program(graph, flat=options.flat)
    state, weights = program.state(options.half), program.weights
    widened = {key: weights[key].dtype == FLOAT32 for key, x in state.items() if x.dtype == FLOAT16}
    return SourceFolder(model_source(program, widened), state)


def spells(kind: str, options: WriteOptions) -> bool:
    return hasattr(Lowering, f"emit_{kind}")
