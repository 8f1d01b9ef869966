"""``compile`` makes a model ready to run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphwright.api.sources import SourceLike, load
from graphwright.ir import Graph
from graphwright.runtime.model import CompiledModel
from graphwright.runtime.store.libraries import reporting


def compile(
    graph: Graph | SourceLike,
    engine: str | None = None,
    threads: int | None = None,
    *,
    device: str | None = None,
    quantize: str | None = None,
    progress: Callable[[str], None] | None = None,
    **reading: Any,
) -> CompiledModel:
    """Make a graph, or anything that ``load`` reads, ready to run.

    ``engine`` is "native", "numpy" or "torch"; the default is native where a C compiler exists.
    ``threads`` defaults to one for each core. ``device`` is for the torch engine. ``progress`` is
    told when the C compiler starts. ``reading`` holds the keywords of ``load``. ``quantize`` is a
    mode of ``graphwright.quantize``, for which ``data`` among those is the calibration data.
    """
    if quantize is not None:
        from graphwright.api import quantizing

        graph, reading = quantizing.quantize(graph, quantize, **reading), {}
    loaded = graph if isinstance(graph, Graph) and not reading else load(graph, **reading)
    with reporting(progress):
        return CompiledModel(loaded, engine, threads, device)
