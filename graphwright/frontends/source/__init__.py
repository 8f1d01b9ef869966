"""Tracing PyTorch source on graphwright's own torch API, with no torch installed."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphwright.errors import ModelError
from graphwright.frontends.source.loader import load_module
from graphwright.frontends.source.reporting import reporting
from graphwright.frontends.source.signature import declared_inputs, restore_outputs
from graphwright.frontends.source.tracer import trace_module
from graphwright.ir import Graph, Type
from graphwright.ir.types import Array
from graphwright.runtime import torch

__all__ = ["load_file", "load_folder", "load_module", "trace_module"]


def load_folder(path: Path) -> Graph:
    """The graph of an emitted folder, or of its ``model.py``, as the code now stands."""
    file = path / "model.py" if path.is_dir() else path
    source = load_module(file)
    with reporting(file):
        model = _member(source, "load", file)()
        graph = trace_module(model, declared_inputs(_member(source, "INPUTS", file), model))
        restore_outputs(graph, getattr(source, "OUTPUTS", []))
    return graph


def load_file(
    path: Path, name: str, weights: Mapping[str, Array] | None, inputs: Mapping[str, Type]
) -> Graph:
    """The graph of a file's module, or of the one that its class or function ``name`` builds."""
    model = _member(load_module(path), name, path)
    with reporting(path):
        if not isinstance(model, torch.nn.Module):
            model = model()
        if not isinstance(model, torch.nn.Module):
            raise ModelError(f"{path}:{name} gives a {type(model).__name__}, not an nn.Module")
        if weights is not None:
            state = {key: torch.Tensor.from_array(array) for key, array in weights.items()}
            model.load_state_dict(state)
        return trace_module(model.eval(), inputs)


def _member(source: Any, name: str, path: Path) -> Any:
    if not hasattr(source, name):
        raise ModelError(f"{path} does not define {name}")
    return getattr(source, name)
