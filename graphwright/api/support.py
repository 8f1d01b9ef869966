"""What each target and engine takes, as their own tables and lowering passes tell it."""

from __future__ import annotations

from collections import Counter
from typing import Any

from graphwright import frontends
from graphwright.api.report import Report
from graphwright.api.sources import SourceLike, read_options
from graphwright.api.strings import advising_on_strings
from graphwright.api.targets import check_options
from graphwright.emitters import TARGETS, WriteOptions
from graphwright.errors import InputError, UnsupportedError
from graphwright.ir.registry import OPS
from graphwright.runtime.engines import load_engine
from graphwright.text import aligned

_ENGINE = "native"
_LEGEND = """\
direct      it has a form of its own there, at least for the usual attributes and dtypes
decomposed  it is rewritten as other operators, which must be taken in their turn
on NumPy    the native engine leaves it to NumPy
Give a SOURCE to learn for certain whether a model is taken."""


def _modules(to: str | None, options: WriteOptions) -> dict[str, Any]:
    """The modules of the targets to report on, and that of the native engine, which is alike."""
    if to is not None:
        check_options(to, TARGETS[to].takes if to in TARGETS else (), options)
    listed = [name for name, target in TARGETS.items() if target.listed]
    names = [*listed, _ENGINE] if to is None else [to]
    return {name: TARGETS[name].load() if name in TARGETS else load_engine(name) for name in names}


def of_targets(
    to: str | None = None, opset: int | None = None, freestanding: bool = False
) -> Report:
    """A table of every operator that is read, and of how each target takes it."""
    options, catalog = (
        WriteOptions(opset, freestanding=freestanding),
        frontends.FORMATS["onnx"].load().catalog,
    )
    modules = {name: x for name, x in _modules(to, options).items() if hasattr(x, "spells")}
    if not modules:
        raise InputError(f"what {to} takes depends on more than a model's operators: give SOURCE")

    def form(kind: str | None, name: str) -> str:
        if kind is not None and modules[name].spells(kind, options):
            return "direct"
        if kind is None or OPS[kind].decompose:
            return "decomposed"
        return "on NumPy" if name == _ENGINE else "no"

    readable = catalog.readable_operators()
    rows = [["operator", *modules]]
    for operator in sorted(readable, key=lambda name: ("::" in name, name)):
        rows.append([operator, *(form(readable[operator], name) for name in modules)])
    standard = catalog.standard_operators()
    unread = sorted(standard - readable.keys())
    count = f"graphwright reads {len(standard) - len(unread)} of {len(standard)} standard operators"
    lacks = f". It lacks {', '.join(unread)}." if unread else "."
    return Report("\n".join([*aligned(rows), "", _LEGEND, "", count + lacks]))


def of_model(
    source: SourceLike,
    to: str | None = None,
    opset: int | None = None,
    freestanding: bool = False,
    **reading: Any,
) -> Report:
    """Count a model's operators, and lower it for each target without writing anything."""
    options = WriteOptions(opset, freestanding=freestanding)
    modules, opened = _modules(to, options), frontends.open(source, read_options(**reading))
    counts = Counter(node.kind for node in opened.graph.walk())
    rows = [[kind, str(count)] for kind, count in counts.most_common()]
    lines = [f"{opened.label}, once simplified, has {counts.total()} nodes"]
    lines += [*(f"  {line}" for line in aligned(rows)), ""]
    lacking = False
    for name, module in modules.items():
        try:
            with advising_on_strings(opened.graph):
                remark = module.lower(opened.graph, options).remark
            lines.append(f"{name}: takes it{remark and ', '}{remark}")
        except UnsupportedError as error:
            lines.append(f"{name}: {error}")
            lacking = True
    return Report("\n".join(lines), lacking=lacking)
