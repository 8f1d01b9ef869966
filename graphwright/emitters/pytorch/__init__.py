"""The PyTorch target: ``model.py`` and ``model.safetensors``."""

from __future__ import annotations

from pathlib import Path

from graphwright.emitters.pytorch.lowering import lower, prepare, spells, supports
from graphwright.emitters.pytorch.source import model_source
from graphwright.emitters.pytorch.tidy import tidy
from graphwright.emitters.pytorch.tree import Class
from graphwright.emitters.weights import DTYPE_CODES, write_safetensors
from graphwright.errors import UnsupportedError
from graphwright.ir import Graph
from graphwright.ir.types import Array

__all__ = ["emit", "prepare", "spells", "supports"]


def emit(graph: Graph, folder: Path) -> None:
    """Write ``graph`` into ``folder`` as a module that needs only torch and safetensors."""
    graph = prepare(graph)
    for value in graph.inputs + graph.outputs:
        if value.dtype.name not in DTYPE_CODES:
            raise UnsupportedError(f"PyTorch source cannot hold {value.name!r}, a {value.type}")
    model = lower("Model", graph.nodes, graph.inputs, graph.outputs)
    tidy(model)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.py").write_bytes(model_source(graph, [model]).encode())
    write_safetensors(_state(model), folder / "model.safetensors")


def _state(module: Class) -> dict[str, Array]:
    return {
        f"{member.name}.{key}" if key else member.name: value.data
        for member in module.members
        for key, value in member.weights.items()
        if value.data is not None
    }
