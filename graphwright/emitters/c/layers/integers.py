"""Calls of the kernel for 8-bit products, and of the quantisation that feeds it."""

from __future__ import annotations

import numpy as np

from graphwright.emitters.c.layers.arguments import output_and_epilogue, struct
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.views import View
from graphwright.emitters.c.writer import Writer
from graphwright.ir import dims
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.quantization import is_single
from graphwright.ir.types import FLOAT32, DType


def _on_byte_matrices(node: Node) -> bool:
    a, b, a_zero, b_zero = node.inputs
    return all(
        x.rank >= 2 and x.dtype in (np.int8, np.uint8) and (zero is None or zero.dtype == x.dtype)
        for x, zero in ((a, a_zero), (b, b_zero))
    )


def has_stored_matrix(node: Node) -> bool:
    """Whether a MatMulInteger can pack its right side once, when the model is created."""
    _, b, a_zero, b_zero = node.inputs
    return (
        _on_byte_matrices(node)
        and b.known is not None
        and b.rank == 2
        and (a_zero is None or is_single(a_zero))
        and (b_zero is None or (b_zero.known is not None and b_zero.rank <= 1))
    )


def _matrix(dtype: DType, data: str, columns: str, zero: str | None, zero_stride: int) -> str:
    return struct(
        "gw_qmatrix",
        data=data,
        is_signed="true" if dtype.kind == "i" else None,
        row_stride=columns,
        column_stride=1,
        zero_point=zero,
        zero_point_stride=zero_stride or None,
    )


@spelling("DynamicQuantizeLinear", supports=lambda node: node.inputs[0].dtype == FLOAT32)
def dynamic_quantize(c: Writer, node: Node) -> None:
    c.include("quantize.c")
    x = node.inputs[0]
    operands = c.dense(x), dims.product(x.shape)
    c.call("gw_dynamic_quantize", "pool", *operands, *map(c.output, node.outputs))


def _packed_factors(
    c: Writer, a: Value, b: Value, a_zero: Value | None, b_zero: Value | None
) -> tuple[str, Dim, str]:
    """The left side, its number of rows, and the packed right side."""
    c.include("qgemm.c")
    depth, columns = b.shape
    assert b.known is not None
    zero_stride = int(b_zero is not None and not is_single(b_zero))
    zero = None if b_zero is None or b_zero.known is None else c.weight(b_zero.known)
    right = _matrix(b.dtype, c.weight(b.known), str(columns), zero, zero_stride)
    pack = f"gw_qpack($, {right}, {depth}, {columns})"
    packed = c.state("gw_qpacked", pack, "gw_qpacked_free($)")
    left = _matrix(a.dtype, c.dense(a), str(depth), c.dense(a_zero), 0)
    return left, dims.product(a.shape[:-1]), packed


@spelling("MatMulInteger", supports=has_stored_matrix)
def packed_product(c: Writer, node: Node) -> None:
    c.call("gw_qgemm", "pool", *_packed_factors(c, *node.inputs), c.output(node.output))


@spelling("c.MatMulInteger")
def scaled_product(c: Writer, node: Node) -> None:
    a, b, _, _, a_zero, b_zero, scale = node.inputs
    factors = _packed_factors(c, a, b, a_zero, b_zero)
    scales = c.pointer(c.dense_view(c.view(scale).broadcast(b.shape[1:])))
    c.call("gw_qgemm_scaled", "pool", *factors, scales, *output_and_epilogue(c, node))


@spelling("MatMulInteger", supports=_on_byte_matrices)
def batched_product(c: Writer, node: Node) -> None:
    """Each right factor is packed as its turn comes."""
    c.include("qgemm.c")
    a, b, a_zero, b_zero = node.inputs
    *batch, rows, columns = node.output.shape
    depth = a.shape[-1]

    def each(view: View, *sizes: Dim) -> str:
        dense = c.dense_view(view.broadcast([*batch, *sizes]))
        return f"{c.pointer(dense)} + item * {c.dim(dims.product(sizes))}"

    left_zero = right_zero = None
    if a_zero is not None and a_zero.rank == 1:
        left_zero = each(c.view(a_zero), rows)
    elif a_zero is not None:
        left_zero = each(c.view(a_zero), rows, 1)
    if b_zero is not None:
        right_zero = each(c.view(b_zero), 1, columns)
    left = _matrix(a.dtype, each(c.view(a), rows, depth), c.dim(depth), left_zero, 1)
    right = _matrix(b.dtype, each(c.view(b), depth, columns), c.dim(columns), right_zero, 1)
    y = each(c.allocate(node.output), rows, columns)
    with c.block(f"for (int64_t item = 0; item < {c.dim(dims.product(batch))}; item++)"):
        c.line("gw_qpacked packed;")
        pack = f"gw_qpack(&packed, {right}, {c.dim(depth)}, {c.dim(columns)})"
        c.line(f"if (!{pack}) return GW_OUT_OF_MEMORY;")
        c.call("gw_qgemm", "pool", left, rows, "&packed", y)
        c.call("gw_qpacked_free", "&packed")
