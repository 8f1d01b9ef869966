"""Emitted folders of every target as sides of a comparison, even if they give no graph."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphwright.api.sources import open_source
from graphwright.api.targets import TARGETS
from graphwright.errors import GraphwrightError, InputError, ModelError
from graphwright.frontends.common.shapes import by_input, parse_shape
from graphwright.frontends.common.source import Source
from graphwright.frontends.emitted import main_file, target_of
from graphwright.ir import Graph, Value
from graphwright.ir.passes.resize_inputs import resize_inputs
from graphwright.runtime.extras import UnavailableError, is_installed
from graphwright.runtime.frameworks import Runner
from graphwright.runtime.importing import imported
from graphwright.verification.verdict import describe

Port = tuple[str, str, Sequence[int | str | None] | None]

NARROWING = {"shapes": "--shape", "inputs": "--input", "outputs": "--output"}
"""The options that a side may not fit, by their keywords."""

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
        specs = by_input(specs, [value.name for value in graph.inputs])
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
    file = main_file(Path(spec).expanduser()) if isinstance(spec, str | Path) else None
    if file is None:
        return open_source(spec, **options)
    target, why = target_of(file), ""
    if file.suffix == ".py":
        try:
            return open_source(spec, **options)
        except GraphwrightError as error:
            if isinstance(error, InputError) and any(map(options.get, NARROWING)):
                raise
            if target == "onnx-python" or (target == "pytorch" and not is_installed("torch")):
                raise
            why = f"our tracer cannot read it: {error}"
    source = OpaqueSource(file, target, why)
    if not set(options.get("inputs", ())) <= {value.name for value in source.graph.inputs}:
        raise InputError(f"{source.label} cannot be cut inside, as {source.why}")
    source.narrow(options.get("shapes"), options.get("outputs", ()))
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
    from graphwright.frontends.torch.tracer.signature import port_type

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
