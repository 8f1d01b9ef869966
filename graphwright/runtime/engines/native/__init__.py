"""The native engine: generated C, compiled once and cached."""

from __future__ import annotations

from graphwright.emitters import Lowered, WriteOptions, c
from graphwright.ir import Graph
from graphwright.runtime.engines.native.engine import NativeEngine
from graphwright.runtime.engines.native.programs import Prepared
from graphwright.runtime.runner import Runner, RunOptions
from graphwright.runtime.toolchain import has_compiler, usable_cores


def start(graph: Graph | Prepared, options: RunOptions) -> Runner:
    return NativeEngine(graph, options.threads or usable_cores())


def spells(kind: str, options: WriteOptions) -> bool:
    """As for a target: ``ops`` reports on this engine beside them."""
    return c.spells(kind)


def lower(graph: Graph, options: WriteOptions) -> Lowered:
    """What ``ops`` says of ``graph``. The engine refuses nothing."""
    from graphwright.ir.passes.legalize import describe  # A warm start imports no pass.

    remark = "wholly in C"
    if hosted := c.generate(graph).hosted:
        remark = f"and leaves these to NumPy\n{describe(dict.fromkeys(hosted, ''))}"
    lack = "" if has_compiler() else "\n  It needs a C compiler, and found none."
    return Lowered(remark=remark + lack)
