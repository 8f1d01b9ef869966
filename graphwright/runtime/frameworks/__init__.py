"""One way to call a model, whichever framework runs it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphwright.ir import Graph, TensorType
from graphwright.ir.mapped import is_large
from graphwright.ir.types import is_numpy_dtype
from graphwright.runtime import compile_graph
from graphwright.runtime.engines.torch import to_numpy, to_torch
from graphwright.runtime.extras import UnavailableError, require
from graphwright.runtime.frameworks.hooks import Watcher, leaves, watching_numpy, watching_torch
from graphwright.runtime.frameworks.isolation import Isolated
from graphwright.runtime.importing import imported

if TYPE_CHECKING:
    from onnx import ModelProto

Inputs = Mapping[str, Any]


@dataclass(frozen=True)
class Runner:
    """``run`` gives the outputs in the graph's order. ``ours`` marks graphwright's own runtime.

    Inside ``watch``, where the framework has modules, a run reports each call of one.
    """

    name: str
    run: Callable[[Inputs], list[Any]]
    ours: bool = False
    watch: Callable[[Watcher], AbstractContextManager[None]] | None = None


def on_own_runtime(graph: Graph) -> Runner:
    """Run ``graph`` on the numpy engine, which shares no code with the emitters."""
    model = compile_graph(graph, engine="numpy")

    def run(inputs: Inputs) -> list[Any]:
        outputs = model.run(inputs)
        return [outputs[name] for name in graph.output_names]  # A name may be listed twice.

    return Runner("graphwright's runtime", run, ours=True)


def on_onnxruntime(
    model: Path | ModelProto,
    graph: Graph,
    *,
    optimised: bool = False,
    lent: Mapping[str, memoryview] | None = None,
) -> Runner:
    """Run a model with the inputs and outputs of ``graph``.

    ``lent`` holds the bytes of its external data, by location, which are used where they lie.
    """
    onnxruntime = require("onnxruntime")
    for value in graph.inputs + graph.outputs:
        if not is_numpy_dtype(value.dtype):
            raise UnavailableError(f"ONNX Runtime does not exchange {value.dtype} with NumPy")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Has the optimiser avoid 8-bit products that saturate on x86 processors without VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if any(node.kind == "DynamicQuantizeLinear" for node in graph.walk()):
        options.intra_op_num_threads = 1  # Its quantised LSTM takes a scale for each thread's rows.
    if is_large(value.data for value in graph.constants):
        options.add_session_config_entry("session.disable_prepacking", "1")
    if lent:
        options.add_session_config_entry(
            "session.use_external_initializer_file_buffers_directly", "1"
        )
        buffers = list(lent.values())
        options.add_external_initializers_from_files_in_memory(
            list(lent), buffers, list(map(len, buffers))
        )
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL

    @cache
    def session() -> Any:
        given = _BytesPath(model) if isinstance(model, Path) else model.SerializeToString()
        return onnxruntime.InferenceSession(
            given, options, ["CPUExecutionProvider"], enable_fallback=False
        )

    def serve(inputs: dict[str, Any] | None) -> Any:
        """Load the model, and run it if there are inputs."""
        loaded = session()
        return None if inputs is None else loaded.run(None, inputs)

    isolated = Isolated("ONNX Runtime", serve)
    try:
        isolated(None)
    except Exception as error:
        raise UnavailableError(f"ONNX Runtime cannot load it: {error}") from error
    return Runner("ONNX Runtime", lambda inputs: isolated(dict(inputs)))


@dataclass(frozen=True)
class _BytesPath:
    """ONNX Runtime takes a path that is not UTF-8 only as bytes, and bare bytes for a model."""

    path: Path

    def __fspath__(self) -> bytes:
        return os.fsencode(self.path)


def on_torch(model: Callable[..., Any], graph: Graph) -> Runner:
    """Run ``model``, which takes the inputs of ``graph`` in order, as real torch's tensors."""
    torch = require("torch")

    def run(inputs: Inputs) -> list[Any]:
        with torch.no_grad():
            result = model(*(to_torch(inputs[value.name]) for value in graph.inputs))
        if all(isinstance(value.type, TensorType) for value in graph.outputs):
            return [to_numpy(y) for y in leaves(result)]
        return [to_numpy(y) for y in ([result] if len(graph.outputs) == 1 else result)]

    return Runner("PyTorch", run, watch=watching_torch)


def on_emitted_torch(file: Path, graph: Graph) -> Runner:
    """Run the emitted PyTorch source of ``graph``."""
    require("torch")
    with imported(file) as module:
        return on_torch(module.load(), graph)


def on_emitted_numpy(file: Path, graph: Graph) -> Runner:
    """Run the emitted NumPy source of ``graph``."""
    with imported(file) as module:
        model = module.load()

    def run(inputs: Inputs) -> list[Any]:
        # Edited source may write to its arguments.
        result = model(*(deepcopy(inputs[value.name]) for value in graph.inputs))
        return [result] if len(graph.outputs) == 1 else list(result)

    return Runner("NumPy", run, watch=partial(watching_numpy, model))
