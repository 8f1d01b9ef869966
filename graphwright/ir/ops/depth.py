"""The ops that trade an image's depth for its height and width."""

from __future__ import annotations

from graphwright.ir import guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import check_choice, fresh_shape
from graphwright.ir.registry import composite
from graphwright.ir.types import Shape


def _image_shape(x: Value, blocksize: int, mode: str) -> Shape:
    check_choice("mode", mode, ("DCR", "CRD"))
    guards.no_less(blocksize, 1, "blocksize")
    if not x.has_rank:
        return fresh_shape(4)
    guards.same(x.rank, 4, "the number of axes")
    return x.shape


def _divided(size: Dim, divisor: int, name: str) -> Dim:
    guards.same(size % divisor, 0, f"the {name} modulo {divisor}")
    return size // divisor


def _spread_shape(x: Value, *, blocksize: int, mode: str) -> Shape:
    batch, depth, height, width = _image_shape(x, blocksize, mode)
    return batch, _divided(depth, blocksize**2, "depth"), height * blocksize, width * blocksize


@composite("DepthToSpace", shape=_spread_shape)
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, _, height, width = x.shape
    shape, block = _spread_shape(x, blocksize=blocksize, mode=mode), [blocksize] * 2
    depth = [*block, shape[1]] if mode == "DCR" else [shape[1], *block]
    perm = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    blocks = op.Reshape(x, [batch, *depth, height, width])
    return op.Reshape(op.Transpose(blocks, perm=perm), list(shape))


def _stacked_shape(x: Value, *, blocksize: int, mode: str) -> Shape:
    batch, depth, height, width = _image_shape(x, blocksize, mode)
    rows, columns = _divided(height, blocksize, "height"), _divided(width, blocksize, "width")
    return batch, depth * blocksize**2, rows, columns


@composite("SpaceToDepth", shape=_stacked_shape)
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, _, rows, columns = shape = _stacked_shape(x, blocksize=blocksize, mode=mode)
    perm = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = op.Reshape(x, [batch, x.shape[1], rows, blocksize, columns, blocksize])
    return op.Reshape(op.Transpose(blocks, perm=perm), list(shape))
