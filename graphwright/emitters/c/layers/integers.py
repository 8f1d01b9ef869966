"""Calls of the kernels for 8-bit products and convolutions, and of dynamic quantisation."""

from __future__ import annotations

from graphwright.emitters.c.layers import geometry
from graphwright.emitters.c.layers.arguments import output_and_epilogue, struct
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.views import View
from graphwright.emitters.c.writer import Writer
from graphwright.emitters.integer_form.operands import BYTES
from graphwright.ir import dims
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.quantization import is_single
from graphwright.ir.types import FLOAT32, INT32, DType


def are_bytes(x: Value, zero: Value | None) -> bool:
    """Whether the kernels read this factor and its zero point."""
    return x.dtype in BYTES and (zero is None or zero.dtype == x.dtype)


def _on_byte_matrices(node: Node) -> bool:
    a, b, a_zero, b_zero = node.inputs
    return min(a.rank, b.rank) >= 2 and are_bytes(a, a_zero) and are_bytes(b, b_zero)


def has_stored_matrix(a: Value, b: Value, a_zero: Value | None, b_zero: Value | None) -> bool:
    """Whether a product can pack its right side once, when the model is created."""
    return (
        are_bytes(a, a_zero)
        and are_bytes(b, b_zero)
        and a.rank >= 2
        and b.known is not None
        and b.rank == 2
        and (a_zero is None or is_single(a_zero))
        and (b_zero is None or (b_zero.known is not None and b_zero.rank <= 1))
    )


def _matrix(
    dtype: DType, data: str, columns: str | None, zero: str | None, zero_stride: int
) -> str:
    return struct(
        "gw_qmatrix",
        data=data,
        is_signed="true" if dtype.kind == "i" else None,
        row_stride=columns,
        column_stride=columns and 1,
        zero_point=zero,
        zero_point_stride=zero_stride or None,
    )


@spelling("DynamicQuantizeLinear", supports=lambda node: node.inputs[0].dtype == FLOAT32)
def dynamic_quantize(c: Writer, node: Node) -> None:
    c.include("quantize.c")
    x = node.inputs[0]
    operands = c.dense(x), dims.product(x.shape)
    c.call("gw_dynamic_quantize", "pool", *operands, *map(c.output, node.outputs))


def _weights(c: Writer, weight: Value, zero: Value | None, columns: str | None = None) -> str:
    """A right side, which can be packed when the model is created if it is stored."""

    def address(value: Value) -> str:
        return c.dense(value) if value.known is None else c.weight(value.known)

    stride = int(zero is not None and not is_single(zero))
    return _matrix(
        weight.dtype, address(weight), columns, None if zero is None else address(zero), stride
    )


def _output(c: Writer, node: Node) -> str:
    """The gw_qoutput of a layer. Call this after reading the other operands."""
    if node.output.dtype == INT32:
        return struct("gw_qoutput", y=c.output(node.output))
    _, _, bias, y_zero, _, _, scale = node.inputs
    scales = c.pointer(c.dense_view(c.view(scale).broadcast(node.output.shape[-1:])))
    if node.output.dtype == FLOAT32:
        y, epilogue = output_and_epilogue(c, node)
        return struct("gw_qoutput", kind="GW_TO_FLOATS", y=y, scale=scales, epilogue=epilogue)
    return struct(
        "gw_qoutput",
        kind="GW_TO_BYTES",
        bias=bias and c.dense(bias),
        scale=scales,
        zero_point=c.item(y_zero),
        low=node.attrs["low"],
        high=node.attrs["high"],
        y=c.output(node.output),
    )


@spelling("MatMulInteger", supports=lambda node: has_stored_matrix(*node.inputs))
@spelling("c.MatMulInteger", "c.QLinearMatMul")
def packed_product(c: Writer, node: Node) -> None:
    c.include("qgemm.c")
    a, b = node.inputs[:2]
    a_zero, b_zero = node.inputs[2:] if node.kind == "MatMulInteger" else node.inputs[4:6]
    depth, columns = b.shape
    pack = f"gw_qpack($, {_weights(c, b, b_zero, str(columns))}, {depth}, {columns})"
    packed = c.state("gw_qpacked", pack, "gw_qpacked_free($)")
    left = _matrix(a.dtype, c.dense(a), str(depth), c.dense(a_zero), 0)
    c.call("gw_qgemm", "pool", left, dims.product(a.shape[:-1]), packed, _output(c, node))


@spelling("c.ConvInteger", "c.QLinearConv")
def convolution(c: Writer, node: Node) -> None:
    """Stored weights are packed when the model is created, and computed ones on each run."""
    c.include("qconv.c")
    x, weight, _, _, x_zero, weight_zero, _ = node.inputs
    weights = _weights(c, weight, weight_zero)
    pack = f"gw_qconv_pack($, {geometry.filter_address(c, node)}, {weights})"
    image = _matrix(x.dtype, c.dense(x), None, x_zero and c.dense(x_zero), 0)
    arguments = f"&(gw_extent){geometry.extent(c, node)}", image, _output(c, node)
    if all(value is None or value.known is not None for value in (weight, weight_zero)):
        packed = c.state("gw_qconv_weights", pack, "gw_qconv_free($)")
        c.call("gw_qconv", "pool", packed, *arguments)
        return
    c.line("gw_qconv_weights packed;")
    c.line(f"if (!{pack.replace('$', '&packed')}) return GW_OUT_OF_MEMORY;")
    c.call("gw_qconv", "pool", "&packed", *arguments)
    c.call("gw_qconv_free", "&packed")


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
        c.call("gw_qgemm", "pool", left, rows, "&packed", struct("gw_qoutput", y=y))
        c.call("gw_qpacked_free", "&packed")
