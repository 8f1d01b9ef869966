"""Timing a model on the native engine, beside other engines."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graphwright.api.running import explaining_drawn_inputs
from graphwright.api.sources import SourceLike, open_source
from graphwright.errors import GraphwrightError
from graphwright.frontends.common.source import Source
from graphwright.runtime import compile_graph
from graphwright.runtime.data import read_data
from graphwright.runtime.engines.native.profiling import NodeTime, profile_nodes
from graphwright.runtime.frameworks.peers import PEERS
from graphwright.runtime.inputs import Signature
from graphwright.runtime.model import CompiledModel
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


class Contest:
    """One model and its inputs. What the peers read is written to ``folder``, once."""

    def __init__(self, source: Source, inputs: Mapping[str, Any], folder: Path) -> None:
        graph = source.graph
        names = [value.name for value in graph.inputs]
        self.inputs = dict(zip(names, Signature(graph).by_name(inputs)))
        self._source, self._folder = source, folder
        self._files: dict[str, Path] = {}

    def file_for(self, peer: str) -> Path:
        """The model in the form that ``peer`` reads."""
        form = PEERS[peer].reads
        if form not in self._files:
            if form == "onnx":
                self._files[form] = self._source.onnx_file(self._folder)
            else:
                from graphwright.emitters.pytorch import emit

                emit(self._source.graph, self._folder)
                self._files[form] = self._folder
        return self._files[form]

    def time(
        self,
        model: CompiledModel,
        against: Sequence[str],
        rounds: int = ROUNDS,
        progress: Progress = lambda step: None,
    ) -> Timings:
        """Time ``model`` and the peers in turns, all at the model's thread count."""
        ours = model.run(self.inputs)
        runs, gaps, failures = {}, {}, {}
        for name in dict.fromkeys(against):
            peer = PEERS[name]
            progress(f"Starting {peer.title}")
            try:
                file = self.file_for(name)
                with peer.blamed():
                    ready = peer.start(file, self.inputs, model.threads)
                    pairs = zip(ours.items(), ready.arrays(ready.run()), strict=True)
                    gaps[name] = max((compare(*our, y).relative for our, y in pairs), default=0.0)
                runs[name] = ready.run
            except GraphwrightError as error:
                failures[name] = str(error)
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
    progress: Progress = lambda step: None,
    **reading: Any,
) -> Timings:
    """Time ``source`` on the files in ``data`` or on drawn inputs.

    ``reading`` holds the keywords of ``load``.
    """
    progress("Reading the model")
    for name in against:
        PEERS[name].require()
    given = read_data(data)
    opened = open_source(source, data=given.arrays, **reading)
    graph, arrays = opened.graph, opened.relevant(given.arrays if data else None)
    with tempfile.TemporaryDirectory() as folder, explaining_drawn_inputs(arrays is None):
        contest = Contest(opened, draw_inputs(graph) if arrays is None else arrays, Path(folder))
        model = compile_graph(graph, "native", threads, progress)
        timings = contest.time(model, against, progress=progress)
    timings.notes += opened.notes
    if arrays is None:
        shapes = [f"{name!r} {getattr(x, 'shape', '')}" for name, x in contest.inputs.items()]
        timings.notes.append(f"the inputs were drawn: {', '.join(shapes) or 'it has none'}")
    timings.notes += [f"{label} falls back to NumPy" for label in model.fallbacks]
    if profile:
        progress("Profiling")
        with reporting(progress):
            timings.nodes = profile_nodes(graph, list(contest.inputs.values()), model.threads)
    return timings
