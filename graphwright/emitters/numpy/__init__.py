"""The NumPy target: ``model.py`` and ``model.safetensors``, from the PyTorch target's tree."""

from __future__ import annotations

import ast

from graphwright.emitters import WriteOptions
from graphwright.emitters.half import stored
from graphwright.emitters.numpy.digests import definitions_in
from graphwright.emitters.numpy.kernels import unedited_copies
from graphwright.emitters.numpy.lowering import prepare
from graphwright.emitters.numpy.source import model_source
from graphwright.emitters.numpy.spellings import Lowering
from graphwright.emitters.program.classes import build_classes, tied_keys
from graphwright.emitters.python_folder import PythonFolder, write
from graphwright.emitters.structure import recover
from graphwright.ir import Graph
from graphwright.ir.registry import OPS

__all__ = ["lower", "spells", "write"]


def lower(graph: Graph, options: WriteOptions) -> PythonFolder:
    """A module that needs only numpy and safetensors."""
    graph = prepare(graph)
    root = recover(graph, flat=options.flat)
    classes, weights = build_classes(root, Lowering)
    ties = tied_keys(root, weights)
    code = model_source(graph, classes, ties)
    state = {key: stored(value, options.half) for key, value in weights.items() if key not in ties}
    kernels = unedited_copies(definitions_in(ast.parse(code)))
    return PythonFolder(code, state, manifest={"kernels": kernels})


def spells(kind: str, options: WriteOptions) -> bool:
    return OPS[kind].kernel is not None
