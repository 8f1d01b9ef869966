"""Linear layers, from matrix products with a stored weight."""

from __future__ import annotations

from graphwright.ir.builder import op
from graphwright.ir.graph import Node, Role, Value, constant
from graphwright.ir.passes.raising.inspection import private, stored_along
from graphwright.ir.pattern import P, Rule
from graphwright.ir.types import is_float


def _is_right_factor(user: object, matrix: Value) -> bool:
    if not isinstance(user, Node) or user.kind not in ("MatMul", "Gemm"):
        return False
    slots = [index for index, value in enumerate(user.inputs) if value is matrix]
    return slots == [1] and _is_plain(user) and not user.attrs.get("transB")


def _is_plain(product: Node) -> bool:
    attrs = product.attrs
    if product.kind == "MatMul":
        return product.inputs[0].has_rank
    return attrs["alpha"] == attrs["beta"] == 1 and not attrs["transA"]


def product_rules() -> list[Rule]:
    """Rules for one graph: they remember each weight that they transposed, to keep it shared."""
    transposed: dict[Value, Value] = {}

    def weight_of(product: Node) -> Value | None:
        matrix = product.inputs[1]
        if product.attrs.get("transB"):
            return matrix if matrix.data is not None else None
        if turn := matrix.made_by("Transpose"):
            stored = turn.inputs[0]
            return stored if stored.data is not None and turn.attrs["perm"] == (1, 0) else None
        if matrix.data is None or matrix.role is None:
            return None
        shared = not all(_is_right_factor(user, matrix) for user in matrix.uses)
        if shared and matrix.role is Role.PARAMETER:
            return None
        if matrix not in transposed:
            transposed[matrix] = constant(matrix.data.T, matrix.role, matrix.name)
        return transposed[matrix]

    def linear(node: Node) -> Value | None:
        x, matrix, *offset = node.operands
        if not is_float(x.dtype) or matrix.rank != 2 or not _is_plain(node):
            return None
        if (weight := weight_of(node)) is None:
            return None
        if offset and offset[0].shape == weight.shape[:1]:
            return op.Linear(x, weight, offset[0])
        return op.Linear(x, weight) + offset[0] if offset else op.Linear(x, weight)

    return [(P.MatMul(name="node"), linear), (P.Gemm(name="node"), linear)]


def _with_bias(x: Value, weight: Value, layer: Node, offset: Value) -> Value | None:
    bias = stored_along(offset, layer.output, x.rank - 1, weight.shape[:1])
    return op.Linear(x, weight, bias) if bias is not None and private(layer) else None


def _with_split_bias(
    x: Value, weight: Value, layer: Node, heads: Node, offset: Value
) -> Value | None:
    y = heads.output
    if offset.data is None or offset.role is None or len(offset.uses) > 1 or not offset.rank:
        return None
    fits = y.shape[-offset.rank :] == offset.shape and offset.data.size == weight.shape[0]
    if not fits or not private(layer, heads):
        return None
    bias = constant(offset.data.reshape(-1), offset.role, offset.name)
    return op.Reshape(op.Linear(x, weight, bias), heads.inputs[1], **heads.attrs)


def _on_rows(x: Value, rows: Node, layer: Node, node: Node) -> Value | None:
    """Gemm takes only matrices, so exporters flatten the leading axes around it."""
    wanted, features = node.output.shape, rows.output.shape[-1]
    if not private(layer) or wanted[-1:] != layer.output.shape[-1:] or node.inputs[1].dims is None:
        return None
    shape = (*wanted[:-1], features)
    return op.Linear(x if x.shape == shape else op.Reshape(x, list(shape)), *layer.inputs[1:])


RULES: list[Rule] = [
    (P.Add(P.Linear("x", "weight", None, name="layer"), "offset"), _with_bias),
    (P.Reshape(P.Linear(P.Reshape("x", name="rows"), name="layer"), name="node"), _on_rows),
]

_UNBIASED = P.Linear("x", "weight", None, name="layer")

HEAD_RULES: list[Rule] = [(P.Add(P.Reshape(_UNBIASED, name="heads"), "offset"), _with_split_bias)]
"""Keras adds the bias of attention's projections once they are split into heads."""
