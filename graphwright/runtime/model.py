"""The compiled model: one face for every engine."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

from graphwright.errors import InputError
from graphwright.ir import Graph
from graphwright.ir.ports import Ports
from graphwright.runtime.engines import ENGINES, load_engine
from graphwright.runtime.inputs import Signature
from graphwright.runtime.runner import Runner, RunOptions
from graphwright.runtime.store.libraries import NoFolderError
from graphwright.runtime.toolchain import has_compiler, usable_cores

if TYPE_CHECKING:
    from graphwright.runtime.batching.batches import Batches
    from graphwright.runtime.batching.job import Job
    from graphwright.runtime.stored import StoredModel
    from graphwright.runtime.stream import Stream


class CompiledModel:
    """A graph that is ready to run. It can be pickled, and called from several threads at once.

    A pickle holds the graph and the options as they were given, not machine code, so it suits the
    machine that loads it.
    """

    def __init__(
        self,
        graph: Graph | StoredModel,
        engine: str | None = None,
        threads: int | None = None,
        device: str | None = None,
    ) -> None:
        if engine is not None and engine not in ENGINES:
            raise InputError(f"there is no engine {engine!r}; choose {' or '.join(ENGINES)}")
        if threads is not None and not (isinstance(threads, Integral) and threads > 0):
            raise InputError(f"threads must be a whole number of at least 1, not {threads!r}")
        if engine != "torch" and device not in (None, "cpu"):
            raise InputError(f"only the torch engine can run on the device {device!r}")
        self._options = (engine, threads, device)
        self._model = graph.copy() if isinstance(graph, Graph) else graph
        if isinstance(self._model, Graph):
            self._ports, self._signature = self._model, Signature(self._model)
        else:
            self._ports, self._signature = self._model.ports, self._model.signature
        self.engine = engine or ("native" if has_compiler() else "numpy")
        self.threads = int(threads or usable_cores())
        options = RunOptions(threads and int(threads), device)
        try:
            ready = self._model if isinstance(self._model, Graph) else self._model.prepared
            self._engine: Runner = load_engine(self.engine).start(ready, options)
        except NoFolderError:
            if engine is not None:
                raise
            self.engine = "numpy"
            self._engine = load_engine(self.engine).start(self._graph, options)

    @property
    def _graph(self) -> Graph:
        """A stored model builds it on first use, so ``_ports`` serves wherever it can."""
        return self._model if isinstance(self._model, Graph) else self._model.graph

    @property
    def fallbacks(self) -> list[str]:
        """The labels of the nodes that the native engine leaves to NumPy."""
        return list(self._engine.fallbacks)

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        batch_size: int | None = None,
        memory: float | str | None = None,
    ) -> dict[str, Any]:
        """The outputs by name, in the graph's order, for the inputs by name.

        State that is left out gets its first values.
        With ``batch_size`` or ``memory``, the rows are run as ``batches`` has them, and joined.
        """
        if batch_size is not None or memory is not None:
            return self._job(inputs, batch_size, memory).run_all()
        results = self._engine.run(self._signature.by_name(inputs))
        return dict(zip(self._ports.output_names, results))

    def stream(self) -> Stream:
        """A new stream, which keeps the model's state from each of its calls to the next."""
        from graphwright.runtime.stream import InPlaceStream, Stream

        ports = Ports.of(self._ports)
        if self._engine.keeps_state:
            return InPlaceStream(ports, self, self._engine, self._signature)
        return Stream(ports, self.run)

    def batches(
        self,
        inputs: Mapping[str, Any],
        batch_size: int | None = None,
        *,
        memory: float | str | None = None,
        seed: int | None = None,
    ) -> Batches:
        """The rows as a sequence of batches, each with its ``rows``, ``inputs`` and ``outputs``.

        A batch has ``batch_size`` rows, or as many as fit in ``memory``: bytes, or a text such as
        "2GB". ``seed`` shuffles the rows. Rows that the graph does not prove independent give a
        warning with ``batch_size``, and are refused if ``memory`` would split them.
        """
        from graphwright.runtime.batching.batches import Batches

        return Batches(self._job(inputs, batch_size, memory), seed)

    def _job(
        self, inputs: Mapping[str, Any], batch_size: int | None, memory: float | str | None
    ) -> Job:
        from graphwright.runtime.batching.job import Job
        from graphwright.runtime.batching.rows import SplitInputs

        job = Job(self, SplitInputs(self._graph, inputs), batch_size, memory)
        if job.warning is not None:
            warnings.warn(job.warning, stacklevel=3)
        return job

    def __call__(self, *inputs: Any) -> Any:
        """The output, or a tuple of several, for the inputs in the graph's order."""
        results = self._engine.run(self._signature.by_position(inputs))
        return results[0] if len(results) == 1 else tuple(results)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledModel, (self._graph, *self._options)

    def __repr__(self) -> str:
        return f"<CompiledModel {self._ports.name!r} on the {self.engine} engine>"
