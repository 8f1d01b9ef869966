"""Running a model on graphwright's runtime."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.api.sources import SourceLike, files_of, load, open_source
from graphwright.errors import InputError
from graphwright.ir import Graph, TensorType
from graphwright.ir.types import STRING, Array
from graphwright.runtime import compile_graph
from graphwright.runtime.inputs import Signature
from graphwright.runtime.model import CompiledModel


def compile(
    graph: Graph | SourceLike,
    engine: str | None = None,
    threads: int | None = None,
    *,
    device: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> CompiledModel:
    """Make a graph, or anything that ``load`` reads, ready to run.

    ``engine`` is "native", "numpy" or "torch"; the default is native where a C compiler exists.
    ``threads`` defaults to one for each core. ``device`` is for the torch engine. ``progress`` is
    told when the C compiler starts.
    """
    loaded = graph if isinstance(graph, Graph) else load(graph)
    return compile_graph(loaded, engine, threads, progress, device)


@dataclass(frozen=True)
class Run:
    """The outputs of one run, and what its user should know of how they were computed."""

    outputs: dict[str, Any]
    notes: list[str]

    def summary(self) -> list[str]:
        """One line for each tensor: its name, type and range."""
        from graphwright.api.data import flatten

        arrays = [pair for name, value in self.outputs.items() for pair in flatten(name, value)]
        return [f"{name!r} {TensorType(x.dtype, x.shape)} {_range(x)}" for name, x in arrays]


def run(
    source: SourceLike,
    dest: str | None = None,
    *,
    data: Sequence[str] = (),
    engine: str | None = None,
    threads: int | None = None,
    device: str | None = None,
    force: bool = False,
    progress: Callable[[str], None] = lambda step: None,
    **reading: Any,
) -> Run:
    """Run ``source`` once, on the files in ``data`` or on drawn inputs, and write ``dest``.

    ``reading`` holds the keywords of ``load``.
    """
    # These are slow to import, and ``compile`` has no use for them.
    from graphwright.api.data import read_data, write_arrays
    from graphwright.api.staging import Destination
    from graphwright.runtime.sampling import draw_inputs

    progress("Reading the model")
    given = read_data(data)
    opened = open_source(source, data=given.arrays, **reading)
    graph = opened.graph
    arrays = given.arrays if data else draw_inputs(graph)
    Signature(graph).by_name(arrays)  # Bad data is refused before the wait for a compiler.
    model = compile(graph, engine, threads, device=device, progress=progress)

    progress("Running")
    start = time.perf_counter()
    with explaining_drawn_inputs(not data):
        results = model.run(arrays)
    elapsed = time.perf_counter() - start
    if dest is not None:
        path = Path(os.path.expanduser(dest))
        write_arrays(results, Destination(path, False, force, files_of(graph) + given.files))

    why = ", as there is no C compiler" if engine is None and model.engine == "numpy" else ""
    basis = "" if data else " on drawn inputs"
    notes = [f"ran{basis} in {elapsed * 1000:.1f} ms with the {model.engine} engine{why}"]
    notes += [f"{label} falls back to NumPy" for label in model.fallbacks]
    return Run(results, [*opened.notes, *notes])


@contextmanager
def explaining_drawn_inputs(drawn: bool) -> Iterator[None]:
    """If the model rejects inputs that were drawn, say how to give real ones."""
    try:
        yield
    except InputError as error:
        if not drawn:
            raise
        raise InputError(f"{error}\nThe inputs were drawn. Give real ones with --data.") from None


def _range(array: Array) -> str:
    if not array.size:
        return "empty"
    if array.dtype == STRING or array.dtype.kind == "c":
        return f"first {array.flat[0]!r}"
    numbers = array.astype(np.float64)
    finite = numbers[np.isfinite(numbers)]
    parts = []
    if finite.size:
        parts = [f"min {finite.min():.6g}", f"mean {finite.mean():.6g}", f"max {finite.max():.6g}"]
    if finite.size < array.size:
        parts.append(f"{array.size - finite.size} NaN or infinite")
    return ", ".join(parts)
