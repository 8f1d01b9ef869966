"""Views that reorder, add, drop or stretch axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphwright.ir import Value, op
from graphwright.ir.dims import Dim, at_least
from graphwright.ir.ops.axes import inverse_perm
from graphwright.runtime.tensors.basics.copies import detach
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.layout import Layout
from graphwright.runtime.tensors.core.lowering import axis_of
from graphwright.runtime.tensors.core.numbers import Symbolic, as_dim, integers
from graphwright.runtime.tensors.core.squeezed import Squeeze, Squeezed, without_axes
from graphwright.runtime.tensors.core.tensor import Step, Tensor, method
from graphwright.runtime.tensors.views.making import also_in_place, layout_dim, listed, make_view

__all__ = [
    "broadcast_to", "moveaxis", "movedim", "permute", "squeeze", "swapaxes", "swapdims", "t",
    "transpose", "unsqueeze",
]  # fmt: skip


def _distinct_axes(given: Sequence[int], rank: int) -> list[int]:
    axes = [axis_of(dim, rank) for dim in given]
    if len(set(axes)) < len(axes):
        raise TorchError(f"the dimensions {list(given)} name one axis twice")
    return axes


def _with_axes(layout: Layout, axes: Sequence[int]) -> Layout:
    shape, strides = (tuple(each[a] for a in axes) for each in (layout.shape, layout.strides))
    return Layout(shape, strides, layout.offset)


@method()
def permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    given = listed(order, dims)
    if len(given) != input.ndim:
        raise TorchError(f"permute needs {input.ndim} dimensions, but got {given}")
    perm = _distinct_axes(given, input.ndim)
    if perm == sorted(perm):
        return detach(input)
    step = Step(
        lambda x: op.Transpose(x, perm=perm),
        lambda _, view: op.Transpose(view, perm=inverse_perm(perm)),
    )
    return make_view(input, _with_axes(input.layout_, perm), step)


@method("swapaxes", "swapdims")
@also_in_place
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    a, b = axis_of(dim0, input.ndim), axis_of(dim1, input.ndim)
    return permute(input, [{a: b, b: a}.get(axis, axis) for axis in range(input.ndim)])


swapaxes = swapdims = transpose


@also_in_place
def t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise TorchError(f"t() needs a tensor with at most 2 axes, not {input.ndim}")
    return transpose(input, 0, -1)


def _transpose_matrices(x: Tensor) -> Tensor:
    if x.ndim == 1:
        raise TorchError("mT needs a matrix or a batch of matrices")
    return transpose(x, -2, -1) if x.ndim else x


Tensor.T = property(lambda x: permute(x, range(x.ndim)[::-1]))  # type: ignore[attr-defined]
Tensor.mT = Tensor.mH = property(_transpose_matrices)  # type: ignore[attr-defined]


@method("movedim", "moveaxis")
def movedim(input: Tensor, source: Any, destination: Any) -> Tensor:
    moved, places = (_distinct_axes(listed([each]), input.ndim) for each in (source, destination))
    if len(moved) != len(places):
        raise TorchError("movedim needs as many destinations as sources")
    order = [axis for axis in range(input.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved)):
        order.insert(place, axis)
    return permute(input, order[: input.ndim])


moveaxis = movedim


@also_in_place
def squeeze(input: Tensor, *axes: Any, dim: Any = None, axis: Any = None) -> Tensor:
    """A symbolic axis that the call names is expected to be 1, and any other not to be."""
    dim = axis if dim is None else dim
    named = bool(axes) or dim is not None
    chosen = _distinct_axes(listed(axes, dim), input.ndim) if named else range(input.ndim)
    trace = tracing.active()
    must_go = named and trace is not None and trace.is_emitted
    return squeezed(input, chosen, chosen if must_go else (), drops=named)


def squeezed(x: Tensor, chosen: Sequence[int], ones: Sequence[int], *, drops: bool) -> Tensor:
    """``x`` without the ``chosen`` axes that are 1. The symbolic ones in ``ones`` must be 1.

    ``drops`` says which way the others go, if what follows needs to know.
    """
    sizes = {axis: n for axis, n in enumerate(x.dims) if axis in chosen}
    free = [axis for axis, n in sizes.items() if not isinstance(n, int) and not at_least(n, 2)]
    dropped = [axis for axis, n in sizes.items() if n == 1 or (axis in free and axis in ones)]
    kept = [axis for axis in range(x.ndim) if axis not in dropped]
    result = without_axes(x, dropped) if dropped else detach(x)
    undecided = tuple(kept.index(axis) for axis in free if axis in kept)
    return Squeezed.of(result, Squeeze(undecided, drops)) if undecided else result


@also_in_place
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    axis, old = axis_of(dim, input.ndim + 1), input.layout_
    stride = old.shape[axis] * old.strides[axis] if axis < input.ndim else 1
    shape = (*old.shape[:axis], 1, *old.shape[axis:])
    layout = Layout(shape, (*old.strides[:axis], stride, *old.strides[axis:]), old.offset)
    step = Step(lambda x: op.Unsqueeze(x, [axis]), lambda _, view: op.Squeeze(view, [axis]))
    return make_view(input, layout, step)


@method("expand", "broadcast_to")
def broadcast_to(input: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    wanted, old = listed(sizes, size), input.layout_
    added = len(wanted) - input.ndim
    if added < 0:
        raise TorchError(f"{input.ndim} axes cannot be expanded to the sizes {wanted}")
    shape: list[Dim] = [*[1] * added, *input.dims]
    strides: list[Dim] = [*[0] * added, *old.strides]
    for axis in reversed(range(len(wanted))):
        have, want = shape[axis], layout_dim(wanted[axis])
        if axis < added and input.ndim:
            strides[axis] = shape[axis + 1] * strides[axis + 1]
        if want == have or (want == -1 and axis >= added):
            wanted[axis] = 1
            continue
        if isinstance(want, int) and (want < 0 or (isinstance(have, int) and have != 1)):
            raise TorchError(
                f"the shape {list(input.dims)} cannot be expanded to {listed(sizes, size)}"
            )
        shape[axis] = want
        if have == 1:
            strides[axis] = 0

    def replay(x: Value) -> Value:
        if not added and all(as_dim(each) == 1 for each in wanted):
            return x
        return op.Expand(x, integers([_kept_by_minus_one(each) for each in wanted]))

    return make_view(input, Layout(tuple(shape), tuple(strides), old.offset), Step(replay))


def _kept_by_minus_one(size: Any) -> Any:
    """A size that is read from the data may be -1, which Expand spells 1."""
    return abs(size) if isinstance(size, Symbolic) and size.dim is None else size


@method()
def expand_as(self: Tensor, other: Tensor) -> Tensor:
    return broadcast_to(self, other.shape)
