"""One way to call a model, whichever framework runs it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from graphwright.api.data import is_numpy_dtype
from graphwright.api.extras import UnavailableError, require
from graphwright.ir import Graph
from graphwright.ir.types import is_float
from graphwright.runtime import compile_graph

if TYPE_CHECKING:
    from onnx import ModelProto

Inputs = Mapping[str, Any]


@dataclass(frozen=True)
class Runner:
    """``run`` gives the outputs in the graph's order. ``ours`` marks graphwright's own runtime."""

    name: str
    run: Callable[[Inputs], list[Any]]
    ours: bool = False


def on_own_runtime(graph: Graph) -> Runner:
    """Run ``graph`` on the numpy engine, which shares no code with the emitters."""
    model = compile_graph(graph, engine="numpy")
    return Runner("graphwright's runtime", lambda x: list(model.run(x).values()), ours=True)


def on_onnxruntime(model: Path | ModelProto, graph: Graph, *, optimised: bool = False) -> Runner:
    """Run a model with the inputs and outputs of ``graph``."""
    onnxruntime = require("onnxruntime")
    for value in graph.inputs + graph.outputs:
        if not is_numpy_dtype(value.dtype):
            raise UnavailableError(f"ONNX Runtime does not exchange {value.dtype} with NumPy")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Has the optimiser avoid 8-bit products that saturate on x86 processors without VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(
            str(model) if isinstance(model, Path) else model.SerializeToString(),
            options,
            ["CPUExecutionProvider"],
            enable_fallback=False,
        )
    except Exception as error:
        raise UnavailableError(f"ONNX Runtime cannot load it: {error}") from error
    return Runner("ONNX Runtime", lambda inputs: session.run(None, dict(inputs)))


def on_torch(folder: Path, graph: Graph) -> Runner:
    """Run the emitted PyTorch source of ``graph``."""
    torch = require("torch")
    model = _execute(folder / "model.py").load()

    def to_torch(x: Any) -> Any:
        if not isinstance(x, np.ndarray):
            return None if x is None else [to_torch(item) for item in x]
        if is_numpy_dtype(x.dtype):
            return torch.from_numpy(x.copy())
        wide = torch.from_numpy(x.astype(np.float32 if is_float(x.dtype) else np.int8))
        return wide.to(getattr(torch, x.dtype.name)) if is_float(x.dtype) else wide

    def to_numpy(y: Any) -> Any:
        if not isinstance(y, torch.Tensor):
            return None if y is None else [to_numpy(item) for item in y]
        dtype = np.dtype(str(y.dtype).removeprefix("torch."))
        return y.numpy(force=True) if is_numpy_dtype(dtype) else y.float().numpy().astype(dtype)

    def run(inputs: Inputs) -> list[Any]:
        with torch.no_grad():
            result = model(*(to_torch(inputs[value.name]) for value in graph.inputs))
        return [to_numpy(y) for y in ([result] if len(graph.outputs) == 1 else result)]

    return Runner("PyTorch", run)


def _execute(path: Path) -> Any:
    """Run a Python file as a module, leaving no bytecode beside it."""
    module = ModuleType("graphwright_emitted_model")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    finally:
        sys.modules.pop(module.__name__, None)
    return module
