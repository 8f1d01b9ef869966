"""The TorchSharp target: a second printer of the PyTorch target's tree, into C#."""

from __future__ import annotations

from pathlib import Path

from graphwright.emitters import SourceFolder, WriteOptions
from graphwright.emitters.program.classes import build_program
from graphwright.emitters.pytorch.lowering import prepare
from graphwright.emitters.pytorch.spellings import Lowering
from graphwright.emitters.state import describe_state
from graphwright.emitters.templates import render
from graphwright.emitters.torchsharp.lowering import decomposed
from graphwright.emitters.torchsharp.source import model_source
from graphwright.emitters.torchsharp.syntax import refusal
from graphwright.emitters.torchsharp.weights import DTYPES, write_tensors
from graphwright.errors import UnsupportedError
from graphwright.ir import Graph, TensorType
from graphwright.ir.passes.keep_axes import keep_axes


def lower(graph: Graph, options: WriteOptions) -> SourceFolder:
    graph = graph.copy()
    keep_axes(graph, ("If",))
    try:
        return _printed(prepare(graph, quantized_layers=False), options)
    except UnsupportedError:
        return _printed(decomposed(prepare(graph, quantized_layers=False)), options)


def _printed(graph: Graph, options: WriteOptions) -> SourceFolder:
    _, classes, weights, *_ = build_program(graph, Lowering, flat=options.flat, lists=False)
    for value in (*graph.inputs, *graph.outputs, *weights.values()):
        if not isinstance(value.type, TensorType) or value.dtype.name not in DTYPES:
            raise refusal(f"{value.name!r}, a {value.type}")
    state = {key: value.data for key, value in weights.items() if value.data is not None}
    return SourceFolder(model_source(classes, describe_state(graph)), state)


def write(lowered: SourceFolder, folder: Path) -> None:
    (folder / "Model.cs").write_bytes(lowered.code.encode())
    (folder / "Model.csproj").write_bytes(render("torchsharp/Model.csproj").encode())
    write_tensors(lowered.weights, folder / "model.dat")
