"""Views, copies, indexing and creation, where ATen's form differs from the Python API's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.registry import Lowering, copied, current_node, lowers
from graphwright.ir import Value, op
from graphwright.runtime import torch as api
from graphwright.runtime.tensors.core.aliasing import copy_of
from graphwright.runtime.tensors.core.layout import Layout
from graphwright.runtime.tensors.core.tensor import Step
from graphwright.runtime.tensors.views.making import layout_dim, make_view, shaped_like
from graphwright.runtime.tensors.views.parts import chunked
from graphwright.runtime.tensors.views.reshapes import can_view
from graphwright.runtime.torch import Tensor

_ANY_SIZE = 7
"""Stands for a size that depends on the data, where only the pattern of strides matters."""
NO_END = 2**62

lowers("clone", "lift_fresh_copy")(copied)


@lowers("alias", "detach", "lift_fresh", "positive", "resolve_conj", "resolve_neg")
def _same(x: Tensor) -> Tensor:
    return x


def _example(node: Any) -> Any:
    """A tensor with no data and the sizes and strides that an FX node had in torch."""
    import torch

    def hints(sizes: Sequence[Any]) -> list[int]:
        known = (size if isinstance(size, int) else size.node.hint for size in sizes)
        return [_ANY_SIZE if size is None else size for size in known]

    fake = node.meta["val"]
    return torch.empty_strided(hints(fake.shape), hints(fake.stride()), device="meta")


def _view_of(x: Tensor, reshaped: Tensor) -> Tensor:
    """A view of ``x`` with the shape of ``reshaped``. Torch's strides allow it, if ours do not."""
    shape = list(reshaped.dims)
    # With the same operand, the two nodes merge. The first would else stay, to read sizes from.
    first = reshaped.value.made_by("Reshape")
    is_alike = first is not None and first.inputs[0] is x.value and first.inputs[1].dims == shape
    sizes = first.inputs[1] if first is not None and is_alike else shape
    step = Step(lambda base: op.Reshape(base, sizes), shaped_like)
    return x.viewed(lambda _: Layout.dense(shape), step)


@lowers("view.default", "_unsafe_view")
def _view(x: Tensor, size: Sequence[Any]) -> Tensor:
    return _view_of(x, api.reshape(copied(x), size))


@lowers("view_as")
def _view_as(x: Tensor, other: Tensor) -> Tensor:
    return _view(x, other.shape)


@lowers("unflatten")
def _unflatten(x: Tensor, dim: int, sizes: Sequence[Any]) -> Tensor:
    return _view_of(x, api.unflatten(copied(x), dim, sizes))


def _view_if_torch_can(x: Tensor, reshaped: Tensor) -> Tensor:
    """Later writes reach ``x`` just when they do in torch, whose strides may differ from ours."""
    node = current_node.get()
    source = _example(node.args[0])
    try:
        source.is_contiguous() or source.view(_example(node).shape)
    except RuntimeError:
        return copy_of(x, reshaped, can_view)
    return _view_of(x, reshaped)


@lowers("reshape")
def _reshape(x: Tensor, shape: Sequence[Any]) -> Tensor:
    return _view_if_torch_can(x, api.reshape(copied(x), shape))


@lowers("reshape_as")
def _reshape_as(x: Tensor, other: Tensor) -> Tensor:
    return _reshape(x, other.shape)


