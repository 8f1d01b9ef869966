"""Other engines, each set up as somebody who wants speed from it would.

This module imports little, so that a process which measures a peer's memory can use it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphwright.runtime.extras import UnavailableError, require

_OPENVINO_CONVERTER = "openvino.tools.ovc"


@dataclass(frozen=True)
class Ready:
    """An engine with its inputs bound. ``arrays`` turns what ``run`` gave into a list of arrays."""

    run: Callable[[], Any]
    arrays: Callable[[Any], list[Any]] = list


@dataclass(frozen=True)
class Peer:
    """``start`` takes a model in the form ``reads``, inputs in its order, and a thread count."""

    title: str
    reads: str
    require: Callable[[], Any]
    start: Callable[[Path, Mapping[str, Any], int], Ready]

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn whatever the peer raises into one line."""
        try:
            yield
        except Exception as error:  # Each has error classes of its own.
            # OpenVINO puts the cause last, below the places in its own source.
            reason = str(error).strip().rpartition("\n")[2].removeprefix("-- ")
            raise UnavailableError(f"{self.title} cannot run the model: {reason}") from error


def _start_onnxruntime(file: Path, inputs: Mapping[str, Any], threads: int) -> Ready:
    onnxruntime = require("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = onnxruntime.InferenceSession(
        str(file), options, ["CPUExecutionProvider"], enable_fallback=False
    )
    return Ready(lambda: session.run(None, inputs))


def _require_openvino() -> Any:
    """OpenVINO without its converter, which it treats as optional: that import sends telemetry."""
    modules: dict[str, Any] = sys.modules
    if _OPENVINO_CONVERTER in modules:
        return require("openvino")
    modules[_OPENVINO_CONVERTER] = None
    try:
        return require("openvino")
    finally:
        del modules[_OPENVINO_CONVERTER]


def _start_openvino(file: Path, inputs: Mapping[str, Any], threads: int) -> Ready:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than it is given.
        "ENABLE_CPU_PINNING": False,  # The calling thread serves the other engines too.
    }
    model = _require_openvino().Core().compile_model(str(file), "CPU", settings)
    request = model.create_infer_request()
    return Ready(
        lambda: request.infer(inputs, share_inputs=True), lambda results: list(results.to_tuple())
    )


def _start_torch(folder: Path, inputs: Mapping[str, Any], threads: int) -> Ready:
    from graphwright.runtime.engines.torch import to_numpy, to_torch
    from graphwright.runtime.importing import imported

    torch = require("torch")
    torch.set_num_threads(threads)
    with imported(folder / "model.py") as module:
        model = module.load()
    tensors = [to_torch(x) for x in inputs.values()]

    def run() -> Any:
        with torch.inference_mode():
            return model(*tensors)

    return Ready(run, lambda y: to_numpy(y if isinstance(y, tuple) else [y]))


PEERS = {
    "onnxruntime": Peer("ONNX Runtime", "onnx", lambda: require("onnxruntime"), _start_onnxruntime),
    "openvino": Peer("OpenVINO", "onnx", _require_openvino, _start_openvino),
    "torch": Peer("PyTorch", "pytorch", lambda: require("torch"), _start_torch),
}
