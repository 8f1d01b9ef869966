"""One graph that holds what both sides demand of their inputs, to draw inputs from."""

from __future__ import annotations

import itertools
from functools import partial

from networkx.utils import UnionFind

from graphwright.errors import InputError
from graphwright.ir import Dim, Graph, TensorType, Value, dims
from graphwright.ir.infer import infer
from graphwright.ir.types import map_dims, tensor_of
from graphwright.verification.sides import Side


def joined_graphs(reference: Side, candidate: Side) -> tuple[Graph, Graph, Graph]:
    """The joint graph, and each side's own, all with the reference's names and the same sizes."""
    first, second = reference.outline.copy(), candidate.outline.copy()
    by_name = {value.name: value for value in first.inputs}
    pairs = [(by_name[name], value) for name, value in zip(candidate.input_names, second.inputs)]
    _unify_sizes(pairs)
    for partner, value in pairs:
        value.name = partner.name
    infer(first)
    infer(second)
    return _joined(first.copy(), second.copy()), first, second


def _unify_sizes(pairs: list[tuple[Value, Value]]) -> None:
    """Give paired axes one size: a fixed one if either has it, else the reference's symbol."""
    sets = UnionFind()
    for values in pairs:
        shapes = [tensor_of(value.type).shape or () for value in values]
        for side, shape in enumerate(shapes):
            for dim in shape:
                sets.union(_member(side, dim))
        for first, second in zip(*shapes):
            sets.union(_member(0, first), _member(1, second))
    chosen: dict[tuple[int, Dim], Dim] = {}
    for members in sets.to_sets():
        fixed = sorted(dim for _, dim in members if isinstance(dim, int))
        if len(fixed) > 1:
            name = next(dim for _, dim in members if not isinstance(dim, int))
            raise InputError(
                f"no inputs suit both models: one needs the size {name} to be the same "
                f"where the other has {fixed[0]} and {fixed[1]}"
            )
        side, dim = min(members, key=lambda member: (member[0], str(member[1])))
        chosen |= dict.fromkeys(members, dims.symbol(f"{dim}'") if side > 0 else dim)

    def unified(side: int, dim: Dim) -> Dim:
        return chosen[_member(side, dim)]

    for values in pairs:
        for side, value in enumerate(values):
            value.type = map_dims(value.type, partial(unified, side))
        for value, other in itertools.permutations(values):
            if other.has_rank and not value.has_rank:
                value.type = TensorType(value.dtype, other.shape)


def _member(side: int, dim: Dim) -> tuple[int, Dim]:
    """A symbol belongs to one side. A fixed size belongs to neither, and sorts first."""
    return -1 if isinstance(dim, int) else side, dim


def _joined(first: Graph, second: Graph) -> Graph:
    """The nodes of both, reading the inputs of ``first``. It is only looked at, and never run."""
    by_name = {value.name: value for value in first.inputs}
    for value in second.inputs:
        value.replace_with(by_name[value.name])
    first.nodes += second.nodes
    return first
