"""``load``, and the keywords for reading a source that every command shares."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from graphwright import frontends
from graphwright.errors import InputError
from graphwright.frontends.common.shapes import parse_shape
from graphwright.frontends.common.source import ReadOptions
from graphwright.ir import Graph
from graphwright.runtime.runner import Inputs

if TYPE_CHECKING:
    from onnx import ModelProto

SourceLike: TypeAlias = "str | os.PathLike[str] | ModelProto | Graph"
Shapes: TypeAlias = Mapping[str, str | Sequence[int | str]]

TRACERS = ("torch", "own")


def read_options(
    shapes: Shapes | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    weights: str | os.PathLike[str] | None = None,
    tracer: str | None = None,
    data: Inputs | None = None,
    *,
    fix: Mapping[str, Any] | None = None,
    state: Mapping[str, str] | None = None,
    task: str | None = None,
    dtype: str | None = None,
    signature: str | None = None,
) -> ReadOptions:
    """The keywords of ``load``, checked."""
    if not isinstance(shapes, Mapping | None):
        raise InputError(f"the shapes must be a dict by input name, not {type(shapes).__name__}")
    parsed = {name: parse_shape(shape) for name, shape in (shapes or {}).items()}
    if tracer is not None and tracer not in TRACERS:
        raise InputError(f"there is no tracer {tracer!r}; choose {' or '.join(TRACERS)}")
    if not isinstance(data, Mapping | None):
        raise InputError(f"the inputs must be a dict by name, not {type(data).__name__}")
    file = None if weights is None else Path(weights).expanduser()
    if not isinstance(fix, Mapping | None):
        raise InputError(f"fix must be a dict of values by input name, not {type(fix).__name__}")
    if not isinstance(state, Mapping | None) or not all(
        isinstance(name, str) for name in (state or {}).values()
    ):
        raise InputError("state must be a dict of input names by output name")
    return ReadOptions(
        parsed,
        _names(inputs),
        _names(outputs),
        file,
        tracer,
        data or {},
        fix=dict(fix or {}),
        state=dict(state or {}),
        task=None if task is None else str(task),
        signature=None if signature is None else str(signature),
        dtype=None if dtype is None else str(dtype).removeprefix("torch."),
    )


def _names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def load(
    source: SourceLike,
    *,
    shapes: Shapes | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    weights: str | os.PathLike[str] | None = None,
    tracer: str | None = None,
    data: Inputs | None = None,
    fix: Mapping[str, Any] | None = None,
    state: Mapping[str, str] | None = None,
    task: str | None = None,
    dtype: str | None = None,
    signature: str | None = None,
) -> Graph:
    """Read a model from a path or an ``onnx.ModelProto``.

    ``shapes`` fixes or names the sizes of inputs, as in ``{"x": ("batch", 3, 224, 224)}``.
    ``inputs`` and ``outputs`` cut the graph at the values that they name. ``weights``,
    ``tracer`` and the example ``data`` are for a source of the form ``net.py:Name``. ``fix``
    turns inputs into constants, and ``state`` names for an output the input that it is next call.
    ``task`` and ``dtype`` are for a transformers or timm model, and ``signature`` picks one of
    those of a TFLite file or a SavedModel.
    """
    options = read_options(
        shapes,
        inputs,
        outputs,
        weights,
        tracer,
        data,
        fix=fix,
        state=state,
        task=task,
        dtype=dtype,
        signature=signature,
    )
    opened = frontends.open(source, options)
    for note in opened.notes:
        warnings.warn(note, stacklevel=2)
    return opened.graph
