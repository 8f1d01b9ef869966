"""The table of formats, and opening a source by it.

A format's module has ``open(spec, options)``, which gives a ``Source``. If a file can name others
that belong to it, the module also has ``companions(path)``, which lists them.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from graphwright.emitters import Target
from graphwright.errors import InputError, ModelError
from graphwright.files import first_bytes, guess_kind
from graphwright.frontends.common import cache, hub
from graphwright.frontends.common.binding import bound
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.frontends.emitted import is_written_by
from graphwright.frontends.tensorflow import is_model
from graphwright.frontends.torch import script
from graphwright.frontends.transformers import is_pretrained
from graphwright.ir import Graph
from graphwright.ir.limits import check_limits
from graphwright.ir.ports import Ports

_WEIGHT_SUFFIXES = (".ckpt", ".safetensors")
_OWN_OPTIONS = {
    "weights": "a source of the form net.py:Name, a Caffe .prototxt or a Darknet .cfg",
    "tracer": "a source of the form net.py:Name",
    **dict.fromkeys(("task", "dtype"), "a transformers or timm model"),
    "signature": "a TFLite file or a SavedModel",
}


@dataclass(frozen=True)
class Format:
    """A kind of source. It is known by its ``suffixes``, or else by ``claims``."""

    name: str
    module: str
    description: str
    suffixes: tuple[str, ...] = ()
    magic: bytes | None = None
    """A pattern for how its files start, for the hint when one has the wrong suffix."""
    claims: Callable[[Any], bool] = lambda spec: False
    takes: tuple[str, ...] = ()
    """Which it uses of ``example``, ``fix`` and the options that only some formats have."""
    runs_code: bool = False
    """Reading it runs the user's code, so it is never downloaded and never cached."""

    @property
    def is_cached(self) -> bool:
        """The cache's key leaves out the example and the fixed values."""
        return not (self.runs_code or {"example", "fix"} & set(self.takes))

    def load(self) -> Any:
        return import_module(self.module)


def _emitted(name: str, module: str, main_file: str, *takes: str) -> Format:
    """The format of the folders that the target ``name`` writes."""
    module, claims = f"{__name__}.emitted.{module}", partial(is_written_by, name, main_file)
    return Format(
        name, module, "a folder that it wrote", claims=claims, takes=takes, runs_code=True
    )


FORMATS = {
    format_.name: format_
    for format_ in (
        Format(
            "transformers",
            f"{__name__}.transformers.source",
            "a transformers or timm model, as hf://OWNER/REPO or a save_pretrained folder",
            claims=is_pretrained,
            takes=("task", "dtype"),
        ),
        _emitted("pytorch", "pytorch", "model.py", "tracer"),
        _emitted("numpy", "numpy", "model.py", "tracer"),
        _emitted("onnx-python", "onnx_python", "model.py", "tracer"),
        _emitted("c", "c", "model.c", "cross"),
        _emitted("wasm", "wasm", "model.wasm"),
        _emitted("torchsharp", "torchsharp", "Model.cs"),
        Format(
            "onnx",
            f"{__name__}.onnx.source",
            "an ONNX model",
            (".onnx", ".onnxtxt"),
            claims=lambda spec: isinstance(
                spec, getattr(sys.modules.get("onnx"), "ModelProto", ())
            ),
        ),
        Format(
            "module",
            f"{__name__}.torch.module",
            "a PyTorch module as net.py:Name",
            claims=lambda spec: (
                isinstance(spec, str) and bool(re.fullmatch(r"(?s).*\.py:[^:/(]*(\(.*)?", spec))
            ),
            takes=("weights", "tracer", "example", "fix"),
            runs_code=True,
        ),
        Format(
            "torchscript",
            f"{__name__}.torch.script.source",
            "TorchScript",
            (".pt", ".pth", ".jit", ".ptl", ".torchscript"),
            claims=script.is_live,
            takes=("example", "fix"),
        ),
        Format(
            "live-module",
            f"{__name__}.torch.module",
            "a PyTorch module in memory",
            claims=lambda spec: hasattr(spec, "named_modules") and not isinstance(spec, type),
            takes=("example", "fix"),
            runs_code=True,
        ),
        Format("pt2", f"{__name__}.torch.pt2.source", "an exported PyTorch program", (".pt2",)),
        Format(
            "keras",
            f"{__name__}.keras.source",
            "a Keras model",
            (".keras", ".h5", ".hdf5"),
            magic=rb"(?s)PK\x03\x04.{26}(metadata|config)\.json",
        ),
        Format(
            "tflite",
            f"{__name__}.tflite.source",
            "a TFLite model",
            (".tflite", ".lite"),
            magic=rb"(?s).{4}TFL3",
            takes=("signature",),
        ),
        Format(
            "tensorflow",
            f"{__name__}.tensorflow.source",
            "a TensorFlow SavedModel's folder or frozen graph (.pb)",
            claims=is_model,
            takes=("signature", "fix"),
        ),
        Format(
            "darknet",
            f"{__name__}.darknet.source",
            "a Darknet model",
            (".cfg", ".weights"),
            magic=rb"(\xef\xbb\xbf)?(\s|[#;][^\n]*\n)*\[net(work)?\]",
            takes=("weights",),
        ),
        Format(
            "caffe",
            f"{__name__}.caffe.source",
            "a Caffe model",
            (".caffemodel", ".prototxt"),
            takes=("weights",),
        ),
        Format(
            "gw",
            f"{__name__}.gw",
            "a saved graph",
            (".gw",),
            claims=lambda spec: isinstance(spec, Graph),
        ),
    )
}


