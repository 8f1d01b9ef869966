"""The onnx-python target: a script that builds the ONNX target's model with ``onnx.helper``."""

from __future__ import annotations

from pathlib import Path

from graphwright.emitters.onnx.lowering import lower
from graphwright.emitters.onnx.writer import write_model
from graphwright.emitters.onnx_python.script import script_source, storage_dtype
from graphwright.emitters.weights import write_safetensors
from graphwright.ir import Graph, Role
from graphwright.ir.types import STRING

__all__ = ["emit"]

_MOST_INLINE = 8
"""A constant of up to this many items reads better in the script, unless it is trained."""
_RESERVED_KEY = "__metadata__"


def emit(graph: Graph, folder: Path, *, opset: int | None = None, half: bool = False) -> None:
    """Write ``model.py`` and ``model.safetensors`` into ``folder``."""
    lowered = lower(graph, opset)
    model, arrays = write_model(lowered, half=half)
    trained = {value.name for value in lowered.graph.constants if value.role is Role.PARAMETER}
    weights = {
        name: array
        for name, array in arrays.items()
        if (name in trained or array.size > _MOST_INLINE)
        and array.dtype != STRING
        and name != _RESERVED_KEY
    }
    inline = {name: array for name, array in arrays.items() if name not in weights}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.py").write_bytes(script_source(model, inline, weights).encode())
    storable = {name: array.view(storage_dtype(array.dtype)) for name, array in weights.items()}
    write_safetensors(storable, folder / "model.safetensors")
