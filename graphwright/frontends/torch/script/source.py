"""TorchScript files, and scripted or traced modules in memory, as sources."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.errors import InputError, UnsupportedError
from graphwright.frontends.common.roles import assign_roles
from graphwright.frontends.common.shapes import ShapeSpec
from graphwright.frontends.common.source import CutPoint, ReadOptions, Source
from graphwright.frontends.torch.examples import trace_narrowed
from graphwright.frontends.torch.script.archive import Saved, read_file, repacked
from graphwright.frontends.torch.script.screening import namespaces, screen
from graphwright.frontends.torch.script.signature import Signature, entry_point
from graphwright.frontends.torch.script.sizes import trace_freely
from graphwright.frontends.torch.script.tracing import Traced, finish_loading, trace
from graphwright.frontends.torch.script.values import objects
from graphwright.ir import Graph, Role, SequenceType
from graphwright.ir.ports import note_fixed_sizes
from graphwright.ir.types import is_float
from graphwright.runtime.containers import leaves
from graphwright.runtime.extras import UnavailableError, require
from graphwright.runtime.frameworks import torchscript
from graphwright.runtime.frameworks.torch import to_numpy
from graphwright.runtime.runner import FunctionRunner, Runner, RunOptions


class ScriptSource(Source):
    """A saved model, traced for the inputs that the options describe."""

    def __init__(
        self, saved: Saved, label: str, files: Sequence[Path], options: ReadOptions
    ) -> None:
        self._saved, self.label, self.files = saved, label, files
        finish_loading(saved)
        self._signature = signature = Signature(saved, options)
        self.dropped = signature.fixed

        def trace_for(shapes: Mapping[str, ShapeSpec]) -> Traced:
            return trace(signature, signature.types(shapes), options)

        if signature.needs_example:
            examples = {name: tuple(x.shape) for name, x in signature.examples.items()}
            traced = trace_freely(examples, trace_for)
        else:
            traced = trace_for(options.shapes)
        self.graph, self._layouts = note_fixed_sizes(traced.graph), traced.layouts
        if not any(x.class_.listed("__parameters__") for x in objects(saved.root)):
            _find_weights(self.graph)

    @property
    def loads_in_worker(self) -> bool:
        return True

    def runner(self, options: RunOptions) -> Runner:
        saved, names = self._saved, self.ports.input_names
        model = torchscript.Model(
            repacked(saved.members),
            entry_point(saved.root).tree.name,
            unknown_methods=screen(saved.code),
            needs_torchvision="torchvision" in namespaces(saved.code),
        )
        call = torchscript.start(model, options)
        count = len(names) - len(self.ports.state)
        types = [
            port.type for port in self.ports.outputs[: len(self.ports.outputs) + count - len(names)]
        ]

        def run(inputs: Sequence[Any]) -> list[Any]:
            held = iter(inputs[count:])
            state: torchscript.Attributes = {
                slot: layout.decode(held) for slot, layout in self._layouts.items()
            }
            result, state = call(self._signature.arguments(dict(zip(names, inputs))), state)
            after = [
                x for slot, layout in self._layouts.items() for x in layout.encode(state[slot])
            ]
            return [*_outputs(result, types), *after]

        return FunctionRunner(run, torchscript.NAME)

    def part_runner(
        self, fed: Sequence[CutPoint], wanted: Sequence[CutPoint], options: RunOptions
    ) -> Runner:
        if fed or not all(isinstance(point, int) for point in wanted):
            raise UnavailableError("TorchScript cannot start or stop at a module")
        return super().part_runner(fed, wanted, options)


def _find_weights(graph: Graph) -> None:
    """Freezing has made constants of the parameters, so only their use tells them."""
    if not any(value.name for value in graph.constants):
        for value in graph.constants:
            if is_float(value.dtype) and value.rank:
                value.role = Role.BUFFER
        assign_roles(graph)


def _outputs(result: Any, types: Sequence[Any]) -> list[Any]:
    """The leaves of ``result``, but that a list stays whole where the graph gives a sequence."""
    outputs: list[Any] = []
    pending = [result]
    while pending:
        x = pending.pop()
        is_whole = isinstance(next(iter(types[len(outputs) :]), None), SequenceType)
        if isinstance(x, list) and is_whole and all(isinstance(y, np.ndarray) for y in x):
            outputs.append(x)
        elif isinstance(x, list | tuple | dict):
            pending += reversed(x.values() if isinstance(x, dict) else x)
        elif x is not None:
            outputs.append(np.asarray(x))
    return outputs


def open(spec: Any, options: ReadOptions) -> Source:
    if isinstance(spec, str):
        saved, label, files = read_file(Path(spec)), Path(spec).name, [Path(spec)]
    else:
        saved = _read_live(spec)
        label, files = saved.root.class_.name, []
    return trace_narrowed(partial(ScriptSource, saved, label, files), options)


def trace_live(
    module: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    dynamic: Mapping[str, Mapping[int, str]],
) -> Graph:
    """``gw.trace`` for TorchScript. As for any module, arguments that are no tensors are fixed."""
    saved, data = _read_live(module), {}
    fix: dict[str, Any] = {}
    parameters = [x.arg for x in entry_point(saved.root).tree.args.args[1:]]
    if len(args) > len(parameters):
        raise InputError(f"the arguments do not suit forward, which takes {', '.join(parameters)}")
    pending = [*zip(parameters, args), *kwargs.items()]
    for name, x in pending:
        if not any(map(require("torch").is_tensor, leaves(x))):
            fix |= {} if x is None else {name: x}
        elif isinstance(x, dict | list | tuple):
            pending += [
                (f"{name}_{key}", y)
                for key, y in (x.items() if isinstance(x, dict) else enumerate(x))
            ]
        else:
            data[name] = to_numpy(x)
    shapes = {}
    for name, axes in dynamic.items():
        if name not in data or not all(-data[name].ndim <= i < data[name].ndim for i in axes):
            raise InputError(
                f"dynamic names {name!r} or an axis of it, but the inputs are {', '.join(data)}"
            )
        named = {axis % data[name].ndim: size for axis, size in axes.items()}
        shapes[name] = ShapeSpec(tuple(named.get(i, n) for i, n in enumerate(data[name].shape)))
    return ScriptSource(saved, "", [], ReadOptions(shapes, example=data, fix=fix)).graph


def _read_live(module: Any) -> Saved:
    """A module in memory is saved, so that nothing which is done with it can change it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "module.pt")
        try:
            with warnings.catch_warnings(action="ignore"):  # torch.jit is deprecated.
                require("torch").jit.save(module, str(path))
        except RuntimeError as error:
            reason = str(error).strip().partition("\n")[0]
            raise UnsupportedError(f"this TorchScript module cannot be saved: {reason}") from None
        return read_file(path)
