"""The NumPy target: ``model.py`` and ``model.safetensors``, from the PyTorch target's tree."""

from __future__ import annotations

from pathlib import Path

from graphwright.emitters.half import stored
from graphwright.emitters.numpy.lowering import prepare
from graphwright.emitters.numpy.source import model_source
from graphwright.emitters.numpy.spellings import Lowering
from graphwright.emitters.pytorch.classes import build_classes, tied_keys
from graphwright.emitters.structure import recover
from graphwright.emitters.weights import write_safetensors
from graphwright.ir import Graph

__all__ = ["emit", "prepare"]


def emit(graph: Graph, folder: Path, *, flat: bool = False, half: bool = False) -> None:
    """Write ``graph`` into ``folder`` as a module that needs only numpy and safetensors.

    With ``flat`` it is one class, and not the hierarchy that the model had. With ``half`` the
    weights are stored as float16.
    """
    graph = prepare(graph)
    root = recover(graph, flat=flat)
    classes, weights = build_classes(root, Lowering)
    ties = tied_keys(root, weights)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.py").write_bytes(model_source(graph, classes, ties).encode())
    state = {key: stored(value, half) for key, value in weights.items() if key not in ties}
    write_safetensors(state, folder / "model.safetensors")
