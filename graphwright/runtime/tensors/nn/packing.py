"""Packed sequences, carried as padded data and lengths, which is how the IR's layers take them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from graphwright.ir import Value, dims, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT64
from graphwright.runtime.tensors.core.errors import TorchError, missing
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import as_dim, integers, scalar
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.recurrent import swap_time_and_batch

__all__ = [
    "PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence",
    "pad_sequence",
]  # fmt: skip


@dataclass(frozen=True, eq=False, kw_only=True)
class PackedSequence:
    """``padded`` is time-major, in the batch's own order. Its padding may hold anything."""

    padded: Tensor
    lengths: Tensor
    is_padding_zero: bool = False

    def __getattr__(self, name: str) -> Any:
        raise missing("PackedSequence", name)


@lowered
def _pack(x: Value, lengths: Any, batch_first: bool) -> tuple[Value, Value]:
    counts = cast(lengths if isinstance(lengths, Value) else as_value(integers(lengths)), INT64)
    return swap_time_and_batch(x) if batch_first else x, counts


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    padded, lengths = _pack(input, lengths, batch_first)
    if not lengths.is_traced:
        counts, (steps, batch) = lengths.array, padded.dims[:2]
        if counts.shape != (batch,) or (counts < 1).any() or (counts > steps).any():
            raise TorchError(f"packing needs {batch} lengths from 1 to {steps}, not {counts}")
        if enforce_sorted and (counts[:-1] < counts[1:]).any():
            raise TorchError("lengths must be sorted in decreasing order, or enforce_sorted False")
    return PackedSequence(padded=padded, lengths=lengths)


def _pad_time(x: Value, before: Any, after: Any, value: float) -> Value:
    others = [0] * (x.rank - 1)
    return op.Pad(x, integers([before, *others, after, *others]), scalar(value, x.dtype))


@lowered
def unpack(
    x: Value,
    lengths: Value,
    is_padding_zero: bool,
    batch_first: bool,
    padding_value: float,
    total_length: Any,
) -> Value:
    """Time-major ``x`` with its padding filled in, as long as asked or as its longest sequence."""
    steps, longest = x.shape[0], op.ReduceMax(lengths)
    if padding_value != 0 or not is_padding_zero:
        live = op.Unsqueeze(op.Range(0, steps, 1), [1]) < lengths
        live = op.Reshape(live, [*x.shape[:2], *[1] * (x.rank - 2)])
        x = op.Where(live, x, scalar(padding_value, x.dtype))
    if total_length is None:
        x = op.Slice(x, [0], longest, [0])
    elif as_dim(total_length) != steps:
        message = "total_length must be at least the length of the longest sequence"
        op.Check(longest <= scalar(total_length, INT64), message=message)
        x = _pad_time(x, 0, total_length - steps, padding_value)
    return swap_time_and_batch(x) if batch_first else x


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: Any = None,
) -> tuple[Tensor, Tensor]:
    settings = sequence.is_padding_zero, batch_first, padding_value, total_length
    return unpack(sequence.padded, sequence.lengths, *settings), sequence.lengths


@lowered
def pad_sequence(
    sequences: Sequence[Value],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Value:
    if padding_side not in ("left", "right"):
        raise TorchError(f"padding_side must be left or right, not {padding_side!r}")
    longest = functools.reduce(dims.maximum, (x.shape[0] for x in sequences))
    axis, rows = int(not batch_first), []
    for x in sequences:
        gap = longest - x.shape[0]
        before, after = (gap, 0) if padding_side == "left" else (0, gap)
        rows.append(op.Unsqueeze(_pad_time(x, before, after, padding_value), [axis]))
    return op.Concat(*rows, axis=axis)


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    lengths = [x.shape[0] for x in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)
