"""Rotary position embedding."""

from __future__ import annotations

from graphwright.ir import guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.attention import unfold_heads
from graphwright.ir.ops.rules import cast, widened
from graphwright.ir.registry import composite


def rotate(x: Value, cos: Value, sin: Value, interleaved: bool) -> Value:
    """Turn pairs of the first features of ``x``, by as many angles as ``cos`` has on its last axis.

    A pair is two neighbours if ``interleaved``, and else an item from each half.
    """
    *outer, features = x.shape
    half = cos.shape[-1]
    guards.no_less(features, 2 * half, "the size of a head")
    for table in (cos, sin):
        guards.broadcasts_to(table.shape, (*outer, half), "the table of angles")
    wide = widened(x)
    cos, sin = cast(cos, wide.dtype), cast(sin, wide.dtype)
    if interleaved:
        real, imaginary = (op.Slice(wide, [start], [2 * half], [-1], [2]) for start in (0, 1))
    else:
        real, imaginary = (op.Slice(wide, [start], [start + half], [-1]) for start in (0, half))
    parts = [real * cos - imaginary * sin, real * sin + imaginary * cos]
    if interleaved:
        pairs = op.Concat(*(op.Unsqueeze(part, [-1]) for part in parts), axis=-1)
        parts = [op.Reshape(pairs, [*outer, 2 * half])]
    if features != 2 * half:
        parts.append(op.Slice(wide, [2 * half], [features], [-1]))
    return cast(op.Concat(*parts, axis=-1) if len(parts) > 1 else parts[0], x.dtype)


@composite("RotaryEmbedding")
def rotary_embedding(
    x: Value,
    cos: Value,
    sin: Value,
    position_ids: Value | None = None,
    *,
    interleaved: bool = False,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    """``x`` has its heads merged if it has three axes. Without ids, the tables are per sample."""
    if position_ids is not None:
        cos, sin = op.Gather(cos, position_ids), op.Gather(sin, position_ids)
    guards.same(cos.rank, 3, "the rank of the angles, once they are looked up")
    heads = x if x.rank == 4 else unfold_heads(x, num_heads)
    rotated = rotary_embedding_dim or heads.shape[-1]
    guards.same(cos.shape[-1], rotated // 2, "the number of angles for each position")
    cos, sin = (op.Unsqueeze(table, [1 if x.rank == 4 else 2]) for table in (cos, sin))
    return op.Reshape(rotate(heads, cos, sin, interleaved), list(x.shape))
