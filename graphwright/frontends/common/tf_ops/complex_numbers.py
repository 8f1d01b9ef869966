"""Complex tensors and Fourier transforms.

No target computes in complex dtypes, but a reader may treat a complex tensor like any other:
reshape it, slice it, add or multiply it. ``parts`` then does the same steps on pairs of real
numbers, and the complex nodes are left unused.
"""

from __future__ import annotations

import numpy as np

from graphwright.errors import ShapeError, UnsupportedError
from graphwright.frontends.common.tf_ops.operands import int64
from graphwright.ir import Node, Role, Value, bind, constant, guards, op
from graphwright.ir.ops.positions import as_dims
from graphwright.ir.ops.rules import item_count


def parts(x: Value) -> Value:
    """``x`` with its real and imaginary parts in a further, last axis."""
    if x.dtype.kind != "c":
        raise ShapeError(f"a complex tensor is needed, not {x.dtype}")
    return _parts(x, {})


def _parts(x: Value, done: dict[Value, Value]) -> Value:
    if x not in done:
        if x.data is not None:
            pairs = np.stack([x.data.real, x.data.imag], -1)
            done[x] = constant(pairs, x.role or Role.LITERAL, x.name)
        elif x.producer is None or x.producer.subgraphs:
            done[x] = op.ViewAsReal(x)
        elif x.producer.kind == "ViewAsComplex":
            done[x] = x.producer.inputs[0]
        else:
            node = x.producer
            given = [_parts(v, done) if v and v.dtype.kind == "c" else v for v in node.inputs]
            results = _on_pairs(node, *given)
            done.update(zip(node.outputs, results if isinstance(results, list) else [results]))
    return done[x]


def _from_front(axes: Value, rank: int) -> Value:
    return op.Where(axes < 0, axes + rank, axes)


def _on_pairs(node: Node, x: Value, *rest: Value) -> Value | list[Value]:
    """What ``node`` does, for operands whose complex ones have become pairs."""
    if node.kind in ("Add", "Sub", "Neg", "Identity", "Gather", "GatherND", "Concat", "Split"):
        return bind(node.kind, x, *rest, **node.attrs)
    if node.kind in ("Reshape", "Expand", "Tile"):
        last = [1 if node.kind == "Tile" else 2]
        return bind(node.kind, x, op.Concat(rest[0], last, axis=0), **node.attrs)
    if node.kind == "Squeeze" and rest[0] is None:
        return op.Squeeze(x)
    if node.kind in ("Squeeze", "Unsqueeze", "ReduceSum", "ReduceMean") and rest[0] is not None:
        rank = x.rank - 1 + (item_count(rest[0]) if node.kind == "Unsqueeze" else 0)
        return bind(node.kind, x, _from_front(rest[0], rank), **node.attrs)
    if node.kind == "Transpose":
        return op.Transpose(x, perm=[*node.attrs["perm"], x.rank - 1])
    if node.kind == "Slice":
        starts, ends, axes, steps = rest
        return op.Slice(x, starts, ends, axes and _from_front(axes, x.rank - 1), steps)
    if node.kind == "Pad" and rest[1] is None and rest[2] is None:
        return op.Pad(x, rest[0], None, list(range(x.rank - 1)), **node.attrs)
    if node.kind == "Where":
        return op.Where(op.Unsqueeze(x, [-1]), *rest)
    if node.kind in ("Mul", "Div"):
        (a, b), (c, d) = (op.Split(pairs, [1, 1], axis=-1) for pairs in (x, rest[0]))
        if node.kind == "Mul":
            return op.Concat(a * c - b * d, a * d + b * c, axis=-1)
        return op.Concat(a * c + b * d, b * c - a * d, axis=-1) / (c * c + d * d)
    raise UnsupportedError(f"{node.kind} of complex numbers is not supported")


def from_parts(reals: Value, imaginaries: Value) -> Value:
    shape = list(guards.broadcast_shapes(reals.shape, imaginaries.shape))
    both = (x if list(x.shape) == shape else op.Expand(x, shape) for x in (reals, imaginaries))
    return op.ViewAsComplex(op.Concat(*(op.Unsqueeze(x, [-1]) for x in both), axis=-1))


def real(x: Value) -> Value:
    return op.Gather(parts(x), 0, axis=-1)


def imag(x: Value) -> Value:
    return op.Gather(parts(x), 1, axis=-1)


def absolute(x: Value) -> Value:
    pairs = parts(x)
    return op.Sqrt(op.ReduceSum(pairs * pairs, [-1], keepdims=False))


def rfft(x: Value, fft_length: Value) -> Value:
    """Over the last axes, one for each length. They are first cut or padded to those lengths."""
    lengths = as_dims(int64(fft_length))
    guards.no_less(len(lengths), 1, "the number of lengths")
    guards.no_less(x.rank, len(lengths), "the rank of the signal")
    y = op.Unsqueeze(x, [-1])
    for axis, length in zip(reversed(range(x.rank)), reversed(lengths)):
        is_last, is_whole = axis == x.rank - 1, length == x.shape[axis]
        if is_last or not (is_whole and length == 1):
            y = op.DFT(y, None if is_whole else length, axis, onesided=is_last, precise=True)
    return op.ViewAsComplex(y)


def irfft(x: Value, fft_length: Value) -> Value:
    """The real signal of one length that has the half spectrum ``x``."""
    lengths = as_dims(int64(fft_length))
    guards.same(len(lengths), 1, "the number of lengths")
    y = op.DFT(parts(x), lengths[0], x.rank - 1, inverse=True, onesided=True, precise=True)
    return op.Squeeze(y, [-1])


def fft(x: Value, rank: int = 1, inverse: bool = False) -> Value:
    """Over the last ``rank`` axes."""
    guards.no_less(x.rank, rank, "the rank of the signal")
    y = parts(x)
    for axis in range(x.rank - rank, x.rank):
        y = op.DFT(y, None, axis, inverse=inverse, precise=True)
    return op.ViewAsComplex(y)
