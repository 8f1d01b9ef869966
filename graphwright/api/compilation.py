"""``compile`` makes a model ready to run."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from graphwright.api.model_cache import ModelCache
from graphwright.ir import Graph
from graphwright.runtime.model import CompiledModel
from graphwright.runtime.store.libraries import reporting

if TYPE_CHECKING:
    from graphwright.api.sources import SourceLike
    from graphwright.frontends.common.source import Source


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
    if isinstance(graph, Graph) and not reading:
        with reporting(progress):
            return CompiledModel(graph, engine, threads, device)
    cache = ModelCache(graph, engine, reading)
    opened = cache.find() or _open(graph, reading)
    for note in opened.notes:
        warnings.warn(note, stacklevel=2)
    return cache.compile(opened, threads, device, progress)


def _open(source: SourceLike, reading: dict[str, Any]) -> Source:
    from graphwright import frontends  # A warm start imports no format.
    from graphwright.api.sources import read_options

    return frontends.open(source, read_options(**reading))
