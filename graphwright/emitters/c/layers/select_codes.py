"""Bring the work on 8-bit codes between layers into the forms of its kernels and loops."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.emitters.integer_form.operands import MOST_TAPS, Quantiser, codes_of, quantiser_of
from graphwright.emitters.integer_form.ops import ARITHMETIC, exact_steps
from graphwright.ir import dims
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Graph, Node, Value, constant
from graphwright.ir.ops.quantization import rounded
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.ops.rules import cast, same_shape
from graphwright.ir.registry import composite
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT32, DType

_FEWEST_SUM_CHANNELS = 4


@composite("c.Round", shape=same_shape, dtype=lambda _, dtype, **__: dtype, elementwise=True)
def nearest_code(steps: Value, *, zero_point: int, dtype: DType, is_finite: bool) -> Value:
    """The end of a quantiser. NaN gives 0, and ``is_finite`` says that there is none."""
    return rounded(steps, constant(np.array(zero_point, dtype)), dtype)


@composite("c.ByteAveragePool")
def average_pool(x: Value, *, source: Quantiser, window: dict[str, Any]) -> Value:
    """From codes to floats, as is the sum below."""
    return bind("c.AveragePool", source.dequantize(x), window=window)


@composite("c.ByteSum")
def total(
    x: Value, *, source: Quantiser, start: int, end: int, keepdims: bool, mean: bool
) -> Value:
    """The sum or the mean over a run of axes."""
    reduce = op.ReduceMean if mean else op.ReduceSum
    return reduce(source.dequantize(x), list(range(start, end)), keepdims=keepdims)


def is_byte_quantiser(node: Node) -> bool:
    """Whether it converts bytes by one scale. Kernels look for these, so they are opened last."""
    return bool(quantiser_of(node) or quantiser_of(node, "DequantizeLinear"))


def select_byte_pool(node: Node) -> Value | None:
    """A sum or an average that reads codes, and so needs no float copy of its input."""
    if node.kind not in ("c.AveragePool", "ReduceSum", "ReduceMean"):
        return None
    turn = node.inputs[0].made_by("Transpose")
    if (found := codes_of((turn or node).inputs[0])) is None:
        return None
    x, source = found
    x = op.Transpose(x, **turn.attrs) if turn else x
    if node.kind == "c.AveragePool":
        fits = math.prod(node.attrs["window"]["kernel_shape"]) <= MOST_TAPS
        return bind("c.ByteAveragePool", x, source=source, **node.attrs) if fits else None
    axes = reduced_axes(*node.inputs)
    if not axes or axes != list(range(axes[0], axes[-1] + 1)):
        return None
    if dims.at_least(_FEWEST_SUM_CHANNELS - 1, dims.product(x.shape[axes[-1] + 1 :])):
        return None
    run = {"start": axes[0], "end": axes[-1] + 1, "mean": node.kind == "ReduceMean"}
    return bind("c.ByteSum", x, source=source, **run, **node.attrs)


def open_quantisers(graph: Graph) -> None:
    """Spell what is left of the integer form by elementwise ops, which share vector loops."""
    rewrite(graph, _with_own_dequantisers, revisit=False)
    rewrite(graph, _opened)


def _with_own_dequantisers(node: Node) -> Value | None:
    """Give an elementwise node its own dequantisers, which can then join its loop."""
    if not node.op.elementwise or len(node.outputs) != 1:
        return None
    own = {
        x: found[1].dequantize(found[0])
        for x in dict.fromkeys(node.operands)
        if x.only_consumer is None and (found := codes_of(x)) and x.shape == node.output.shape
    }
    return bind(node.kind, *(own.get(x, x) for x in node.inputs), **node.attrs) if own else None


def _opened(node: Node) -> Value | None:
    if node.kind in ARITHMETIC:
        steps = exact_steps(node.kind, *node.inputs, **node.attrs)
        return _rounded(steps, node.attrs["target"], is_finite=True)
    if not is_byte_quantiser(node):
        return None
    x = node.inputs[0]
    if (source := quantiser_of(node, "DequantizeLinear")) is not None:
        steps = cast(x, FLOAT32) - source.zero_point if source.zero_point else cast(x, FLOAT32)
        return steps if source.scale == 1 else steps * source.scale
    target = quantiser_of(node)
    assert target is not None
    return _rounded(x if target.scale == 1 else x / target.scale, target, is_finite=False)


def _rounded(steps: Value, target: Quantiser, *, is_finite: bool) -> Value:
    attrs = {"zero_point": target.zero_point, "dtype": target.dtype, "is_finite": is_finite}
    return bind("c.Round", steps, **attrs)
