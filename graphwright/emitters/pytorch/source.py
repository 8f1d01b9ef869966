"""The whole of ``model.py``: docstring, imports, signature, helpers, classes and ``load``."""

from __future__ import annotations

from collections.abc import Iterable

from graphwright.emitters.program import printer
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.classes import Program, build_program
from graphwright.emitters.program.header import template_variables
from graphwright.emitters.pytorch.idioms import IdiomaticLowering
from graphwright.emitters.pytorch.lowering import prepare
from graphwright.emitters.templates import render
from graphwright.emitters.weights import DTYPE_CODES
from graphwright.errors import UnsupportedError
from graphwright.ir import Graph

_NEEDS = {
    "fake_quantize": "quantize",
    "Quantizer": "fake_quantize",
    "FakeQuantized": "fake_quantize",
    "QuantConvTranspose2d": "FakeQuantized",
    **{f"Quant{layer}": "FakeQuantized" for layer in ("Conv1d", "Conv2d", "Conv3d", "Linear")},
}
"""For a helper, the helper that it calls or extends."""


def torch_program(graph: Graph, *, flat: bool = False) -> Program:
    """Lower a copy of ``graph``. Raises ``UnsupportedError`` if torch cannot say it."""
    graph = prepare(graph)
    for value in graph.inputs + graph.outputs:
        if value.dtype.name not in DTYPE_CODES and value.dtype.kind != "c":
            raise UnsupportedError(f"PyTorch source cannot hold {value.name!r}, a {value.type}")
    program = build_program(graph, IdiomaticLowering, flat=flat, numbered=True)
    for twin, table in program.ties.items():
        program.classes[-1].setup.append(t.Store(t.Code(f"self.{table}"), place=f"self.{twin}"))
    return program


def model_source(program: Program, widened: dict[str, bool]) -> str:
    """``widened`` tells, for each weight stored as float16, whether the model has it as float32."""
    kept = [key for key, is_widened in widened.items() if not is_widened]
    used = {name for module in program.classes for name in module.globals}
    return render(
        "pytorch/model.py.jinja",
        **template_variables(program),
        modules={name.module for name in used},
        helpers=_with_needed(name.name for name in used if name.module == "helpers"),
        widens=any(widened.values()),
        kept=kept and printer.source("kept = ", kept),
        classes=[printer.class_source(x, _base(x), "Tensor") for x in program.classes],
    )


def _base(module: t.Class) -> str:
    """Only a container can reach a member whose name is a number."""
    is_numbered = any(member.name.partition(".")[0].isdecimal() for member in module.members)
    return "nn.ModuleDict" if is_numbered else "nn.Module"


def _with_needed(helpers: Iterable[str]) -> list[str]:
    """These helpers, each after the one that it needs."""
    ordered: dict[str, None] = {}
    for name in sorted(helpers):
        chain = [name]
        while chain[-1] in _NEEDS:
            chain.append(_NEEDS[chain[-1]])
        ordered.update(dict.fromkeys(reversed(chain)))
    return list(ordered)
