"""The ``run`` command: from files of inputs to a file or a summary of outputs.

Whatever one call on given data does not need is imported where it is used, for a quick warm start.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphwright.api.model_cache import ModelCache
from graphwright.api.report import Report
from graphwright.errors import InputError
from graphwright.outputs.staging import Destination, staged
from graphwright.quantization import Bar, no_bar
from graphwright.runtime.data import read_data, write_archive
from graphwright.runtime.data.summary import summarise
from graphwright.runtime.inputs import Signature
from graphwright.runtime.stored import StoredModel
from graphwright.runtime.toolchain import has_compiler
from graphwright.text import one_line

if TYPE_CHECKING:
    from graphwright.api.sources import SourceLike
    from graphwright.frontends.common.source import ReadOptions, Source


def run(
    source: SourceLike,
    dest: str | None = None,
    *,
    data: Sequence[str] = (),
    engine: str | None = None,
    threads: int | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    memory: int | str | None = None,
    quantize: str | None = None,
    force: bool = False,
    progress: Callable[[str], None] = lambda step: None,
    advance: Callable[[int, int], None] = lambda done, rows: None,
    bar: Bar = no_bar,
    tell: Callable[[str], None] = lambda note: None,
    trace: Callable[[str], None] | None = None,
    **reading: Any,
) -> Report:
    """Run ``source`` on the files in ``data`` or on drawn inputs, and write ``dest`` or a summary.

    With ``batch_size`` or ``memory`` it runs in batches: ``tell`` gets what the user should know
    before they start, and ``advance`` the rows done. ``trace`` gets a line for each layer, from a
    run of its own. ``quantize`` quantises the model first, which ``bar`` is told of.
    ``reading`` holds the keywords of ``load``.
    """
    path = Path(os.path.expanduser(dest or ""))
    if path.suffix.lower() == ".npy":
        raise InputError(f"outputs are written by name, as .npz. Try {path.with_suffix('.npz')}")
    progress("Reading the model")
    given = read_data(data)
    in_batches = batch_size is not None or memory is not None
    cache = ModelCache(source if quantize is None else None, engine, reading)
    opened: Source | StoredModel | None = cache.find()
    if opened is None:
        from graphwright.api.sources import read_options

        options = replace(read_options(data=given.arrays, **reading), batched=in_batches)
        opened = open_to_run(source, options, quantize, progress, bar)
    ports = opened.ports if isinstance(opened, StoredModel) else opened.graph
    arrays = relevant = opened.relevant(given.arrays if data else None)
    if arrays is None:
        from graphwright.runtime.sampling import draw_inputs

        arrays = draw_inputs(opened.graph)
    # Bad data is refused before the wait for a compiler.
    inputs = None
    if in_batches or (quantize is not None and relevant is not None):
        from graphwright.runtime.batching.rows import SplitInputs

        inputs = SplitInputs(opened.graph, arrays)
        # Calibration data has more rows than a model with a fixed batch takes at once.
        if not in_batches and (batch_size := inputs.split.step) is None:
            inputs = None
    if inputs is None:
        (opened.signature if isinstance(opened, StoredModel) else Signature(ports)).by_name(arrays)
    if trace is not None:
        from graphwright.inspection.layer_log import log_layers

        with explaining_drawn_inputs(relevant is None):
            log_layers(opened.graph, arrays, trace)
    model = cache.compile(opened, threads, device, progress)
    destination = Destination(path, False, force, [*ports.files, *given.files])

    progress("Running")
    start = time.perf_counter()
    summaries, notes = {}, []
    with explaining_drawn_inputs(relevant is None):
        if inputs is None:
            results = model.run(arrays)
            elapsed = time.perf_counter() - start
            if dest is None:
                summaries = summarise(results)
            else:
                with staged(destination) as stage:
                    notes += write_archive(results, stage)
                    stage.commit()
        else:
            from graphwright.runtime.batching.job import Job
            from graphwright.runtime.data import streaming

            job = Job(model, inputs, batch_size, memory)
            tell(one_line(streaming.describe(job)))
            if job.warning is not None:
                tell(one_line(f"warning: {job.warning}"))
            if dest is None:
                summaries = streaming.summarise_batches(job, advance)
            else:
                notes += streaming.write_batches(job, destination, advance)
            elapsed = time.perf_counter() - start

    lack = "folder for compiled code" if has_compiler() else "C compiler"
    why = f", as there is no {lack}" if engine is None and model.engine == "numpy" else ""
    basis = " on drawn inputs" if relevant is None else ""
    notes.append(f"ran{basis} in {elapsed * 1000:.1f} ms with the {model.engine} engine{why}")
    notes += [f"{label} falls back to NumPy" for label in model.fallbacks]
    lines = [one_line(f"{name!r} {summary}") for name, summary in summaries.items()]
    return Report("\n".join(lines), [*opened.notes, *notes])


def open_to_run(
    source: SourceLike,
    options: ReadOptions,
    quantize: str | None,
    progress: Callable[[str], None],
    bar: Bar,
) -> Source:
    """The source, or with ``quantize`` its quantised graph. The example is the data for that."""
    from graphwright import frontends

    if quantize is None:
        return frontends.open(source, options)
    from graphwright.api.quantizing import quantized_source, reading_for

    opened = frontends.open(source, reading_for(quantize, options))
    progress("Quantising")
    return quantized_source(opened, quantize, options.example, bar)


@contextmanager
def explaining_drawn_inputs(drawn: bool) -> Iterator[None]:
    """If the model rejects inputs that were drawn, say how to give real ones."""
    try:
        yield
    except InputError as error:
        if not drawn:
            raise
        raise InputError(f"{error}\nThe inputs were drawn. Give real ones with --data.") from None
