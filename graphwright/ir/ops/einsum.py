"""Einsum, as matrix products taken from left to right."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from graphwright.errors import ShapeError
from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.axes import transposed
from graphwright.ir.ops.rules import ShapeOf, cast, widened
from graphwright.ir.registry import EVERY_OPERAND, composite
from graphwright.ir.types import TensorType

Label = str | int
"""A letter, or for an axis under the ellipsis its negative place from the end of that."""

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


class Factor(NamedTuple):
    """A tensor, with a label for each axis."""

    x: Value
    labels: list[Label]

    def sizes(self, labels: Sequence[Label]) -> list[Dim]:
        return [self.x.shape[self.labels.index(label)] for label in labels]

    def ordered(self, labels: Sequence[Label]) -> Value:
        return transposed(self.x, [self.labels.index(label) for label in labels])


def _explicit_equation(*operands: Value, equation: str) -> dict[str, str]:
    """The equation without spaces, and with its result written out."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(operands) or not all(map(_TERM.fullmatch, [*terms, result])):
        raise ShapeError(f"{equation!r} is not an equation for {len(operands)} operands")
    counts = Counter(filter(str.isalpha, left))
    if not arrow:
        result = "..." * ("..." in left) + "".join(sorted(x for x in counts if counts[x] == 1))
    if any(x not in counts or result.count(x) > 1 for x in filter(str.isalpha, result)):
        raise ShapeError(f"the result of {equation!r} repeats a letter, or has one of its own")
    return {"equation": f"{left}->{result}"}


def _labels(term: str, hidden: int) -> list[Label]:
    before, ellipsis, after = term.partition("...")
    return [*before, *range(-hidden if ellipsis else 0, 0), *after]


def label_axes(operands: Sequence[Value], equation: str) -> tuple[list[Factor], list[Label]]:
    """The operands with their labels, and the labels of the result."""
    left, result = equation.split("->")
    factors, most = [], 0
    for x, term in zip(operands, left.split(",")):
        hidden = x.rank - len(term.replace("...", ""))
        if hidden < 0 or (hidden and "..." not in term):
            raise ShapeError(f"the term {term!r} does not fit an operand of rank {x.rank}")
        factors.append(Factor(x, _labels(term, hidden)))
        most = max(most, hidden)
    return factors, _labels(result, most)


def _reshaped(x: Value, shape: Sequence[Dim]) -> Value:
    return x if x.shape == tuple(shape) else op.Reshape(x, list(shape))


def _diagonals(factor: Factor) -> Factor:
    """One axis for each label."""
    for label in dict.fromkeys(factor.labels):
        x, labels = factor
        same = [axis for axis, other in enumerate(labels) if other == label]
        if len(same) == 1:
            continue
        rest = [axis for axis in range(x.rank) if axis not in same]
        size = x.shape[same[0]]
        stride: Dim = 1
        for axis in same[1:]:
            guards.same(x.shape[axis], size, f"the size of the repeated axis {label}")
            stride = stride * size + 1
        flat = [*(x.shape[axis] for axis in rest), dims.product([size] * len(same))]
        rows = op.Reshape(op.Transpose(x, perm=rest + same), flat)
        picked = op.Gather(rows, op.Range(0, size, 1) * stride, axis=-1)
        factor = Factor(picked, [*(labels[axis] for axis in rest), label])
    return factor


def _summed(factor: Factor, needed: set[Label]) -> Factor:
    axes = [axis for axis, label in enumerate(factor.labels) if label not in needed]
    x = op.ReduceSum(factor.x, axes, keepdims=False) if axes else factor.x
    return Factor(x, [label for label in factor.labels if label in needed])


def _product(a: Factor, b: Factor, needed: set[Label]) -> Factor:
    """The product of two factors, summed over the labels that are not ``needed``."""
    a, b = _summed(a, needed | {*b.labels}), _summed(b, needed | {*a.labels})
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    inner_sizes = guards.broadcast_shapes(tuple(a.sizes(inner)), tuple(b.sizes(inner)))

    def matrices(factor: Factor, *groups: list[Label]) -> Value:
        x = factor.ordered([*batch, *groups[0], *groups[1]])
        first, second = (inner_sizes if group is inner else factor.sizes(group) for group in groups)
        whole = (*factor.sizes(batch), *first, *second)
        x = x if x.shape == whole else op.Expand(x, list(whole))
        return _reshaped(x, [*factor.sizes(batch), dims.product(first), dims.product(second)])

    left, right = matrices(a, rows, inner), matrices(b, inner, columns)
    y = left @ right if inner else left * right
    shape = [*y.shape[:-2], *a.sizes(rows), *b.sizes(columns)]
    return Factor(_reshaped(y, shape), batch + rows + columns)


def _cost(node: Node, shape: ShapeOf) -> Dim:
    """As one loop nest, which is too many for some equations of three operands or more."""
    operands = [Value(TensorType(x.dtype, shape(x))) for x in node.operands]
    factors, result = label_axes(operands, node.attrs["equation"])
    sizes = {label: n for f in factors for label, n in zip(f.labels, f.x.shape) if n != 1}
    return dims.product(sizes.values()) if len(factors) > 1 and sizes.keys() - set(result) else 0


@composite("Einsum", normalize=_explicit_equation, weights=EVERY_OPERAND, cost=_cost)
def einsum(first: Value, *others: Value, equation: str) -> Value:
    """An axis of size one broadcasts, whether a letter or the ellipsis names it."""
    factors, result = label_axes([widened(x) for x in (first, *others)], equation)
    total, *pending = map(_diagonals, factors)
    while pending:
        factor = pending.pop(0)
        total = _product(total, factor, {*result}.union(*(later.labels for later in pending)))
    return cast(_summed(total, {*result}).ordered(result), first.dtype)
