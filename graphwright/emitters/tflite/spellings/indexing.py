"""Slicing, gathering, scattering and finding items."""

from __future__ import annotations

import numpy as np

from graphwright.emitters.tflite.indices import is_counter, narrow
from graphwright.emitters.tflite.model import Tensor
from graphwright.emitters.tflite.writer import MOVABLE, NUMBERS, WIDE, Writer, spelling
from graphwright.ir import Dim, Node, TensorType, Value, dims
from graphwright.ir.ops.slicing import ENDLESS, slice_spans
from graphwright.ir.types import FLOAT32, INT32, INT64


def _has_known_steps(node: Node) -> bool:
    return all(x is None or x.ints is not None for x in node.inputs[3:])


def _reverses(node: Node, axis: int) -> bool:
    x, starts, ends, _, steps = node.inputs
    is_whole = node.output.shape[axis] == x.shape[axis] or (ends.scalar or 0) <= -ENDLESS
    return bool(steps) and starts.scalar == steps.scalar == -1 and is_whole


@spelling("Slice", dtypes=MOVABLE, rank=5, supports=_has_known_steps)
def strided_slice(w: Writer, node: Node) -> None:
    x, starts, ends, _, steps = node.inputs
    spans = slice_spans(*node.inputs) or {}
    if x.dtype == FLOAT32 and len(spans) == 1 and _reverses(node, *spans):
        w.add("REVERSE_V2", [x, w.vector(list(spans))], node.output)
        return
    begins, stops = [w.size(0)] * x.rank, [w.size(0)] * x.rank
    strides, open_ended = [1] * x.rank, set(range(x.rank))
    for index, (axis, span) in enumerate(spans.items()):
        strides[axis] = step = steps.ints[index] if steps else 1
        strides[axis] = max(min(step, 2**30), -(2**30))
        if span and isinstance(span.start, int) and isinstance(span.length, int) and step > 0:
            begins[axis] = w.size(span.start)
            stops[axis] = w.size(span.start + max((span.length - 1) * step + 1, 0))
        else:
            begins[axis], stops[axis] = _bound(w, starts, index), _bound(w, ends, index)
            if step < 0:  # From before the front, the op still takes the first item.
                begins[axis] = w.same("MAXIMUM", begins[axis], w.size(-x.shape[axis]))
        open_ended.discard(axis)
    for axis in [axis for axis in open_ended if isinstance(x.shape[axis], int)]:
        stops[axis] = w.size(x.shape[axis])
        open_ended.discard(axis)
    operands = [x, _joined(w, begins), _joined(w, stops), w.vector(strides)]
    w.add("STRIDED_SLICE", operands, node.output, EndMask=sum(1 << axis for axis in open_ended))


def _bound(w: Writer, bounds: Value, index: int) -> Tensor:
    if bounds.dims is not None:
        return w.size(bounds.dims[index])
    bounds = narrow(bounds) or bounds
    if bounds.type == TensorType(INT32, (1,)):
        return w.tensor(bounds)
    item = w.add(
        "GATHER",
        [w.reshaped(bounds, [dims.product(bounds.shape)]), w.vector([index])],
        Tensor(bounds.dtype, (1,)),
        Axis=0,
    )
    limit = np.array(2**31 - 1, bounds.dtype)
    return w.cast(w.same("MAXIMUM", w.same("MINIMUM", item, limit), -limit), INT32)


def _joined(w: Writer, parts: list[Tensor]) -> Tensor:
    arrays = [part.data for part in parts if part.data is not None]
    return Tensor.of(np.concatenate(arrays)) if len(arrays) == len(parts) else w.joined(parts)


def _from_front(w: Writer, indices: Value, sizes: list[Dim]) -> Tensor:
    """TFLite takes no negative index. ``sizes`` broadcasts along the last axis of ``indices``."""
    indices = narrow(indices) or indices
    dtype = INT64 if indices.dtype.itemsize > 4 else INT32
    tensor, lengths = w.cast(indices, dtype), w.cast(w.vector(sizes), dtype)
    if tensor.data is not None and (lengths.data is not None or (tensor.data >= 0).all()):
        shifted = np.where(
            tensor.data < 0,
            tensor.data + (0 if lengths.data is None else lengths.data),
            tensor.data,
        )
        return Tensor.of(shifted.reshape(tensor.shape).astype(dtype))
    if is_counter(indices):
        return tensor
    lengths = lengths if indices.rank else w.reshaped(lengths, [])
    sign = w.same("MAXIMUM", w.same("MINIMUM", tensor, dtype.type(0)), dtype.type(-1))
    return w.same("SUB", tensor, w.same("MUL", sign, lengths))


def _has_few_index_axes(node: Node) -> bool:
    return node.inputs[1].rank <= 5 and not node.attrs.get("batch_dims")


@spelling("Gather", dtypes=MOVABLE, supports=_has_few_index_axes)
def gather(w: Writer, node: Node) -> None:
    (x, indices), axis = node.inputs, node.attrs["axis"]
    w.add("GATHER", [x, _from_front(w, indices, [x.shape[axis]])], node.output, Axis=axis)


@spelling("GatherND", dtypes=NUMBERS, supports=_has_few_index_axes)
def gather_nd(w: Writer, node: Node) -> None:
    x, indices = node.inputs
    lengths = list(x.shape[: indices.shape[-1]])
    w.add("GATHER_ND", [x, _from_front(w, indices, lengths)], node.output)


@spelling("tflite.Segments", dtypes=[FLOAT32, INT32])
def segments(w: Writer, node: Node) -> None:
    rows, ids, count = node.inputs
    name = {"add": "SUM", "mul": "PROD", "max": "MAX", "min": "MIN"}[node.attrs["reduction"]]
    w.add(f"UNSORTED_SEGMENT_{name}", [rows, ids, w.ints(count)], node.output)


@spelling("NonZero", dtypes=WIDE, supports=lambda node: node.inputs[0].rank > 0)
def nonzero(w: Writer, node: Node) -> None:
    places = w.add("WHERE", node.inputs, w.blank(INT64, node.output.shape[::-1]))
    w.add("TRANSPOSE", [places, w.vector([1, 0])], node.output)
