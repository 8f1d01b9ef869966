"""Timing a model on the native engine, beside other engines."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from graphwright import frontends
from graphwright.api.compilation import compile
from graphwright.api.running import explaining_drawn_inputs, open_to_run
from graphwright.api.sources import SourceLike, read_options
from graphwright.emitters import TARGETS
from graphwright.errors import GraphwrightError
from graphwright.frontends.common.source import Source
from graphwright.quantization import Bar, no_bar
from graphwright.runtime.batching.rows import SplitInputs
from graphwright.runtime.data import read_data
from graphwright.runtime.engines.native.profiling import NodeTime, profile_nodes
from graphwright.runtime.frameworks import PEERS, STARTED_BY_FORMAT, load_peer
from graphwright.runtime.inputs import Signature
from graphwright.runtime.model import CompiledModel
from graphwright.runtime.runner import Runner, RunOptions
from graphwright.runtime.sampling import draw_inputs
from graphwright.runtime.store.libraries import reporting
from graphwright.runtime.timing import ROUNDS, median_seconds
from graphwright.verification.comparison import compare

Progress = Callable[[str], None]


@dataclass(frozen=True)
class PeerTime:
    """A peer's median, and how far our results are from its own, as a share of the largest."""

    seconds: float
    difference: float


@dataclass
class Timings:
    """Our median beside the peers'. ``failures`` says why a peer has no time."""

    threads: int
    seconds: float
    peers: dict[str, PeerTime]
    failures: dict[str, str]
    notes: list[str] = field(default_factory=list)
    nodes: list[NodeTime] | None = None


class Timer:
    """One model and its inputs. What the peers read is written to ``folder``, once."""

    def __init__(self, source: Source, inputs: Mapping[str, Any], folder: Path) -> None:
        graph = source.graph
        names = [value.name for value in graph.inputs]
        self.inputs = dict(zip(names, Signature(graph).by_name(inputs)))
        self._source, self._folder = source, folder
        self._files: dict[str, Path] = {}

    def file_for(self, peer: str) -> Path:
        """The model in the form that ``peer`` reads."""
        target = TARGETS[PEERS[peer]]
        if target.name not in self._files:
            if (path := self._source.saved_as(target.name)) is None:
                path = self._folder / f"model{target.suffix or ''}"
                target.emit(self._source.graph, path)
            self._files[target.name] = path
        return self._files[target.name]

    def start(self, peer: str, file: Path, options: RunOptions) -> Runner:
        if peer not in STARTED_BY_FORMAT:
            return load_peer(peer).start(file, list(self.inputs), options)
        target = TARGETS[PEERS[peer]]
        return frontends.open_written(file, target, self._source.ports).runner(options)

    def time(
        self,
        model: CompiledModel,
        against: Sequence[str],
        rounds: int = ROUNDS,
        progress: Progress = lambda step: None,
    ) -> Timings:
        """Time ``model`` and the peers in turns, all at the model's thread count."""
        ours, arrays = model.run(self.inputs), list(self.inputs.values())
        options = RunOptions(model.threads, benchmark=True)
        runs, gaps, failures = {}, {}, {}
        for name in dict.fromkeys(against):
            peer = load_peer(name)
            progress(f"Starting {peer.NAME}")
            try:
                run = partial(self.start(name, self.file_for(name), options).run, arrays)
                pairs = zip(ours.items(), run(), strict=True)
                gaps[name] = max((compare(*our, y).relative for our, y in pairs), default=0.0)
                runs[name] = run
            except GraphwrightError as error:
                failures[name] = str(error)
            except Exception as error:  # Each peer has error classes of its own.
                # OpenVINO puts the cause last, below the places in its own source.
                reason = str(error).strip().rpartition("\n")[2].removeprefix("-- ")
                failures[name] = f"{peer.NAME} cannot run the model: {reason}"
        progress("Timing")
        seconds, *others = median_seconds([lambda: model.run(self.inputs), *runs.values()], rounds)
        peers = {name: PeerTime(time, gaps[name]) for name, time in zip(runs, others)}
        return Timings(model.threads, seconds, peers, failures)


def bench(
    source: SourceLike,
    *,
    against: Sequence[str] = (),
    profile: bool = False,
    data: Sequence[str] = (),
    threads: int | None = None,
    quantize: str | None = None,
    progress: Progress = lambda step: None,
    bar: Bar = no_bar,
    **reading: Any,
) -> Timings:
    """Time ``source`` on the files in ``data`` or on drawn inputs.

    With ``quantize``, the peers get the quantised graph too. ``reading`` holds the keywords
    of ``load``.
    """
    progress("Reading the model")
    for name in against:
        load_peer(name).library()
    given = read_data(data)
    options = read_options(data=given.arrays, **reading)
    opened = open_to_run(source, options, quantize, progress, bar)
    graph, arrays = opened.graph, opened.relevant(given.arrays if data else None)
    if quantize is not None and arrays and (rows := SplitInputs(graph, arrays)).split.step:
        arrays = rows.first()  # Calibration data has more rows than a fixed batch.
    with tempfile.TemporaryDirectory() as folder, explaining_drawn_inputs(arrays is None):
        timer = Timer(opened, draw_inputs(graph) if arrays is None else arrays, Path(folder))
        model = compile(graph, "native", threads, progress=progress)
        timings = timer.time(model, against, progress=progress)
    timings.notes += opened.notes
    if arrays is None:
        shapes = [f"{name!r} {getattr(x, 'shape', '')}" for name, x in timer.inputs.items()]
        timings.notes.append(f"the inputs were drawn: {', '.join(shapes) or 'it has none'}")
    timings.notes += [f"{label} falls back to NumPy" for label in model.fallbacks]
    if profile:
        progress("Profiling")
        with reporting(progress):
            timings.nodes = profile_nodes(graph, list(timer.inputs.values()), model.threads)
    return timings
