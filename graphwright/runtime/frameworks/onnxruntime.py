"""Running an ONNX model on ONNX Runtime."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphwright.runtime.extras import NoKernelError, RejectedError, UnavailableError, require
from graphwright.runtime.frameworks.isolation import Isolated
from graphwright.runtime.runner import FunctionRunner, Runner, RunOptions

if TYPE_CHECKING:
    from onnx import ModelProto

NAME = "ONNX Runtime"

_UNSUPPORTED = re.compile("NOT_IMPLEMENTED|Unsupported model IR version|under development")
"""What it says of a valid model that needs a kernel, an IR version or an opset which it lacks."""

FileRange = tuple[str, int, int]
"""The absolute path of a file, an offset and a length."""


def library() -> Any:
    return require("onnxruntime")


def start(
    model: Path | ModelProto,
    input_names: Sequence[str],
    options: RunOptions,
    *,
    external: Mapping[str, FileRange] | None = None,
    size: int = 0,
    is_large: bool = False,
) -> Runner:
    """Load a model in a worker process, since a damaged one can crash ONNX Runtime.

    ``external`` says where the bytes of each location of external data are, which are mapped.
    ``size`` is that of the weights. If the model ``is_large`` they are not packed, which copies.
    """
    if find_spec("onnxruntime") is None:
        library()
    given = model.absolute() if isinstance(model, Path) else model.SerializeToString()
    arguments = given, list(input_names), options, external or {}, is_large
    if options.benchmark:
        return FunctionRunner(_load(*arguments), NAME)
    try:
        return FunctionRunner(Isolated(NAME, _load, *arguments, size=size), NAME)
    except UnavailableError:
        raise
    except Exception as error:
        kind = NoKernelError if _UNSUPPORTED.search(str(error)) else RejectedError
        raise kind(f"{NAME} cannot load it: {error}") from error


def _load(
    model: Path | bytes,
    input_names: Sequence[str],
    options: RunOptions,
    external: Mapping[str, FileRange],
    is_large: bool,
) -> Callable[[Sequence[Any]], list[Any]]:
    onnxruntime = library()
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = 4, options.threads or 0
    if not options.benchmark:
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Has the optimiser avoid 8-bit products that saturate on x86 processors without VNNI.
        settings.add_session_config_entry("session.x64quantprecision", "1")
        # Its plan for reusing memory takes two sizes of one name to be equal.
        settings.enable_mem_reuse = False
    if not (options.optimised or options.benchmark):
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if is_large:
        settings.add_session_config_entry("session.disable_prepacking", "1")
    mapping = cache(_map)
    buffers = [mapping(file)[at : at + length] for file, at, length in external.values()]
    if external:
        settings.add_session_config_entry(
            "session.use_external_initializer_file_buffers_directly", "1"
        )
        settings.add_external_initializers_from_files_in_memory(
            list(external), buffers, list(map(len, buffers))
        )
    given = _BytesPath(model) if isinstance(model, Path) else model
    session = onnxruntime.InferenceSession(
        given, settings, ["CPUExecutionProvider"], enable_fallback=False
    )
    session.mapped_buffers = buffers  # It reads them for as long as it lives.
    return lambda inputs: session.run(None, dict(zip(input_names, inputs)))


def _map(path: str) -> memoryview:
    with open(path, "rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


@dataclass(frozen=True)
class _BytesPath:
    """ONNX Runtime takes a path that is not UTF-8 only as bytes, and bare bytes for a model."""

    path: Path

    def __fspath__(self) -> bytes:
        return os.fsencode(self.path)
