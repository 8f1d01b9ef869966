"""Emitted folders of every target as sides of a comparison, even if they give no graph."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphwright.api.formats.base import Source
from graphwright.api.runners import Runner
from graphwright.api.shapes import parse_shape
from graphwright.api.sources import open_source
from graphwright.api.targets import TARGETS
from graphwright.api.verification.verdict import describe
from graphwright.errors import GraphwrightError, InputError, ModelError
from graphwright.ir import Graph, Value
from graphwright.ir.passes.resize_inputs import resize_inputs
from graphwright.runtime.extras import UnavailableError, is_installed
from graphwright.runtime.torch_engine import imported

Port = tuple[str, str, Sequence[int | str | None] | None]

_MAIN_FILES = {"model.c": "c", "Model.cs": "torchsharp", "model.py": "numpy"}
_PYTHON_TARGETS = {"torch": "pytorch", "onnx": "onnx-python"}
_TYPED = r"(.*): (\w+)\[([^\[\]]*)\]"


class OpaqueSource(Source):
    """A folder that only its own framework can run. ``graph`` has its ports and no nodes."""

    def __init__(self, file: Path, target: str, why: str = "") -> None:
        self.label, self._folder, self._target = str(file.parent), file.parent, TARGETS[target]
        self.why = why or f"graphwright does not read a {target} folder"
        read_ports = {"c": _c_ports, "torchsharp": _sharp_ports}.get(target, _python_ports)
        with _loading(self.label):
            self._whole = _signature(*read_ports(file))
        self.graph = self._whole.copy()

    def narrow(self, shapes: Any, outputs: Sequence[str]) -> None:
        """Apply ``--shape`` and ``--output``, as far as that needs no nodes."""
        graph, names = self.graph, list(dict.fromkeys(outputs or self.graph.output_names))
        for name in set(names).difference(graph.output_names):
            raise InputError(f"{self.label} has no output {name!r}, and cannot be cut inside")
        graph.set_outputs([graph.outputs[graph.output_names.index(n)] for n in names], names)
        specs = {name: parse_shape(shape) for name, shape in (shapes or {}).items()}
        resize_inputs(graph, {name: (spec.dims, spec.dtype) for name, spec in specs.items()})

    def runner(self, *, optimised: bool = False) -> Runner:
        with _loading(self.label):
            whole = self._target.runner(self._folder, self._whole)
        if self.graph.output_names == self._whole.output_names:
            return whole
        kept = [self._whole.output_names.index(name) for name in self.graph.output_names]
        return replace(whole, run=lambda inputs: [*map(whole.run(inputs).__getitem__, kept)])


def open_model(spec: Any, **options: Any) -> Source:
    """Open a source, or an emitted folder of any target. The keywords are ``open_source``'s."""
    file = _main_file(Path(spec).expanduser()) if isinstance(spec, str | Path) else None
    if file is None:
        return open_source(spec, **options)
    target, why = _target_of(file), ""
    if target == "onnx-python":
        return _open_script(file, options)
    if target == "pytorch":
        try:
            return open_source(spec, **options)
        except InputError:
            raise
        except GraphwrightError as error:
            if file.name != "model.py" or not is_installed("torch"):
                raise
            why = f"our tracer cannot read it: {error}"
    source = OpaqueSource(file, target, why)
    if not set(options.get("inputs", ())) <= {value.name for value in source.graph.inputs}:
        raise InputError(f"{source.label} cannot be cut inside, as {source.why}")
    source.narrow(options.get("shapes"), options.get("outputs", ()))
    return source


def _main_file(path: Path) -> Path | None:
    files = [path / name for name in _MAIN_FILES] if path.is_dir() else [path]
    return next((file for file in files if file.name in _MAIN_FILES and file.is_file()), None)


def _target_of(file: Path) -> str:
    """The three Python targets all write a ``model.py``, and differ in what it imports."""
    target = _MAIN_FILES[file.name]
    if file.suffix == ".py":
        text = file.read_text("utf-8-sig", "replace")
        packages = re.findall(r"^(?:import|from) (\w+)", text, re.MULTILINE)
        if "safetensors.numpy" in text and "onnx" not in packages:
            return target
        return next((to for name, to in _PYTHON_TARGETS.items() if name in packages), target)
    return target


def _open_script(file: Path, options: dict[str, Any]) -> Source:
    """The model that an onnx-python script writes, which is kept as long as the result."""
    scratch = tempfile.TemporaryDirectory(prefix="graphwright-")
    path = Path(scratch.name, "model.onnx")
    with _loading(str(file.parent)), imported(file) as script:
        script.save(path)
    source = open_source(path, **options)
    vars(source).update(label=str(file.parent), _scratch=scratch)
    return source


@contextmanager
def _loading(label: str) -> Iterator[None]:
    """The user may have edited the code, so it can fail in any way."""
    try:
        yield
    except (UnavailableError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        reason = error if isinstance(error, GraphwrightError) else describe(error)
        raise ModelError(f"{label} does not load: {reason}") from None


def _signature(inputs: Sequence[Port], outputs: Sequence[Port]) -> Graph:
    from graphwright.frontends.source.signature import port_type

    graph = Graph()
    for name, kind, sizes in inputs:
        graph.add_input(name, port_type(kind, sizes, name))
    results = [Value(port_type(kind, None, name)) for name, kind, _ in outputs]
    graph.set_outputs(results, [name for name, _, _ in outputs])
    return graph


def _python_ports(file: Path) -> tuple[list[Port], list[Port]]:
    with imported(file) as module:
        for name in {"INPUTS", "OUTPUTS"} - vars(module).keys():
            raise ModelError(f"{file.name} has no {name}, as emitted source does")
        return module.INPUTS, module.OUTPUTS


def _c_ports(file: Path) -> tuple[list[Port], list[Port]]:
    """The header lists each port in a comment, above the macro that counts them."""
    text = file.with_name("model.h").read_text("utf-8", "replace")
    sections = re.split(r"#define MODEL_(?:IN|OUT)PUT_COUNT (\d+)", text)
    inputs, outputs = (_ports(rf"/\* +\d+  {_TYPED} \*/", part) for part in sections[:4:2])
    if [str(len(inputs)), str(len(outputs))] != sections[1::2]:
        raise ModelError("the comments in model.h no longer list its inputs and outputs")
    return inputs, outputs


def _sharp_ports(file: Path) -> tuple[list[Port], list[Port]]:
    """The first comment lists the inputs. The outputs have no names, and are only counted."""
    text = file.read_text("utf-8", "replace")
    forward = re.search(r"class Model\b.*?public ([^;{}]*?) forward\(", text, re.DOTALL)
    if forward is None:
        raise ModelError("Model.cs has no class Model with a forward method")
    count = len(re.findall(r"\bTensor\b", forward[1]))
    outputs: list[Port] = [(f"output_{index}", "float32", None) for index in range(count)]
    return _ports(rf"// +{_TYPED}", text.partition("// Usage:")[0]), outputs


def _ports(pattern: str, text: str) -> list[Port]:
    ports: dict[str, Port] = {}
    for name, dtype, listed in re.findall(pattern, text):
        while name in ports:  # A comment cannot hold every character of a name.
            name += "_"
        sizes = [_size(size) for size in listed.split(", ") if size]
        ports[name] = name, dtype, None if listed == "..." else sizes
    return list(ports.values())


def _size(text: str) -> int | str | None:
    return int(text) if text.isdecimal() else None if text in ("?", "any") else text
