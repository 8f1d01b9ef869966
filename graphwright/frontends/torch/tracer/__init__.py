"""Tracing PyTorch source on graphwright's own torch API, with no torch installed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from graphwright.errors import ModelError
from graphwright.frontends.torch.stateless import trace_stateless
from graphwright.frontends.torch.tracer.loader import load_module
from graphwright.frontends.torch.tracer.reporting import reporting
from graphwright.frontends.torch.tracer.signature import declared_inputs, restore_outputs
from graphwright.frontends.torch.tracer.tracer import call_module, trace_module
from graphwright.ir import Graph
from graphwright.runtime.containers import take_flat_ports

__all__ = ["call_module", "load_folder", "load_module", "trace_module"]


def load_folder(
    path: Path, around: Callable[[Any, Callable[[], Graph]], Graph] | None = None
) -> Graph:
    """The graph of an emitted folder, or of its ``model.py``, as the code now stands.

    ``around`` is given the module and a function that traces it, and calls that as it sees fit.
    """
    file = path / "model.py" if path.is_dir() else path
    source = load_module(file)
    with reporting(file):
        model = take_flat_ports(_member(source, "load", file)(), source)
        inputs = declared_inputs(_member(source, "INPUTS", file), model)

    def trace() -> Graph:
        with reporting(file):
            graph = trace_module(model, inputs, emitted=True)
            restore_outputs(graph, getattr(source, "OUTPUTS", []))
        return graph

    tracing = trace if around is None else partial(around, model, trace)
    return trace_stateless(model, tracing, partial(call_module, model, list(inputs)))


def _member(source: Any, name: str, path: Path) -> Any:
    if not hasattr(source, name):
        raise ModelError(f"{path} does not define {name}")
    return getattr(source, name)
