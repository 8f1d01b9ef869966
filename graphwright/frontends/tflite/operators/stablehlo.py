"""StableHLO's gather, which takes a slice at each of some starts."""

from __future__ import annotations

from graphwright.frontends.common.tf_ops import shaping, slicing
from graphwright.frontends.common.tf_ops.operands import int64
from graphwright.frontends.tflite.operators.registry import converter
from graphwright.ir import Value, guards, op
from graphwright.ir.ops.axes import inverse_perm, move_axis, transposed
from graphwright.ir.ops.positions import clamped, counting
from graphwright.ir.ops.rules import per_channel
from graphwright.ir.types import Ints


@converter("STABLEHLO_GATHER")
def gather(
    x: Value,
    starts: Value,
    *,
    offset_dims: Ints | None,
    collapsed_slice_dims: Ints | None,
    start_index_map: Ints,
    index_vector_dim: int,
    slice_sizes: Ints,
    indices_are_sorted: bool = False,
) -> Value:
    """A start moves as far as it takes for its slice to fit."""
    guards.same(len(slice_sizes), x.rank, "the number of slice sizes")
    starts, mapped = int64(starts), guards.axis_indices(start_index_map, x.rank)
    if index_vector_dim == starts.rank:
        starts = op.Unsqueeze(starts, [-1])
    starts = move_axis(starts, index_vector_dim, -1)
    batch, count = list(starts.shape[:-1]), len(mapped)
    places, box = [], [slice_sizes[axis] for axis in mapped]
    for k, (axis, first) in enumerate(zip(mapped, shaping.unpack(starts, count, -1))):
        room = guards.no_less(x.shape[axis] - box[k], 0, "the room beside a slice")
        first = op.Reshape(clamped(first, 0, room), [*batch, *[1] * count])
        places.append(op.Expand(first + per_channel(counting(box[k]), count - k + 1), batch + box))
    order = [*mapped, *(axis for axis in range(x.rank) if axis not in mapped)]
    x = slicing.index(x, [slice(None if i in mapped else n) for i, n in enumerate(slice_sizes)])
    y = op.GatherND(transposed(x, order), shaping.pack(places, -1))
    y = transposed(y, [*range(len(batch)), *(len(batch) + i for i in inverse_perm(order))])
    if collapsed_slice_dims:
        y = op.Squeeze(y, [len(batch) + axis for axis in collapsed_slice_dims])
    offsets = guards.axis_indices(offset_dims or (), y.rank)
    guards.same(len(batch) + len(offsets), y.rank, "the number of the result's axes")
    return transposed(y, inverse_perm([*(i for i in range(y.rank) if i not in offsets), *offsets]))
