"""The table of sources, and ``load``."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias
from weakref import WeakKeyDictionary

from graphwright.errors import InputError, ModelError
from graphwright.files import guess_kind
from graphwright.frontends.common import hub
from graphwright.frontends.common.cache import Loaded, recall
from graphwright.frontends.common.shapes import parse_shape
from graphwright.frontends.common.source import Source, SourceOptions
from graphwright.frontends.emitted import main_file
from graphwright.ir import Graph
from graphwright.ir.limits import check_limits
from graphwright.runtime.frameworks import Inputs

if TYPE_CHECKING:
    from onnx import ModelProto

SourceLike: TypeAlias = "str | os.PathLike[str] | ModelProto"
Shapes: TypeAlias = Mapping[str, str | Sequence[int | str]]


@dataclass(frozen=True)
class Format:
    """A kind of source. Its ``module`` in ``formats`` has ``open_source(spec, options)``."""

    module: str
    description: str
    claims: Callable[[object], bool]


def _is_onnx(spec: object) -> bool:
    if isinstance(spec, str):
        return Path(spec).suffix.lower() in (".onnx", ".onnxtxt")
    return isinstance(spec, import_module("onnx").ModelProto)


def _is_program(spec: object) -> bool:
    return isinstance(spec, str) and Path(spec).suffix.lower() == ".pt2"


def _is_saved(spec: object) -> bool:
    return isinstance(spec, str) and Path(spec).suffix.lower() == ".gw"


def _is_keras(spec: object) -> bool:
    return isinstance(spec, str) and Path(spec).suffix.lower() in (".keras", ".h5", ".hdf5")


def is_named_module(spec: object) -> bool:
    """Whether ``spec`` has the form ``net.py:Name``."""
    return isinstance(spec, str) and re.fullmatch(r".*\.py:[^:/]*", spec) is not None


def _is_emitted(spec: object) -> bool:
    return isinstance(spec, str) and (spec.endswith(".py") or main_file(Path(spec)) is not None)


FORMATS = (
    Format("emitted.pytorch", "a folder that it wrote, or its model.py", _is_emitted),
    Format("onnx.source", ".onnx and .onnxtxt files", _is_onnx),
    Format("torch.module", "a PyTorch module as net.py:Name", is_named_module),
    Format("torch.pt2.source", ".pt2 files", _is_program),
    Format("keras.source", "Keras's .keras, .h5 and .hdf5 files", _is_keras),
    Format("gw", ".gw files", _is_saved),
)
TRACERS = ("torch", "own")
_WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors")

_files: WeakKeyDictionary[Graph, Sequence[Path]] = WeakKeyDictionary()


def find_format(spec: object) -> Format | None:
    return next((format_ for format_ in FORMATS if format_.claims(spec)), None)


def open_source(
    source: SourceLike,
    *,
    shapes: Shapes | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    weights: str | os.PathLike[str] | None = None,
    tracer: str | None = None,
    data: Inputs | None = None,
) -> Source:
    """Read any source, keeping what is needed to run it in its own framework."""
    return _open(*_parse(source, shapes, inputs, outputs, weights, tracer, data))


def _parse(
    source: SourceLike,
    shapes: Shapes | None,
    inputs: Sequence[str],
    outputs: Sequence[str],
    weights: str | os.PathLike[str] | None,
    tracer: str | None,
    data: Inputs | None,
) -> tuple[Format, object, SourceOptions]:
    spec = os.path.expanduser(source) if isinstance(source, str | os.PathLike) else source
    if isinstance(spec, str) and spec.startswith(hub.PREFIX):
        spec = str(hub.download(spec))
    elif isinstance(spec, str) and spec.startswith(("http://", "https://")):
        raise ModelError(f"{spec} is a URL. Download it first, or for the Hub write {hub.FORM}")
    format_ = find_format(spec)
    if format_ is None:
        raise _unreadable(spec)
    if not isinstance(shapes, Mapping | None):
        raise InputError(f"the shapes must be a dict by input name, not {type(shapes).__name__}")
    parsed = {name: parse_shape(shape) for name, shape in (shapes or {}).items()}
    if tracer is not None and tracer not in TRACERS:
        raise InputError(f"there is no tracer {tracer!r}; choose {' or '.join(TRACERS)}")
    if not isinstance(data, Mapping | None):
        raise InputError(f"the inputs must be a dict by name, not {type(data).__name__}")
    file = None if weights is None else Path(weights).expanduser()
    options = SourceOptions(parsed, _names(inputs), _names(outputs), file, tracer, data or {})
    return format_, spec, options


def _unreadable(spec: object) -> ModelError:
    """The error for what no format claims, with the likeliest way out."""
    known = "graphwright reads " + "; ".join(format_.description for format_ in FORMATS)
    if not isinstance(spec, str):
        if isinstance(spec, Graph):
            return ModelError("this takes a source, not a graph. Write it with graphwright.emit")
        if hasattr(spec, "forward"):
            return ModelError("a live PyTorch module is read with graphwright.trace")
        return ModelError(f"cannot read a {type(spec).__name__}: {known}")
    path = Path(spec)
    if not path.exists():
        return ModelError(f"there is no file {spec}")
    hint = ""
    if path.suffix.lower() in _WEIGHT_SUFFIXES:
        hint = f". Weights need their module's code: net.py:Name --weights {spec}"
    elif path.is_file():
        hint = guess_kind(path)
    return ModelError(f"cannot read {spec}: {known}{hint}")


def _open(format_: Format, spec: object, options: SourceOptions) -> Source:
    module = import_module(f"graphwright.frontends.{format_.module}")
    opened: Source = module.open_source(spec, options)
    check_limits(opened.graph)
    _files[opened.graph] = [path.absolute() for path in opened.files]
    return opened


def _names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def files_of(graph: Graph) -> list[Path]:
    """The files that ``graph`` was read from, if it came from ``load``."""
    return [path for path in _files.get(graph, ()) if path.exists()]


def load(
    source: SourceLike,
    *,
    shapes: Shapes | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    weights: str | os.PathLike[str] | None = None,
    tracer: str | None = None,
    data: Inputs | None = None,
) -> Graph:
    """Read a model from a path or an ``onnx.ModelProto``.

    ``shapes`` fixes or names the sizes of inputs, as in ``{"x": ("batch", 3, 224, 224)}``.
    ``inputs`` and ``outputs`` cut the graph at the values that they name. ``weights``,
    ``tracer`` and the example ``data`` are for a source of the form ``net.py:Name``.
    """
    format_, spec, options = _parse(source, shapes, inputs, outputs, weights, tracer, data)
    opened: Source | Loaded
    if format_.module == "onnx.source" and isinstance(spec, str):
        opened = recall(Path(spec), options, lambda: _open(format_, spec, options))
        _files[opened.graph] = [path.absolute() for path in opened.files]
    else:
        opened = _open(format_, spec, options)
    for note in opened.notes:
        warnings.warn(note, stacklevel=2)
    return opened.graph
