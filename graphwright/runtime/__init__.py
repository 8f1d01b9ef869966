"""Running graphs. Importing this package loads nothing heavy."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphwright.ir import Graph
    from graphwright.runtime.model import CompiledModel


def compile_graph(
    graph: Graph,
    engine: str | None = None,
    threads: int | None = None,
    progress: Callable[[str], None] | None = None,
    device: str | None = None,
) -> CompiledModel:
    """Make ``graph`` ready to run.

    ``engine`` is "native" or "numpy"; the default is native where a C compiler exists. ``threads``
    defaults to every core that this process may use. ``progress`` is told when the C compiler
    starts, which it does not for a model in the cache. The engine "torch" runs the graph's
    PyTorch source on real torch, and alone takes a ``device``.
    """
    from graphwright.runtime.model import CompiledModel
    from graphwright.runtime.store.libraries import reporting

    with reporting(progress):
        return CompiledModel(graph, engine, threads, device)
