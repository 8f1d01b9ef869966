"""Shapes, slices, indices and the other ops that move items."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.common.tf_ops import indexing, matrices, shaping, slicing
from graphwright.frontends.common.tf_ops.operands import fixed_int, fixed_ints, int64
from graphwright.frontends.tensorflow.registry import converter, register
from graphwright.ir import Value, constant, dims, op
from graphwright.ir.ops.positions import as_dim, counting, zeros
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, INT32, INT64, DType, Ints

_MAX_PARTS = 1 << 16


def _filled_like(x: Value, number: int) -> Value:
    return op.ConstantOfShape(shaping.shape(x, INT64), value=x.dtype.type(number))


def _lin_space(start: Value, stop: Value, count: Value) -> Value:
    steps = cast(counting(int64(count)), start.dtype)
    return start + steps * ((stop - start) / cast(op.Max(count - 1, 1), start.dtype))


def _main_diagonal(k: Value, *sizes: Value) -> None:
    if any(fixed_ints(k, "k")) or any(fixed_int(x, "a size") != -1 for x in sizes):
        raise UnsupportedError("only the main diagonal of a square matrix is supported")


def _diagonal(x: Value, k: Value, rows: Value, columns: Value, padding: Value) -> Value:
    _main_diagonal(k, rows, columns)
    places = counting(x.shape[-1])
    return op.Where(op.Equal(op.Unsqueeze(places, [1]), places), op.Unsqueeze(x, [-1]), padding)


def _diagonal_part(x: Value, k: Value, _: Value) -> Value:
    _main_diagonal(k)
    return matrices.matrix_diag_part(x)


def _set_diagonal(x: Value, diagonal: Value, k: Value) -> Value:
    _main_diagonal(k)
    return matrices.matrix_set_diag(x, diagonal)


def _stitch(*operands: Value) -> Value:
    """The first half of the operands says where the rows of the second half go."""
    indices, data = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    row = list(data[0].shape[indices[0].rank :])
    places = op.Concat(*(op.Reshape(int64(x), [-1]) for x in indices), axis=0)
    count = op.ReduceMax(op.Concat([-1], places, axis=0), keepdims=False) + 1
    y = zeros([as_dim(count), *row], data[0])
    for where, rows in zip(indices, data):
        length = dims.product(where.shape)
        y = op.ScatterND(y, op.Reshape(int64(where), [length, 1]), op.Reshape(rows, [length, *row]))
    return y


register(
    {
        "BroadcastArgs": shaping.broadcast_args,
        "BroadcastTo": shaping.broadcast_to,
        "Concat": lambda axis, *parts: shaping.concat(parts, axis),
        "ConcatV2": lambda *operands: shaping.concat(operands[:-1], operands[-1]),
        "DynamicStitch ParallelDynamicStitch": _stitch,
        "ExpandDims": shaping.expand_dims,
        "Fill": shaping.fill,
        "Gather": indexing.gather,
        "InvertPermutation": lambda x: op.ScatterElements(
            x, x, cast(counting(x.shape[0]), x.dtype)
        ),
        "LinSpace": _lin_space,
        "MatrixDiag": matrices.matrix_diag,
        "MatrixDiagPart": matrices.matrix_diag_part,
        "MatrixDiagPartV2 MatrixDiagPartV3": _diagonal_part,
        "MatrixDiagV2 MatrixDiagV3": _diagonal,
        "MatrixSetDiag": matrices.matrix_set_diag,
        "MatrixSetDiagV2 MatrixSetDiagV3": _set_diagonal,
        "OnesLike": lambda x: _filled_like(x, 1),
        "Pad PadV2": slicing.pad,
        "Range": shaping.arange,
        "Rank": lambda x: constant(np.int32(x.rank)),
        "Reshape": lambda x, shape: shaping.reshape(
            x, shape if shape.rank else op.Reshape(shape, [1])
        ),
        "ReverseV2": slicing.reverse,
        "SegmentSum": indexing.segment_sum,
        "Slice": slicing.slice_by_size,
        "SparseToDense": indexing.sparse_to_dense,
        "Tile": shaping.tile,
        "Transpose": shaping.transpose,
        "UnsortedSegmentMax": partial(indexing.unsorted_segments, "max"),
        "UnsortedSegmentMin": partial(indexing.unsorted_segments, "min"),
        "UnsortedSegmentProd": partial(indexing.unsorted_segments, "mul"),
        "UnsortedSegmentSum": partial(indexing.unsorted_segments, "add"),
        "Where": indexing.where,
        "ZerosLike": lambda x: _filled_like(x, 0),
    }
)


def _check_policy(policy: str) -> None:
    if policy == "IGNORE":
        raise UnsupportedError("ignoring indices that are out of range is not supported")


@converter("GatherNd")
def gather_nd(x: Value, indices: Value, *, bad_indices_policy: str = "") -> Value:
    _check_policy(bad_indices_policy)
    return indexing.gather_nd(x, indices)


@converter("ScatterNd")
def scatter_nd(
    indices: Value, updates: Value, shape: Value, *, bad_indices_policy: str = ""
) -> Value:
    _check_policy(bad_indices_policy)
    return indexing.scatter_nd(indices, updates, shape)


def _scatter(reduction: str, negates: bool = False) -> Callable[..., Value]:
    def scatter(x: Value, indices: Value, updates: Value, *, bad_indices_policy: str = "") -> Value:
        _check_policy(bad_indices_policy)
        rows = int64(op.Unsqueeze(indices, [1]) if indices.rank == 1 else indices)
        return op.ScatterND(x, rows, -updates if negates else updates, reduction=reduction)

    return scatter


converter("TensorScatterUpdate")(_scatter("none"))
converter("TensorScatterAdd")(_scatter("add"))
converter("TensorScatterSub")(_scatter("add", negates=True))
converter("TensorScatterMax")(_scatter("max"))
converter("TensorScatterMin")(_scatter("min"))


@converter("Shape", "ShapeN")
def shapes(*tensors: Value, out_type: DType = INT32) -> list[Value]:
    return [shaping.shape(x, out_type) for x in tensors]


@converter("Size")
def size(x: Value, *, out_type: DType = INT32) -> Value:
    return cast(op.Size(x), out_type)


@converter("Squeeze")
def squeeze(x: Value, *, squeeze_dims: Ints = ()) -> Value:
    return shaping.squeeze(x, squeeze_dims)


@converter("Pack")
def pack(*parts: Value, axis: int = 0) -> Value:
    return shaping.pack(parts, axis)


def _count(parts: int) -> int:
    if parts > _MAX_PARTS:
        raise UnsupportedError(f"it has {parts:,} results, and the limit is {_MAX_PARTS:,}")
    return parts


@converter("Unpack")
def unpack(x: Value, *, num: int, axis: int = 0) -> list[Value]:
    return shaping.unpack(x, _count(num), axis)


@converter("Split")
def split(axis: Value, x: Value, *, num_split: int) -> list[Value]:
    return shaping.split(x, _count(num_split), axis)


@converter("SplitV")
def split_by_sizes(x: Value, sizes: Value, axis: Value) -> list[Value]:
    return shaping.split_by_sizes(x, sizes, axis)


@converter("DynamicPartition")
def partition(x: Value, parts: Value, *, num_partitions: int) -> list[Value]:
    rows = op.Reshape(x, [dims.product(parts.shape), *x.shape[parts.rank :]])
    flat = op.Reshape(parts, [-1])
    return [op.Compress(rows, op.Equal(flat, i), axis=0) for i in range(_count(num_partitions))]


converter("StridedSlice")(slicing.strided_slice)


@converter("MirrorPad")
def mirror_pad(x: Value, paddings: Value, *, mode: str) -> Value:
    return slicing.mirror_pad(x, paddings, mode)


@converter("Roll")
def roll(x: Value, shifts: Value, axes: Value) -> Value:
    amounts = op.Reshape(int64(shifts), [-1])
    for place, axis in enumerate(fixed_ints(axes, "the axes")):
        length = x.shape[axis]
        places = (counting(length) - op.Gather(amounts, place)) % dims.maximum(length, 1)
        x = op.Gather(x, places, axis=axis)
    return x


@converter("GatherV2")
def gather(x: Value, indices: Value, axis: Value, *, batch_dims: int = 0) -> Value:
    return indexing.gather(x, indices, axis, batch_dims)


@converter("OneHot")
def one_hot(indices: Value, depth: Value, on: Value, off: Value, *, axis: int = -1) -> Value:
    return indexing.one_hot(indices, depth, on, off, axis)


@converter("TopKV2")
def top_k(x: Value, k: Value, *, index_type: DType = INT32) -> list[Value]:
    return indexing.top_k(x, k, index_type)


@converter("Unique", "UniqueWithCounts")
def unique(x: Value, *, out_idx: DType = INT32) -> list[Value]:
    return indexing.unique(x, out_idx)


@converter("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, seq_dim: int, batch_dim: int = 0) -> Value:
    return indexing.reverse_sequence(x, lengths, seq_dim=seq_dim, batch_dim=batch_dim)


@converter("Bucketize")
def bucketize(x: Value, *, boundaries: tuple[float, ...]) -> Value:
    wide = cast(x, FLOAT32) if x.dtype.kind in "iu" else x
    is_passed = ~(op.Unsqueeze(wide, [-1]) < np.array(boundaries, wide.dtype))
    return op.ReduceSum(cast(is_passed, INT32), [-1], keepdims=False)


@converter("LowerBound")
def lower_bound(bounds: Value, x: Value, *, out_type: DType = INT32) -> Value:
    return cast(op.SearchSorted(bounds, x), out_type)


@converter("UpperBound")
def upper_bound(bounds: Value, x: Value, *, out_type: DType = INT32) -> Value:
    return cast(op.SearchSorted(bounds, x, right=True), out_type)


@converter("Bitcast")
def bitcast(x: Value, *, type: DType) -> Value:
    if type.itemsize != x.dtype.itemsize:
        raise UnsupportedError("a bitcast to another width is not supported")
    return op.BitCast(x, to=type)
