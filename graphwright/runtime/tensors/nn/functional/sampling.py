"""Sampling images at given points, and moving pixels between space and channels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphwright.ir import Value, dims, guards, op
from graphwright.ir.builder import as_value, bind
from graphwright.ir.ops.rules import cast
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import as_dim, integers
from graphwright.runtime.tensors.nn.functional.arguments import choice, floating

__all__ = ["affine_grid", "channel_shuffle", "grid_sample", "pixel_shuffle", "pixel_unshuffle"]

_MODES = {"bilinear": "linear", "bicubic": "cubic", "nearest": "nearest"}


@lowered
def grid_sample(
    input: Value,
    grid: Value,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Value:
    if (mode, padding_mode) == ("nearest", "reflection") and not align_corners:
        # torch reflects before it rounds, which sends ties the other way about an edge.
        folded = 1 - op.Abs(grid - 1 - op.Floor((grid + 1) / 4) * 4)
        grid, padding_mode = op.Where(op.Abs(grid) <= 1, grid, folded), "border"
    return op.GridSample(
        floating(input),
        grid,
        mode=_MODES[choice(mode, _MODES, "mode")],
        padding_mode=padding_mode,
        align_corners=bool(align_corners),
    )


@lowered
def affine_grid(theta: Value, size: Sequence[Any], align_corners: bool | None = None) -> Value:
    counts = [as_dim(count) for count in size[2:]]
    if align_corners and not all(count is not None and dims.at_least(count, 2) for count in counts):
        # torch puts a lone item in the middle, so its axis adds nothing.
        has_corners = as_value(integers([*size[:1:-1], 2])) > 1
        theta = theta * cast(has_corners, theta.dtype)
    return op.AffineGrid(floating(theta), integers(size), align_corners=bool(align_corners))


def _on_images(kind: str, x: Value, blocksize: int) -> Value:
    """An op on four axes, applied whatever axes stand before the channels."""
    guards.no_less(x.rank, 3, "the rank of the input")
    outer = x.shape[:-3]
    images = x if x.rank == 4 else op.Reshape(x, [dims.product(outer), *x.shape[-3:]])
    y = bind(kind, images, blocksize=blocksize, mode="CRD")
    return y if x.rank == 4 else op.Reshape(y, [*outer, *y.shape[1:]])


@lowered
def pixel_shuffle(input: Value, upscale_factor: int) -> Value:
    return _on_images("DepthToSpace", input, upscale_factor)


@lowered
def pixel_unshuffle(input: Value, downscale_factor: int) -> Value:
    return _on_images("SpaceToDepth", input, downscale_factor)


@lowered
def channel_shuffle(input: Value, groups: int) -> Value:
    batch, channels, *sizes = input.shape
    grouped = op.Reshape(input, [batch, groups, channels // groups, dims.product(sizes)])
    return op.Reshape(op.Transpose(grouped, perm=(0, 2, 1, 3)), list(input.shape))
