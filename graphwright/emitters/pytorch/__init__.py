"""The PyTorch target: ``model.py`` and ``model.safetensors``."""

from __future__ import annotations

from pathlib import Path

from graphwright.emitters.pytorch.classes import build_classes
from graphwright.emitters.pytorch.lowering import prepare, spells, supports
from graphwright.emitters.pytorch.source import model_source
from graphwright.emitters.structure import recover
from graphwright.emitters.weights import DTYPE_CODES, write_safetensors
from graphwright.errors import UnsupportedError
from graphwright.ir import Graph

__all__ = ["emit", "prepare", "spells", "supports"]


def emit(graph: Graph, folder: Path, *, flat: bool = False) -> None:
    """Write ``graph`` into ``folder`` as a module that needs only torch and safetensors."""
    graph = prepare(graph)
    for value in graph.inputs + graph.outputs:
        if value.dtype.name not in DTYPE_CODES:
            raise UnsupportedError(f"PyTorch source cannot hold {value.name!r}, a {value.type}")
    classes, weights = build_classes(recover(graph, flat=flat))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.py").write_bytes(model_source(graph, classes).encode())
    state = {key: value.data for key, value in weights.items() if value.data is not None}
    write_safetensors(state, folder / "model.safetensors")
