"""What each target and engine takes, as their own tables and lowering passes tell it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphwright.api.sources import SourceLike, open_source
from graphwright.emitters import c, numpy, pytorch, torchsharp
from graphwright.emitters.c import folder as c_folder
from graphwright.emitters.onnx import lowering, schemas
from graphwright.errors import InputError, UnsupportedError
from graphwright.frontends.onnx.catalog import readable_operators, standard_operators
from graphwright.ir import Graph
from graphwright.ir.passes.legalize import describe
from graphwright.ir.registry import OPS
from graphwright.runtime.toolchain import has_compiler
from graphwright.text import aligned

_LEGEND = """\
direct      it has a form of its own there, at least for the usual attributes and dtypes
decomposed  it is rewritten as other operators, which must be taken in their turn
on NumPy    the native engine leaves it to NumPy
Give a SOURCE to learn for certain whether a model is taken."""


@dataclass(frozen=True)
class Report:
    """``lacking`` says that some target that was asked about cannot take the model."""

    text: str
    lacking: bool = False


@dataclass(frozen=True)
class _Taker:
    """A target or an engine. ``judge`` describes how it takes a graph, or raises why it cannot."""

    spells: Callable[[str], bool]
    judge: Callable[[Graph], str]
    otherwise: str = "no"


def _judge_pytorch(graph: Graph) -> str:
    pytorch.prepare(graph)
    return "takes it"


def _judge_numpy(graph: Graph) -> str:
    """The engine of this name has a kernel for every op. The target lacks some dtypes."""
    try:
        numpy.prepare(graph)
    except UnsupportedError as error:
        raise UnsupportedError(f"the engine takes it, but the target does not: {error}") from None
    return "takes it"


def _judge_c(graph: Graph) -> str:
    c_folder.prepare(graph)
    return "takes it"


def _judge_torchsharp(graph: Graph) -> str:
    torchsharp.translate(graph)
    return "takes it"


def _judge_native(graph: Graph) -> str:
    verdict = "takes it, wholly in C"
    if hosted := c.generate(graph).hosted:
        verdict = f"takes it, and leaves these to NumPy\n{describe(dict.fromkeys(hosted, ''))}"
    return verdict if has_compiler() else f"{verdict}\n  It needs a C compiler, and found none."


def _takers(to: str | None, opset: int | None) -> dict[str, _Taker]:
    takers = {
        "pytorch": _Taker(pytorch.spells, _judge_pytorch),
        "onnx": _Taker(
            lambda kind: schemas.find_schema(kind, opset or schemas.NEWEST) is not None,
            lambda graph: f"takes it, at opset {lowering.lower(graph, opset).opset}",
        ),
        "ir": _Taker(lambda kind: True, lambda graph: "takes it"),
        "c": _Taker(c.spells, _judge_c),
        "native": _Taker(c.spells, _judge_native, "on NumPy"),
        "numpy": _Taker(lambda kind: OPS[kind].kernel is not None, _judge_numpy),
    }
    if to == "onnx-python":  # It takes just what onnx takes, so it has no column of its own.
        takers[to] = takers["onnx"]
    if to == "torchsharp":  # It goes by torch calls and not by ops, so it has no column either.
        takers[to] = _Taker(pytorch.spells, _judge_torchsharp)
    if opset is not None:
        lowering.check_opset(opset)
        if to not in (None, "onnx", "onnx-python"):
            raise InputError(f"--opset is for the onnx target, not for {to}")
    return takers if to is None else {to: takers[to]}


def of_targets(to: str | None = None, opset: int | None = None) -> Report:
    """A table of every operator that is read, and of how each target takes it."""
    if to == "torchsharp":
        raise InputError("what torchsharp takes depends on the torch calls in a model: give SOURCE")
    takers, readable = _takers(to, opset), readable_operators()
    rows = [["operator", *takers]]
    for operator in sorted(readable, key=lambda name: ("::" in name, name)):
        rows.append([operator, *(_form(readable[operator], taker) for taker in takers.values())])
    standard = standard_operators()
    unread = sorted(standard - readable.keys())
    count = f"graphwright reads {len(standard) - len(unread)} of {len(standard)} standard operators"
    lacks = f". It lacks {', '.join(unread)}." if unread else "."
    return Report("\n".join([*aligned(rows), "", _LEGEND, "", count + lacks]))


def _form(kind: str | None, taker: _Taker) -> str:
    if kind is not None and taker.spells(kind):
        return "direct"
    return "decomposed" if kind is None or OPS[kind].decompose else taker.otherwise


def of_model(
    source: SourceLike, to: str | None = None, opset: int | None = None, **options: Any
) -> Report:
    """Count a model's operators, and lower it for each target without writing anything."""
    takers, opened = _takers(to, opset), open_source(source, **options)
    counts = Counter(node.kind for node in opened.graph.walk())
    rows = [[kind, str(count)] for kind, count in counts.most_common()]
    lines = [f"{opened.label}, once simplified, has {counts.total()} nodes"]
    lines += [*(f"  {line}" for line in aligned(rows)), ""]
    lacking = False
    for name, taker in takers.items():
        try:
            lines.append(f"{name}: {taker.judge(opened.graph)}")
        except UnsupportedError as error:
            lines.append(f"{name}: {error}")
            lacking = True
    return Report("\n".join(lines), lacking)