@lowers("flatten")
def _flatten(x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    return _view_if_torch_can(x, api.flatten(copied(x), start_dim, end_dim))


@lowers("contiguous")
def _contiguous(x: Tensor) -> Tensor:
    """``x`` itself, unless torch has moved its items."""
    node = current_node.get()
    if _example(node.args[0]).stride() == _example(node).stride():
        return x
    order = Layout(x.dims, tuple(_example(node).stride())).order
    return copy_of(x, copied(x), lambda old, _: old.is_dense(order))


@lowers("chunk", "unsafe_chunk")
def _chunk(x: Tensor, chunks: int, dim: int = 0) -> Any:
    return chunked(x, chunks, dim, len(current_node.get().meta["val"]))


@lowers("tensor_split.tensor_indices_or_sections")
def _split_at(x: Tensor, ends: Any, dim: int = 0) -> Any:
    """torch may know the number of parts where our sizes do not show it."""
    node = current_node.get(None)
    if ends.ndim and node is not None and isinstance(parts := node.meta["val"], list | tuple):
        ends = ends.reshape(len(parts) - 1)
    return api.tensor_split(x, ends, dim)


@lowers("as_strided")
def _as_strided(x: Tensor, size: Any, stride: Any, storage_offset: Any = None) -> Tensor:
    source = _example(current_node.get().args[0])
    if source.is_contiguous() and x.is_contiguous():
        return x.as_strided(size, stride, storage_offset)
    order = sorted(range(source.ndim), key=lambda axis: -source.stride(axis))
    if storage_offset is not None or not source.permute(order).is_contiguous():
        raise UnsupportedError("as_strided needs a tensor without gaps")

    def replay(base: Value) -> Value:
        return Tensor.from_value(op.Transpose(base, perm=order)).as_strided(size, stride).value

    layout = Layout(tuple(map(layout_dim, size)), tuple(map(layout_dim, stride)))
    return make_view(x, layout, Step(replay))


@lowers("to.dtype", "to.dtype_layout")
def _to_dtype(
    x: Tensor, dtype: Any = None, non_blocking: bool = False, copy: bool = False, *_: Any
) -> Tensor:
    result = _contiguous(x) if dtype in (None, x.dtype) else x.to(dtype)
    return copied(result) if copy else result


@lowers("to.device")
def _to_device(x: Tensor, device: Any, *arguments: Any) -> Tensor:
    return _to_dtype(x, *arguments)


@lowers("to.other", "type_as")
def _to_other(x: Tensor, other: Tensor, *arguments: Any) -> Tensor:
    return _to_dtype(x, other.dtype, *arguments)


@lowers("_to_copy", "prims::convert_element_type")
def _to_copy(x: Tensor, dtype: Any = None) -> Tensor:
    return copied(x if dtype is None else x.to(dtype))


@lowers("copy")
def _copy(x: Tensor, source: Any, non_blocking: bool = False) -> Tensor:
    if not isinstance(source, Tensor):
        return api.full_like(x, source)
    return copied(source.to(x.dtype).expand(x.shape))


lowers("fill")(_copy)
lowers("zero")(lambda x: api.zeros_like(x))
lowers("numpy_T")(lambda x: x.permute(list(reversed(range(x.ndim)))))
lowers("mT")(lambda x: x.transpose(-2, -1))
lowers("broadcast_tensors")(lambda tensors: api.broadcast_tensors(*tensors))
lowers("meshgrid")(lambda tensors, indexing="ij": api.meshgrid(*tensors, indexing=indexing))


@lowers("scalar_tensor")
def _scalar_tensor(number: Any, dtype: Any = None) -> Tensor:
    return api.full((), number, dtype=dtype or api.float32)


@lowers("empty_strided", "empty_permuted")
def _empty(size: Sequence[Any], arrangement: Any, dtype: Any = None) -> Tensor:
    return api.zeros(size, dtype=dtype)


def _along(x: Tensor, dim: int, index: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * (dim % x.ndim), index)


@lowers("slice")
def _slice(x: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Tensor:
    end = None if isinstance(end, int) and end >= NO_END else end
    return x[_along(x, dim, slice(start, end, step))]


def _scatter_into(view: Lowering) -> Lowering:
    def lowering(x: Tensor, source: Tensor, *where: Any, **keywords: Any) -> Tensor:
        result = copied(x)
        view(result, *where, **keywords).write(source.to(x.dtype))
        return result

    return lowering


lowers("slice_scatter")(_scatter_into(_slice))
lowers("select_scatter")(_scatter_into(api.select))
lowers("diagonal_scatter")(_scatter_into(api.diagonal))
lowers("as_strided_scatter")(_scatter_into(_as_strided))


def _subscript(indices: Sequence[Tensor | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


@lowers("index.Tensor", "_unsafe_index")
def _index(x: Any, indices: Sequence[Tensor | None]) -> Tensor:
    return copied(x[_subscript(indices)])


@lowers("index_put", "_unsafe_index_put")
def _index_put(x: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Tensor:
    result = copied(x)
    if accumulate:
        return result.index_put_(indices, values, accumulate=True)
    result[_subscript(indices)] = values
    return result
