"""Operators that read or write at indices, or find them."""

from __future__ import annotations

from functools import partial

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.common.tf_ops import images, indexing, matrices
from graphwright.frontends.common.tf_ops.operands import int64
from graphwright.frontends.tflite.model import Operator
from graphwright.frontends.tflite.operators.elementwise import declared_dtype
from graphwright.frontends.tflite.operators.registry import converter
from graphwright.ir import Value, guards, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.positions import as_dim, as_scalar
from graphwright.ir.ops.rules import cast, per_channel
from graphwright.ir.types import INT32, DType

converter("GATHER_ND")(indexing.gather_nd)
converter("MATRIX_DIAG")(matrices.matrix_diag)
converter("MATRIX_SET_DIAG")(matrices.matrix_set_diag)
converter("ONE_HOT")(indexing.one_hot)
converter("REVERSE_SEQUENCE")(indexing.reverse_sequence)
converter("SCATTER_ND")(indexing.scatter_nd)
converter("SEGMENT_SUM")(indexing.segment_sum)
converter("UNSORTED_SEGMENT_MAX")(partial(indexing.unsorted_segments, "max"))
converter("UNSORTED_SEGMENT_MIN")(partial(indexing.unsorted_segments, "min"))
converter("UNSORTED_SEGMENT_PROD")(partial(indexing.unsorted_segments, "mul"))
converter("UNSORTED_SEGMENT_SUM")(partial(indexing.unsorted_segments, "add"))
converter("WHERE")(indexing.where)

_JUST_BELOW = 1 - 2.0**-24
"""A positive float32 times this is the float32 before it."""


@converter("GATHER")
def gather(x: Value, indices: Value, *, axis: int = 0, batch_dims: int = 0) -> Value:
    return indexing.gather(x, indices, axis, batch_dims)


@converter("EMBEDDING_LOOKUP")
def embedding_lookup(ids: Value, table: Value) -> Value:
    return indexing.gather(table, ids)


@converter("EMBEDDING_LOOKUP_SPARSE")
def embedding_lookup_sparse(
    ids: Value, indices: Value, dense_shape: Value, weights: Value, table: Value, *, combiner: str
) -> Value:
    """The weighted rows of a sparse tensor of ids, combined along its last axis."""
    places, sizes = (op.Slice(int64(x), [0], [-1], [-1]) for x in (indices, dense_shape))
    rows = indexing.gather(table, ids) * per_channel(weights, table.rank + 1)
    y = indexing.scatter_nd(places, rows, op.Concat(sizes, list(table.shape[1:]), axis=0))
    if combiner == "SUM":
        return y
    total = indexing.scatter_nd(places, weights if combiner == "MEAN" else weights * weights, sizes)
    total = total if combiner == "MEAN" else op.Sqrt(total)
    is_used = indexing.scatter_nd(places, op.Expand(1.0, [ids.shape[0]]), sizes) > 0
    return y / op.Unsqueeze(op.Where(is_used, total, 1), list(range(total.rank, y.rank)))


@converter("HASHTABLE_LOOKUP")
def hashtable_lookup(wanted: Value, keys: Value, values: Value) -> list[Value]:
    """The row of each key, or zeros, and whether it was found. The keys are sorted."""
    rows = op.Min(op.SearchSorted(keys, wanted), keys.shape[0] - 1)
    hits = op.Equal(op.Gather(keys, rows), wanted)
    found = op.Where(per_channel(hits, values.rank + 1), op.Gather(values, rows), 0)
    return [found, cast(hits, np.dtype(np.uint8))]


@converter("SPARSE_TO_DENSE")
def sparse_to_dense(
    indices: Value, shape: Value, values: Value, default: Value, *, validate_indices: bool = False
) -> Value:
    """LiteRT does not validate the indices either."""
    return indexing.sparse_to_dense(indices, shape, values, default)


@converter("TOPK_V2")
def top_k(x: Value, k: Value, *, operator: Operator) -> list[Value]:
    return indexing.top_k(x, k, declared_dtype(operator, 1))


@converter("UNIQUE")
def unique(x: Value, *, idx_out_type: DType = INT32) -> list[Value]:
    return indexing.unique(x, idx_out_type)[:2]


def _chosen(boxes: Value, scores: Value, most: Value, overlap: Value, least: Value) -> Value:
    """Unlike TensorFlow, LiteRT also drops a box that overlaps by exactly the threshold."""
    overlap = as_scalar(overlap)
    most = op.Where(overlap > 0, as_scalar(most), op.Min(as_scalar(most), 1))
    return images.non_max_suppression(boxes, scores, most, overlap * _JUST_BELOW, least)


def _filled(x: Value, length: Value) -> Value:
    """A vector with zeros after it, up to a length."""
    size = guards.no_less(as_dim(int64(length)), 0, "the number of boxes")
    return op.Reshape(op.Pad(x, [0, size - x.shape[0]]), [size])


@converter("NON_MAX_SUPPRESSION_V4")
def non_max_suppression_v4(
    boxes: Value, scores: Value, most: Value, overlap: Value, least: Value
) -> list[Value]:
    chosen = _chosen(boxes, scores, most, overlap, least)
    return [_filled(chosen, most), as_value(chosen.shape[0], INT32)]


@converter("NON_MAX_SUPPRESSION_V5")
def non_max_suppression_v5(
    boxes: Value, scores: Value, most: Value, overlap: Value, least: Value, sigma: Value
) -> list[Value]:
    if sigma.scalar != 0:
        raise UnsupportedError("soft suppression, with a sigma other than 0, is not supported")
    chosen = _chosen(boxes, scores, most, overlap, least)
    results = [_filled(x, most) for x in (chosen, op.Gather(scores, chosen))]
    return [*results, as_value(chosen.shape[0], INT32)]
