"""The onnx-python target: a script that builds the ONNX target's model with ``onnx.helper``."""

from __future__ import annotations

from graphwright.emitters import SourceFolder, WriteOptions
from graphwright.emitters.onnx import lowering, spells
from graphwright.emitters.onnx.writer import write_model
from graphwright.emitters.onnx_python.script import script_source, storage_dtype
from graphwright.emitters.python_folder import write
from graphwright.ir import Graph, Role
from graphwright.ir.types import STRING

__all__ = ["lower", "spells", "write"]

_MOST_INLINE = 8
"""A constant of up to this many items reads better in the script, unless it is trained."""
_RESERVED_KEY = "__metadata__"


def lower(graph: Graph, options: WriteOptions) -> SourceFolder:
    lowered = lowering.lower(graph, options.opset)
    model, arrays = write_model(lowered, half=options.half)
    trained = {value.name for value in lowered.graph.constants if value.role is Role.PARAMETER}
    weights = {
        name: array
        for name, array in arrays.items()
        if (name in trained or array.size > _MOST_INLINE)
        and array.dtype != STRING
        and name != _RESERVED_KEY
    }
    inline = {name: array for name, array in arrays.items() if name not in weights}
    storable = {name: array.view(storage_dtype(array.dtype)) for name, array in weights.items()}
    code = script_source(model, inline, weights)
    return SourceFolder(code, storable, remark=f"at opset {lowered.opset}")
