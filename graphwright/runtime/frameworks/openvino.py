"""Running an ONNX file on OpenVINO, for benchmarks."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphwright.runtime.extras import require
from graphwright.runtime.runner import FunctionRunner, Runner, RunOptions

NAME = "OpenVINO"
_CONVERTER = "openvino.tools.ovc"


def library() -> Any:
    """OpenVINO without its converter, which it treats as optional: that import sends telemetry."""
    modules: dict[str, Any] = sys.modules
    if _CONVERTER in modules:
        return require("openvino")
    modules[_CONVERTER] = None
    try:
        return require("openvino")
    finally:
        del modules[_CONVERTER]


def start(file: Path, input_names: Sequence[str], options: RunOptions) -> Runner:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        "INFERENCE_NUM_THREADS": options.threads,
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than it is given.
        "ENABLE_CPU_PINNING": False,  # The calling thread serves the other engines too.
    }
    model = library().Core().compile_model(str(file), "CPU", settings)
    infer = model.create_infer_request().infer
    return FunctionRunner(
        lambda inputs: list(infer(dict(zip(input_names, inputs)), share_inputs=True).to_tuple()),
        NAME,
    )
