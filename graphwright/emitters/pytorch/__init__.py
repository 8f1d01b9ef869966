"""The PyTorch target: ``model.py`` and ``model.safetensors``."""

from __future__ import annotations

from pathlib import Path

from graphwright.emitters.half import stored
from graphwright.emitters.pytorch.lowering import prepare, spells, supports
from graphwright.emitters.pytorch.program import build_program
from graphwright.emitters.pytorch.source import model_source
from graphwright.emitters.weights import write_safetensors
from graphwright.ir import Graph
from graphwright.ir.types import FLOAT16, FLOAT32

__all__ = ["emit", "prepare", "spells", "supports"]


def emit(graph: Graph, folder: Path, *, flat: bool = False, half: bool = False) -> None:
    """Write ``graph`` into ``folder`` as a module that needs only torch and safetensors.

    With ``flat`` it is one class, and not the hierarchy that the model had. With ``half`` the
    weights are stored as float16, and ``load`` widens them.
    """
    graph, classes, weights, ties = build_program(graph, flat=flat)
    folder.mkdir(parents=True, exist_ok=True)
    state = {key: stored(value, half) for key, value in weights.items() if key not in ties}
    widened = {key: weights[key].dtype == FLOAT32 for key, x in state.items() if x.dtype == FLOAT16}
    (folder / "model.py").write_bytes(model_source(graph, classes, ties, widened).encode())
    write_safetensors(state, folder / "model.safetensors")
