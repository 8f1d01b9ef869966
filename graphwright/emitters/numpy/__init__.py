"""The NumPy target: ``model.py`` and ``model.safetensors``."""

from __future__ import annotations

import ast

from graphwright.emitters import SourceFolder, WriteOptions
from graphwright.emitters.numpy.digests import definitions_in
from graphwright.emitters.numpy.kernels import unedited_copies
from graphwright.emitters.numpy.lowering import prepare
from graphwright.emitters.numpy.source import model_source
from graphwright.emitters.numpy.spellings import Lowering
from graphwright.emitters.program.classes import build_program
from graphwright.emitters.python_folder import write
from graphwright.ir import Graph
from graphwright.ir.registry import OPS

__all__ = ["lower", "spells", "write"]


def lower(graph: Graph, options: WriteOptions) -> SourceFolder:
    """A module that needs only numpy and safetensors."""
    program = build_program(prepare(graph), Lowering, flat=options.flat)
    code = model_source(program)
    kernels = unedited_copies(definitions_in(ast.parse(code)))
    return SourceFolder(code, program.state(options.half), manifest={"kernels": kernels})


def spells(kind: str, options: WriteOptions) -> bool:
    return OPS[kind].kernel is not None
