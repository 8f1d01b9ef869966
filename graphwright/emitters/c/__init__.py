"""The C emitter: a graph as one translation unit that needs only the C library.

The spellings are imported on first use, which a start from the cache never reaches.
"""

from __future__ import annotations

from typing import Any

from graphwright.emitters.c.interface import Program
from graphwright.ir.graph import Graph


def generate(graph: Graph, **options: Any) -> Program:
    """The C for ``graph``; see ``program.generate``."""
    from graphwright.emitters.c import program

    return program.generate(graph, **options)


def spells(kind: str) -> bool:
    """Whether C has a spelling or a kernel for some nodes of this op."""
    from graphwright.emitters.c import layers, ops, spelling  # noqa: F401 (they fill the tables)

    return kind in spelling.SPELLINGS or kind in layers.select.RULES
