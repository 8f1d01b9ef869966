"""The public surface, as one line for each fact that a user's program may rest on.

A compatible change only adds lines. That is why what a call *requires* is a single line.
"""

import inspect
import io
import json
import pkgutil
import tempfile
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

import click
import numpy as np
import onnx

import graphwright as gw
from graphwright import backend
from graphwright.cli import graphwright as commands
from graphwright.runtime import torch as own_torch

PINNED = Path(__file__).parents[1] / "data" / "surface.txt"

NET = """
<ir_version: 10, opset_import: ["" : 21]>
net (float[batch, 2] x) => (float[batch, 2] y) <float[2, 2] "fc.weight" = {1, 2, 3, 4}> {
    z = Gemm <transB = 1> (x, "fc.weight")
    y = Relu (z)
}
"""
REPORTS = {
    "inspect": ["--json"],
    "bench": ["--json", "--profile", "--against", "onnxruntime", "--input", "z", "--threads", "1"],
}
"""The cut leaves bench nothing that is slow to compile."""


def _documented_members(model):
    """An example of each kind of object that the API returns, with its documented members."""
    compiled = gw.compile(model, "numpy")
    batches = compiled.batches({"x": np.ones((4, 2), np.float32)}, 2)
    with tempfile.TemporaryDirectory() as folder:
        verdict = gw.convert(model, Path(folder, "net.gw"), verify=False)
    return {
        "model": (compiled, ["__call__", "batches", "engine", "fallbacks", "run", "stream"]),
        "stream": (compiled.stream(), ["reset", "run"]),
        "batches": (batches, ["batch_size"]),
        "batch": (batches[0], ["inputs", "outputs", "rows"]),
        "verdict": (verdict, ["difference", "status"]),
        "prepared": (backend.prepare(model, engine="numpy"), ["run"]),
    }


def _parameters(name, function):
    parameters = list(inspect.signature(function).parameters.values())
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{name} requires ({', '.join(p.name for p in named if p.default is p.empty)})"
    for place, p in enumerate(parameters):
        if p.kind is p.VAR_POSITIONAL:
            yield f"{name} takes any arguments from place {place}"
        if p.kind is p.VAR_KEYWORD:
            yield f"{name} takes any keywords"
        if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD):
            yield f"{name} takes {p.name} in place {place}"
        if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD):
            has_value = p.default is not p.empty and not callable(p.default)
            default = f", by default {p.default!r}" if has_value else ""
            yield f"{name} takes {p.name} by name{default}"


def library():
    owners = {"gw": (gw, gw.__all__), "backend": (backend, backend.__all__)}
    owners |= _documented_members(onnx.parser.parse_model(NET))
    for label, (owner, members) in owners.items():
        for member in members:
            name, item = f"{label}.{member}", getattr(owner, member)
            if inspect.isclass(item):
                yield from (f"{name} is a kind of {base.__name__}" for base in item.__mro__[1:-2])
            elif callable(item):
                yield from _parameters(name, item)
            else:
                yield f"{name} exists"


def command_line():
    root = click.Context(commands, **commands.context_settings)
    for command in [commands, *commands.commands.values()]:
        name = "graphwright" if command is commands else f"graphwright {command.name}"
        parameters = command.get_params(click.Context(command, root))
        arguments = [p for p in parameters if isinstance(p, click.Argument)]
        options = [p for p in parameters if isinstance(p, click.Option)]
        required = [p.name.upper() for p in arguments if p.required]
        required += [p.opts[0] for p in options if p.required]
        yield f"{name} requires ({', '.join(required)})"
        yield from (f"{name} takes {p.name.upper()} in place {i}" for i, p in enumerate(arguments))
        for option in options:
            values = getattr(option.type, "choices", ["" if option.is_flag else "VALUE"])
            for flag in option.opts:
                yield from (f"{name} takes {flag} {value}".strip() for value in values)
                if option.multiple:
                    yield f"{name} takes {flag} more than once"


def _keys(item, path):
    if isinstance(item, dict):
        for key, value in item.items():
            yield f"{path}.{key}: {type(value).__name__}"
            yield from _keys(value, f"{path}.{key}")
    elif isinstance(item, list):
        for value in item:
            yield from _keys(value, f"{path}[]")


def json_reports():
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "net.onnxtxt")
        source.write_text(NET)
        for name, options in REPORTS.items():
            with redirect_stdout(io.StringIO()) as printed:
                commands.main([name, str(source), *options], standalone_mode=False)
            yield from _keys(json.loads(printed.getvalue()), f"graphwright {name} --json gives ")


def torch_api():
    """Of its classes' members, only those that PyTorch has too are public."""
    import torch

    found = pkgutil.walk_packages(own_torch.__path__, f"{own_torch.__name__}.")
    for module in [own_torch.__name__, *(each.name for each in found)]:
        label = module.removeprefix("graphwright.runtime.")
        yield from (f"{label}.{x}" for x in dir(import_module(module)) if not x.startswith("_"))
    for label, own, real in [
        ("torch.Tensor", own_torch.Tensor, torch.Tensor),
        ("torch.nn.Module", own_torch.nn.Module, torch.nn.Module),
    ]:
        yield from (f"{label}.{x}" for x in dir(own) if not x.startswith("_") and hasattr(real, x))


def current():
    return {*library(), *command_line(), *json_reports(), *torch_api()}


def pinned():
    return set(PINNED.read_text().splitlines())


def record():
    PINNED.write_text("".join(f"{line}\n" for line in sorted(current())))
