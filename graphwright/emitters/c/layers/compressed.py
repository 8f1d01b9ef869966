"""Calls of the kernels that read weights as 8-bit or 4-bit codes."""

from __future__ import annotations

from graphwright.emitters.c.layers.arguments import is_float32, left_rows, output_and_epilogue
from graphwright.emitters.c.layers.compression import Layout
from graphwright.emitters.c.ops.indexing import tuple_offsets
from graphwright.emitters.c.spelling import find_spelling, spelling
from graphwright.emitters.c.writer import Writer
from graphwright.ir import dims
from graphwright.ir.graph import Node, Value
from graphwright.ir.types import Array


def is_compressed(weight: Value) -> bool:
    return weight.made_by("c.Decompress") is not None


def _stored(weight: Value) -> tuple[Array, Layout]:
    """The bytes of a compressed weight, and how they are laid out."""
    assert weight.producer is not None
    return weight.producer.inputs[0].data, weight.producer.attrs["layout"]


def _matrix(c: Writer, weight: Value) -> str:
    """The address of a gw_compressed."""
    c.include("compressed.c")
    stored, layout = _stored(weight)
    fields = [c.weight(stored, bytewise=True), layout.depth, layout.columns, layout.block]
    fields += [layout.bits, "true" if layout.has_zero_points else "false"]
    return f"&(gw_compressed){{{', '.join(map(str, fields))}}}"


def with_floats(c: Writer, weight: Value, pack: str) -> str:
    """The expression ``pack``, in which ``floats`` points to the items of a compressed weight."""
    _, layout = _stored(weight)
    return f"GW_WITH_FLOATS(({_matrix(c, weight)}), {layout.inner}, {pack})"


def _has_rows(weight: Value) -> bool:
    """Whether the stored columns are the items along the first axis."""
    if not is_compressed(weight):
        return False
    _, layout = _stored(weight)
    return (layout.start, layout.end) == (1, weight.rank)


def _is_compressed_product(node: Node) -> bool:
    b = node.inputs[1]
    return is_float32(node) and node.attrs["transposed"] and b.rank == 2 and _has_rows(b)


@spelling("c.MatMul", supports=_is_compressed_product)
def product(c: Writer, node: Node) -> None:
    c.include("compressed_gemm.c")
    a, b = node.inputs[:2]
    operands = *left_rows(c, a), dims.product(a.shape[:-1]), _matrix(c, b)
    c.call("gw_compressed_gemm", "pool", *operands, *output_and_epilogue(c, node))


@spelling("c.Lookup", supports=lambda node: _has_rows(node.inputs[0]))
def lookup(c: Writer, node: Node) -> None:
    table, indices = node.inputs
    count = dims.product(indices.shape)
    rows = tuple_offsets(c, indices, count, table.shape[:1])
    c.call("gw_take_columns", "pool", _matrix(c, table), rows, count, c.output(node.output))


def _reads_codes(user: object, weight: Value) -> bool:
    if not isinstance(user, Node) or user.inputs.count(weight) != 1:
        return False
    emit = find_spelling(user)
    if user.kind in ("c.Conv", "c.ConvTranspose"):
        return emit is not None and is_float32(user) and user.inputs[1] is weight
    return emit is lookup or (emit is product and user.inputs[1] is weight)


@spelling("c.Decompress")
def decompress(c: Writer, node: Node) -> None:
    weight = node.output
    if not all(_reads_codes(user, weight) for user in weight.uses):
        c.call("gw_decompress", _matrix(c, weight), node.attrs["layout"].inner, c.output(weight))
