"""Elementwise work on one tensor of bytes is a table of 256 items, however long its chain."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from graphwright.emitters.integer_form.operands import BYTES, stored_number
from graphwright.emitters.integer_form.ops import TABLE_SIZE
from graphwright.errors import GraphwrightError
from graphwright.ir.builder import bind, op
from graphwright.ir.evaluate import run_kernel
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.ops.quantization import is_single
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import BOOL, Array

_QUANTISERS = ("QuantizeLinear", "DequantizeLinear")


class _Function(NamedTuple):
    """A tensor's item for each bit pattern of the matching byte of ``source``."""

    source: Value
    items: Array


def tabulate(graph: Graph) -> bool:
    """Replace each quantiser whose result is a function of a single tensor of bytes."""
    functions: dict[Value, _Function] = {}

    def replace(node: Node) -> Value | None:
        if (function := _function(node, functions)) is None:
            return None
        if node.kind != "QuantizeLinear" or node.output.dtype not in BYTES:
            functions[node.output] = function
            return None
        y = _looked_up(*function)
        if y is not function.source:
            functions[y] = function
        return y

    return rewrite(graph, replace, revisit=False)


def _identity(x: Value) -> _Function | None:
    if x.dtype not in (*BYTES, BOOL):
        return None
    return _Function(x, np.arange(TABLE_SIZE).astype(x.dtype))


def _function(node: Node, functions: dict[Value, _Function]) -> _Function | None:
    if node.kind in _QUANTISERS:
        if not all(map(is_single, node.operands[1:])):
            return None
    elif not node.op.elementwise or node.op.random or len(node.outputs) != 1:
        return None
    sources: set[Value] = set()
    operands: list[Array | None] = []
    for x in node.inputs:
        if x is None:
            operands.append(None)
        elif (number := stored_number(x)) is not None:
            operands.append(np.array(number, x.dtype))
        elif (function := functions.get(x) or _identity(x)) is not None:
            sources.add(function.source)
            operands.append(function.items)
        else:
            return None
    if len(sources) != 1 or (source := sources.pop()).shape != node.output.shape:
        return None
    try:
        return _Function(source, run_kernel(node, operands)[0])
    except (GraphwrightError, ValueError, ZeroDivisionError):
        return None  # The codes that it cannot take may never come.


def _looked_up(x: Value, table: Array) -> Value:
    if x.dtype == table.dtype:
        codes, low, high = np.arange(TABLE_SIZE).astype(x.dtype), table.min(), table.max()
        if np.array_equal(table, codes):
            return x
        if np.array_equal(table, np.clip(codes, low, high)):
            return op.Clip(x, low, high)
    return bind("q.Lookup", x, table=tuple(table.tolist()), dtype=table.dtype)
