"""Calls of the matrix product and attention kernels, which read their operands through strides."""

from __future__ import annotations

from graphwright.emitters.c.layers.arguments import (
    as_matrix,
    braces,
    is_float32,
    left_rows,
    output_and_epilogue,
    struct,
)
from graphwright.emitters.c.scalars import literal
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.views import View, dense_strides
from graphwright.emitters.c.writer import Writer
from graphwright.ir import dims
from graphwright.ir.graph import Node, Value

_MAX_BATCH_AXES = 6
"""As GW_BATCH_AXES in ``matmul.c``."""


def _is_stored_matrix(node: Node) -> bool:
    return is_float32(node) and node.inputs[1].known is not None and node.inputs[1].rank == 2


@spelling("c.MatMul", supports=_is_stored_matrix)
def packed_product(c: Writer, node: Node) -> None:
    c.include("gemv.c")
    a, b = node.inputs[:2]
    depth, columns = b.shape[::-1] if node.attrs["transposed"] else b.shape
    strides = f"1, {depth}" if node.attrs["transposed"] else f"{columns}, 1"
    pack = f"gw_pack($, {c.weight(b.known)}, {depth}, {columns}, {strides})"
    packed = c.state("gw_packed", pack, "gw_packed_free($)")
    x, stride = left_rows(c, a)
    y, epilogue = output_and_epilogue(c, node)
    c.call("gw_linear", "pool", x, stride, dims.product(a.shape[:-1]), packed, y, columns, epilogue)


def factors(c: Writer, node: Node) -> tuple[View, View]:
    """(..., rows, depth) and (..., depth, columns), broadcast to the batch axes of the result."""
    a, b = map(c.view, node.inputs[:2])
    if node.attrs["transposed"]:
        rank = len(b.shape)
        b = b.transposed([*range(rank - 2), rank - 1, rank - 2])
    batch = node.output.shape[:-2]
    return a.broadcast(batch + a.shape[-2:]), b.broadcast(batch + b.shape[-2:])


@spelling("c.MatMul", supports=lambda n: is_float32(n) and n.output.rank <= _MAX_BATCH_AXES + 2)
def batched_product(c: Writer, node: Node) -> None:
    c.include("matmul.c")
    a, b = factors(c, node)
    *batch, rows, columns = node.output.shape
    a_strides, y_strides = a.strides, dense_strides(node.output.shape)
    merged = as_matrix(a)
    if node.inputs[1].rank == 2 and merged is not None:
        # With one right side for the whole batch, a single tall product packs it only once.
        batch, rows, a_strides = [], merged.shape[0], merged.strides
    y, epilogue = output_and_epilogue(c, node)
    arguments = struct(
        "gw_matmul_args",
        m=c.dim(rows),
        k=c.dim(a.shape[-1]),
        n=c.dim(columns),
        a=c.pointer(a),
        b=c.pointer(b),
        y=y,
        a_m_stride=c.dim(a_strides[-2]),
        a_k_stride=c.dim(a_strides[-1]),
        b_k_stride=c.dim(b.strides[-2]),
        b_n_stride=c.dim(b.strides[-1]),
        y_m_stride=c.dim(columns),
        batch_axes=len(batch),
        batch=braces(c, batch),
        a_batch_stride=braces(c, a_strides[: len(batch)]),
        b_batch_stride=braces(c, b.strides[: len(batch)]),
        y_batch_stride=braces(c, y_strides[: len(batch)]),
        epilogue=epilogue,
    )
    c.call("gw_matmul", "pool", f"&{arguments}")


def _with_adjacent_columns(c: Writer, value: Value) -> View:
    view = c.view(value)
    return view if view.strides[-1] == 1 else c.dense_view(value)


@spelling("c.Attention", supports=is_float32)
def attention(c: Writer, node: Node) -> None:
    c.include("attention.c")
    views = {name: _with_adjacent_columns(c, x) for name, x in zip("qkv", node.inputs)}
    batch, queries, heads, value_depth = node.output.shape
    depth, (key_heads, keys) = views["q"].shape[-1], views["v"].shape[1:3]
    views["q"] = views["q"].broadcast([batch, heads, queries, depth])
    for name in "kv":
        views[name] = views[name].broadcast([batch, key_heads, keys, views[name].shape[-1]])
    mask, scale = node.inputs[3], node.attrs["scale"]
    if mask is not None:
        views["mask"] = _with_adjacent_columns(c, mask).broadcast([batch, heads, queries, keys])
    views["y"] = c.allocate(node.output).transposed([0, 2, 1, 3])
    arguments = struct(
        "gw_attention_args",
        batch=c.dim(batch),
        heads=c.dim(key_heads),
        group=c.dim(1 if key_heads == heads else heads // key_heads),
        queries=c.dim(queries),
        keys=c.dim(keys),
        depth=c.dim(depth),
        value_depth=c.dim(value_depth),
        **{name: c.pointer(view) for name, view in views.items()},
        **{f"{name}_strides": braces(c, view.strides[:3]) for name, view in views.items()},
        scale=f"1 / sqrtf((float){c.dim(depth)})" if scale is None else literal(scale),
        causal="true" if node.attrs["is_causal"] else None,
        zero_masked_rows="true" if mask is not None and node.attrs["zero_masked_rows"] else None,
    )
    c.call("gw_attention", "pool", f"&{arguments}")