def data_suffixes() -> dict[str, Format]:
    """The suffixes of the formats that are data, not code."""
    return {suffix: f for f in FORMATS.values() if not f.runs_code for suffix in f.suffixes}


def find_format(spec: Any) -> Format | None:
    suffix = Path(spec).suffix.lower() if isinstance(spec, str) else None
    return next((f for f in FORMATS.values() if suffix in f.suffixes or f.claims(spec)), None)


def resolve(source: Any) -> Any:
    """A path as text, once it is on this machine. Anything else stays as it is."""
    spec = os.path.expanduser(source) if isinstance(source, str | os.PathLike) else source
    if isinstance(spec, str) and spec.startswith(hub.PREFIX) and not is_pretrained(spec):
        return str(hub.download(spec, tuple(data_suffixes()), _companions))
    if isinstance(spec, str) and spec.startswith(("http://", "https://")):
        raise ModelError(f"{spec} is a URL. Download it first, or for the Hub write {hub.FORM}")
    return spec


def open(source: Any, options: ReadOptions) -> Source:
    """Open a path, a Hub URL or a model in memory, and read its graph if it has one."""
    return _finished(_open_format(source, options), options)


def open_parts(source: Any, options: ReadOptions) -> dict[str, Source]:
    """``open`` for a source that may be several graphs. A single one has the empty name."""
    opened = _open_format(source, options)
    is_narrowed = options.cuts or options.fix or options.state
    parts = ({} if is_narrowed else opened.parts) or {"": opened}
    return {name: _finished(part, options) for name, part in parts.items()}


def _open_format(source: Any, options: ReadOptions) -> Source:
    spec = resolve(source)
    format_ = find_format(spec)
    if format_ is None:
        raise _unknown(spec)
    for name, kind in _OWN_OPTIONS.items():
        if getattr(options, name) and name not in format_.takes:
            subject = spec if isinstance(spec, str) else format_.description
            raise InputError(f"--{name} is for {kind}, not for {subject}")

    own = replace(options, fix=options.fix if "fix" in format_.takes else {}, state={})

    def open_anew() -> Source:
        try:
            return format_.load().open(spec, own)
        except ModelError as error:
            error.args = (f"{error}{_other_format(spec, format_)}",)
            if isinstance(error, hub.NoModelError) and spec.startswith(hub.PREFIX):
                error.args = (f"{error}{hub.model_files(spec, tuple(data_suffixes()))}",)
            raise

    if not format_.is_cached or not isinstance(spec, str):
        return open_anew()
    return cache.open_cached(Path(spec), own, open_anew)


def _finished(source: Source, options: ReadOptions) -> Source:
    opened = bound(source, options)
    opened.attachments = source.attachments
    if opened.unreadable is None:
        check_limits(opened.graph)
        opened.graph.files = [path.absolute() for path in opened.files]
    return opened


def open_written(
    path: Path, target: Target, ports: Ports, options: ReadOptions | None = None
) -> Source:
    """Open what was just written with these ports. Its graph is read only if it is asked for."""
    opened: Source = FORMATS[target.opens_as].load().open(str(path), options or ReadOptions())
    opened.ports = replace(ports, state=opened.recorded_state()) if ports.state else ports
    return opened


def _companions(path: Path) -> list[str]:
    module = data_suffixes()[path.suffix.lower()].load()
    return module.companions(path) if hasattr(module, "companions") else []


def _other_format(spec: Any, expected: Format | None) -> str:
    """A sentence to end a refusal, if the file starts as those of another format do."""
    if isinstance(spec, str) and os.path.isfile(spec) and os.access(spec, os.R_OK):
        for other in FORMATS.values():
            if other is not expected and other.magic and re.match(other.magic, first_bytes(spec)):
                return f". If it is {other.description}, its name must end in {other.suffixes[0]}"
    return ""


def _unknown(spec: Any) -> ModelError:
    """The error for what no format claims, with the likeliest way out."""
    kinds = (f"{f.description} ({', '.join(f.suffixes)})" for f in FORMATS.values())
    known = "graphwright reads " + "; ".join(dict.fromkeys(x.removesuffix(" ()") for x in kinds))
    if not isinstance(spec, str):
        return ModelError(f"cannot read a {type(spec).__name__}: {known}")
    if not os.path.exists(spec):
        return ModelError(f"there is no file {spec}")
    hint = _other_format(spec, None) or (guess_kind(Path(spec)) if os.path.isfile(spec) else "")
    if Path(spec).suffix.lower() in _WEIGHT_SUFFIXES:
        hint = f". Weights need their module's code: net.py:Name --weights {spec}"
    return ModelError(f"cannot read {spec}: {known}{hint}")
