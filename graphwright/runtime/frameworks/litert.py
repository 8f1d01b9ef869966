"""Running a TFLite model on LiteRT."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.runtime.extras import NoKernelError, RejectedError, UnavailableError, require
from graphwright.runtime.frameworks.isolation import Isolated
from graphwright.runtime.frameworks.litert_edits import Edit, edited
from graphwright.runtime.runner import FunctionRunner, Runner, RunOptions

NAME = "LiteRT"

_UNSUPPORTED = ("unresolved custom op", "Didn't find op for builtin opcode")


def library() -> Any:
    require("ai_edge_litert", "tflite")
    return require("ai_edge_litert.interpreter", "tflite")


def start(
    model: Path | bytes,
    input_names: Sequence[str],
    options: RunOptions,
    *,
    reference: bool = False,
    delegated: bool = True,
    edit: Edit | None = None,
    tensors: Sequence[int] | None = None,
) -> Runner:
    """Load a model in a worker process, since a damaged one can crash LiteRT.

    Inputs and outputs are in the order of the first subgraph, and variables last between calls.
    ``reference`` picks the reference kernels, and otherwise XNNPACK runs what is ``delegated``.
    With ``tensors``, those are given as the outputs.
    """
    if find_spec("ai_edge_litert") is None:
        library()
    given = model.absolute() if isinstance(model, Path) else model
    usual = "AUTO" if delegated else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    arguments = given, options, "BUILTIN_REF" if reference else usual, edit, tensors
    if options.benchmark:
        return FunctionRunner(_load(*arguments), NAME)
    size = given.stat().st_size if isinstance(given, Path) else len(given)
    try:
        isolated = Isolated(NAME, _load, *arguments, size=size)
    except UnavailableError:
        raise
    except Exception as error:
        kind = NoKernelError if any(x in str(error) for x in _UNSUPPORTED) else RejectedError
        if reference and kind is NoKernelError:  # Some operators, as ROUND, have no such kernel.
            return start(model, input_names, options, delegated=False, edit=edit, tensors=tensors)
        raise kind(f"{NAME} cannot load it: {error}") from error
    return FunctionRunner(isolated, NAME)


def _load(
    model: Path | bytes,
    options: RunOptions,
    kernels: str,
    edit: Edit | None,
    tensors: Sequence[int] | None,
) -> Callable[[Sequence[Any]], list[Any]]:
    litert = library()
    content = model.read_bytes() if isinstance(model, Path) else model
    interpreter = litert.Interpreter(
        model_content=content if edit is None else edited(content, edit),
        num_threads=options.threads or 1,
        experimental_op_resolver_type=litert.OpResolverType[kernels],
        experimental_preserve_all_tensors=tensors is not None,
    )
    inputs = [slot["index"] for slot in interpreter.get_input_details()]
    outputs = tensors or [slot["index"] for slot in interpreter.get_output_details()]
    shapes: list[tuple[int, ...]] | None = None

    def run(arrays: Sequence[Any]) -> list[Any]:
        nonlocal shapes
        if shapes != (given := [np.shape(array) for array in arrays]):
            shapes = None
            for index, shape in zip(inputs, given):
                interpreter.resize_tensor_input(index, shape)
            interpreter.allocate_tensors()
            shapes = given
        for index, array in zip(inputs, arrays, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [np.asarray(interpreter.get_tensor(index)) for index in outputs]

    return run
