"""Views of a part of one axis."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from graphwright.ir import Value, dims, op
from graphwright.ir.ops.rules import with_size
from graphwright.ir.ops.slicing import from_front
from graphwright.ir.types import INT64
from graphwright.runtime.tensors.basics.conversions import whole
from graphwright.runtime.tensors.basics.queries import existing_axis
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.errors import (
    TorchError,
    TorchIndexError,
    TorchValueError,
    unsupported,
)
from graphwright.runtime.tensors.core.layout import Layout
from graphwright.runtime.tensors.core.lowering import axis_of
from graphwright.runtime.tensors.core.numbers import as_dim, integers, number, scalar
from graphwright.runtime.tensors.core.tensor import Step, Tensor, method
from graphwright.runtime.tensors.views.making import layout_dim, listed, make_view, shaped_like

__all__ = ["chunk", "narrow", "select", "split", "split_with_sizes", "tensor_split", "unbind"]

_END = 2**63 - 1


def _spliced(base: Value, part: Value, axis: int, start: int) -> Value:
    """``base`` with ``part`` in place of as many items from ``start`` on."""
    end, size = start + part.shape[axis], base.shape[axis]
    before = [op.Slice(base, [0], [start], [axis])] if start else []
    after = [op.Slice(base, [end], [_END], [axis])] if end != size else []
    return op.Concat(*before, part, *after, axis=axis) if before or after else part


def _scattered(base: Value, part: Value, axis: int, places: Value) -> Value:
    """``base`` with ``part`` at the vector ``places`` of an axis."""
    places = op.Reshape(places, with_size((1,) * base.rank, axis, part.shape[axis]))
    return op.ScatterElements(base, op.Expand(places, list(part.shape)), part, axis=axis)


def sliced(x: Tensor, axis: int, start: Any, stop: Any, step: Any = None) -> Tensor:
    """``x[start:stop:step]`` on ``axis``."""
    start, stop = 0 if start is None else whole(start), _END if stop is None else whole(stop)
    step = 1 if step is None else whole(step)
    if isinstance(step, int) and step <= 0:
        raise TorchValueError("the step of a slice must be greater than zero: use flip")
    old, size = x.layout_, x.dims[axis]
    first = dims.minimum(dims.maximum(from_front(layout_dim(start), size), 0), size)
    is_known = all(isinstance(each, int) for each in (start, stop, step, size))
    length = len(range(size)[start:stop:step]) if is_known and isinstance(size, int) else size

    def cut(value: Value, along: int) -> Value:
        steps = None if as_dim(step) == 1 else integers([step])
        return op.Slice(value, integers([start]), integers([stop]), [along], steps)

    def restore(base: Value, part: Value) -> Value:
        if is_known and step == 1 and isinstance(first, int):
            return _spliced(base, part, axis, first)
        return _scattered(base, part, axis, cut(op.Range(0, base.shape[axis], 1), 0))

    layout = Layout(
        with_size(old.shape, axis, length),
        with_size(old.strides, axis, old.strides[axis] * layout_dim(step)),
        old.offset + first * old.strides[axis],
    )
    if as_dim(start) == 0 and as_dim(step) == 1 and as_dim(stop) in (size, _END):
        return make_view(x, layout, Step(lambda value: value, shaped_like))
    return make_view(x, layout, Step(lambda value: cut(value, axis), restore))


@method()
def select(input: Tensor, dim: int, index: Any) -> Tensor:
    axis, index, old = existing_axis(input, dim), whole(index), input.layout_
    size = input.dims[axis]
    is_known = isinstance(index, int) and isinstance(size, int)
    if is_known and not -size <= index < size:
        raise TorchIndexError(f"index {index} is out of range for axis {axis} of size {size}")
    place = from_front(layout_dim(index), size)

    def restore(base: Value, row: Value) -> Value:
        part = op.Unsqueeze(row, [axis])
        if is_known and isinstance(place, int):
            return _spliced(base, part, axis, place)
        return _scattered(base, part, axis, scalar(index, INT64))

    offset = old.offset + place * old.strides[axis]
    layout = Layout(with_size(old.shape, axis), with_size(old.strides, axis), offset)
    step = Step(lambda value: op.Gather(value, scalar(index, INT64), axis=axis), restore)
    return make_view(input, layout, step)


def _cut_axis(x: Tensor, dim: int) -> int:
    if x.ndim == 0:
        raise TorchError("a tensor with no axes cannot be cut into parts")
    return axis_of(dim, x.ndim)


@method()
def narrow(input: Tensor, dim: int, start: Any, length: Any) -> Tensor:
    axis, start, length = _cut_axis(input, dim), whole(start), whole(length)
    size = number(input.dims[axis])
    if isinstance(length, int) and length < 0:
        raise TorchError("narrow needs a length that is not negative")
    if isinstance(start, int) and isinstance(size, int) and not -size <= start <= size:
        raise TorchIndexError(f"the start {start} is out of range for an axis of size {size}")
    if as_dim(start) is None:
        start = start + size * (start < 0)
    else:
        start = number(from_front(layout_dim(start), input.dims[axis]))
    if dims.at_least(layout_dim(start) + layout_dim(length), input.dims[axis] + 1):
        raise TorchError(f"{length} items from {start} on do not fit an axis of size {size}")
    return _of_length(sliced(input, axis, start, start + length), axis, length)


def _of_length(x: Tensor, axis: int, length: Any) -> Tensor:
    """``x``, with the plain ``length`` for the clamped size that a traced slice has."""
    if as_dim(length) not in (None, x.dims[axis]):
        step = Step(
            lambda value: op.Reshape(value, with_size(value.shape, axis, layout_dim(length))),
            shaped_like,
        )
        return make_view(x, x.layout_, step)
    return x


@method()
def split_with_sizes(input: Tensor, split_sizes: Sequence[Any], dim: int = 0) -> tuple[Tensor, ...]:
    axis, sizes = _cut_axis(input, dim), listed(split_sizes)
    excess = sum(map(layout_dim, sizes)) - input.dims[axis]
    if (isinstance(excess, int) and excess) or any(isinstance(n, int) and n < 0 for n in sizes):
        raise TorchError(f"an axis of size {input.dims[axis]} cannot be split into {sizes}")
    starts = accumulate(sizes, initial=0)
    if tracing.active() is None or len(sizes) < 2:
        return tuple(narrow(input, axis, start, size) for start, size in zip(starts, sizes))
    source, old = input.value, input.layout_
    first_parts: list[Value] = []

    def parts(value: Value) -> list[Value]:
        return op.Split(value, integers(sizes), axis=axis)

    def part(index: int, start: Any) -> Tensor:
        def replay(value: Value) -> Value:
            if value is not source:
                return parts(value)[index]
            first_parts[:] = first_parts or parts(value)
            return first_parts[index]

        def restore(base: Value, new: Value) -> Value:
            pieces = parts(base)
            pieces[index] = new
            return shaped_like(base, op.Concat(*pieces, axis=axis))

        offset = old.offset + layout_dim(start) * old.strides[axis]
        return make_view(input, Layout(old.shape, old.strides, offset), Step(replay, restore))

    return tuple(map(part, range(len(sizes)), starts))


def _count(count: Any, what: str) -> int:
    if not isinstance(count, int):
        raise unsupported(f"the number of parts that {what} gives depends on a symbolic size")
    return count


@method()
def split(
    tensor: Tensor, split_size_or_sections: Any = None, dim: int = 0, *, split_size: Any = None
) -> tuple[Tensor, ...]:
    given = split_size if split_size_or_sections is None else split_size_or_sections
    if isinstance(given, Tensor) and given.ndim:
        given = given.tolist()
    if isinstance(given, Sequence):
        return split_with_sizes(tensor, given, dim)
    each, size = whole(given), tensor.dims[_cut_axis(tensor, dim)]
    if isinstance(each, int) and (each < 0 or (each == 0 and size != 0)):
        raise TorchError(f"an axis of size {size} cannot be split into parts of {each}")
    step = layout_dim(each)
    exact = 1 if size == 0 else dims.exact_quotient(size, step)
    count = dims.ceildiv(size, step) if exact is None else exact
    return _even_parts(tensor, dim, each, _count(count, "split"))


def _even_parts(x: Tensor, dim: int, each: Any, count: int) -> tuple[Tensor, ...]:
    return split_with_sizes(x, [*[each] * (count - 1), x.shape[dim] - each * (count - 1)], dim)


@method()
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """A symbolic axis must have a size that gives all the ``chunks``."""
    return chunked(input, chunks, dim, chunks)


def chunked(x: Tensor, chunks: int, dim: int, count: int) -> tuple[Tensor, ...]:
    """``chunk``, for the runs in which a symbolic axis gives ``count`` parts."""
    size = x.dims[_cut_axis(x, dim)]
    if chunks <= 0:
        raise TorchError(f"chunk needs a positive number of chunks, not {chunks}")
    each = dims.ceildiv(size, chunks)
    if isinstance(size, int) and size:
        return split(x, each, dim)
    if not isinstance(size, int) and (count < chunks or size != each * chunks):
        # An empty axis gives all the chunks.
        least = each * (count - 1) + (dims.minimum(size, 1) if count == chunks else 1)
        message = f"chunk({chunks}) was traced for a size of {size} that gives {count} parts"
        op.Check(op.GreaterOrEqual(size, least), message=message)
        if count < chunks:
            op.Check(op.LessOrEqual(size, each * count), message=message)
    return _even_parts(x, dim, number(each), count)


@method()
def tensor_split(input: Any, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    axis, given = _cut_axis(input, dim), indices_or_sections
    given = given.tolist() if isinstance(given, Tensor) else given
    if isinstance(given, Sequence):
        return tuple(sliced(input, axis, a, b) for a, b in zip([0, *given], [*given, None]))
    if _count(given, "tensor_split") <= 0:
        raise TorchError(f"tensor_split needs a positive number of sections, not {given}")
    sizes = [(input.shape[axis] + extra) // given for extra in reversed(range(given))]
    return split_with_sizes(input, sizes, axis)


@method()
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    count = _count(input.dims[existing_axis(input, dim)], "unbind")
    return tuple(select(input, dim, index) for index in range(count))
