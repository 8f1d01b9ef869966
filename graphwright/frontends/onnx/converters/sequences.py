"""The sequence and optional ops whose ONNX form is not their IR form."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.onnx.registry import Body, Call, converter
from graphwright.ir.builder import op, subgraph
from graphwright.ir.graph import Value
from graphwright.ir.ops import control
from graphwright.ir.passes.fold_sequences import known_item
from graphwright.ir.types import INT64, SequenceType, TensorType


@converter("SequenceAt")
def sequence_at(_: Call, items: Value, position: Value) -> Value:
    """A known item is taken at once, since later nodes may need its rank."""
    return known_item(items, position) or op.SequenceAt(items, position)


@converter("SplitToSequence")
def split_to_sequence(
    _: Call, x: Value, split: Value | None = None, *, axis: int = 0, keepdims: bool = True
) -> Value:
    """The standard ignores ``keepdims`` beside a size.

    ONNX Runtime heeds it for a scalar 1, and PyTorch's exporter writes ``unbind`` that way.
    """
    if split is not None and not keepdims and split.rank == 0:
        if split.scalar is None:
            raise UnsupportedError("keepdims=0 with a computed size has no agreed meaning")
        split = None if split.scalar == 1 else split
    return op.SplitToSequence(x, split, axis=axis, keepdims=keepdims or split is not None)


@converter("SequenceMap")
def sequence_map(_: Call, first: Value, *others: Value, body: Body) -> list[Value]:
    """A Loop that appends to a sequence for each output. Tensors go to every turn whole."""
    length = op.SequenceLength(first)
    for other in filter(_is_sequence, others):
        same = op.Equal(op.SequenceLength(other), length)
        op.Check(same, message="the sequences of a SequenceMap differ in length")

    def mapped(index: Value) -> list[Value]:
        return body(*(op.SequenceAt(x, index) if _is_sequence(x) else x for x in (first, *others)))

    def turn(index: Value, going: Value, *results: Value) -> list[Value]:
        return [going, *map(op.SequenceInsert, results, mapped(index))]

    trial = subgraph([TensorType(INT64, ())], mapped)
    trial.detach()
    return control.loop(
        length, None, [op.SequenceEmpty(dtype=y.dtype) for y in trial.outputs], turn
    )


def _is_sequence(value: Value) -> bool:
    return isinstance(value.type, SequenceType)


@converter("OptionalHasElement")
def optional_has_element(_: Call, x: Value | None = None) -> Any:
    return np.False_ if x is None else op.OptionalHasElement(x)
