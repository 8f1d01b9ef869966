"""Running an ONNX model on ONNX Runtime."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphwright.runtime.extras import RejectedError, require
from graphwright.runtime.frameworks.isolation import Isolated
from graphwright.runtime.runner import FunctionRunner, Runner, RunOptions

if TYPE_CHECKING:
    from onnx import ModelProto

NAME = "ONNX Runtime"


def library() -> Any:
    return require("onnxruntime")


def start(
    model: Path | ModelProto,
    input_names: Sequence[str],
    options: RunOptions,
    *,
    external: Mapping[str, memoryview] | None = None,
    is_large: bool = False,
) -> Runner:
    """Load a model in a child process, since a damaged one can crash ONNX Runtime.

    ``external`` holds the bytes of its external data, by location, which are used where they lie.
    The weights of a model that ``is_large`` are not packed, which would copy them.
    """
    library()
    session = cache(lambda: _session(model, options, external, is_large))

    def serve(inputs: Any) -> Any:
        """Load the model, and run it if there are inputs."""
        loaded = session()
        return None if inputs is None else loaded.run(None, dict(zip(input_names, inputs)))

    if options.benchmark:
        session()
        return FunctionRunner(serve, NAME)
    isolated = Isolated(NAME, serve)
    try:
        isolated(None)
    except Exception as error:
        raise RejectedError(f"{NAME} cannot load it: {error}") from error
    return FunctionRunner(isolated, NAME)


def _session(
    model: Path | ModelProto,
    options: RunOptions,
    external: Mapping[str, memoryview] | None,
    is_large: bool,
) -> Any:
    onnxruntime = library()
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = 4, options.threads or 0
    if not options.benchmark:
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Has the optimiser avoid 8-bit products that saturate on x86 processors without VNNI.
        settings.add_session_config_entry("session.x64quantprecision", "1")
    if not (options.optimised or options.benchmark):
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if is_large:
        settings.add_session_config_entry("session.disable_prepacking", "1")
    if external:
        settings.add_session_config_entry(
            "session.use_external_initializer_file_buffers_directly", "1"
        )
        buffers = list(external.values())
        settings.add_external_initializers_from_files_in_memory(
            list(external), buffers, list(map(len, buffers))
        )
    given = _BytesPath(model) if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(
        given, settings, ["CPUExecutionProvider"], enable_fallback=False
    )


@dataclass(frozen=True)
class _BytesPath:
    """ONNX Runtime takes a path that is not UTF-8 only as bytes, and bare bytes for a model."""

    path: Path

    def __fspath__(self) -> bytes:
        return os.fsencode(self.path)
