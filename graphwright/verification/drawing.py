"""Drawing inputs that suit both sides, at more than one size of each symbol."""

from __future__ import annotations

import itertools
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from networkx.utils import UnionFind

from graphwright.errors import GraphwrightError, InputError
from graphwright.ir import Dim, Graph, TensorType, Value, dims
from graphwright.ir.infer import infer
from graphwright.ir.types import map_dims, tensor_of
from graphwright.runtime.runner import Inputs
from graphwright.runtime.sampling import draw_inputs, draw_sizes
from graphwright.text import one_line
from graphwright.verification.sides import Side
from graphwright.verification.verdict import GIVE_DATA, Settled, Status

_DRAWS = 2
_FAINT = 0.05
_LONGER = 17
_MOST_ITEMS = 5000
"""How long the last draw makes each axis but the batch, and all of them multiplied."""

Sizes = dict[str, int]


@dataclass(frozen=True)
class Sample:
    """Inputs by the reference's names. ``sizes`` is None for the user's own data."""

    inputs: Inputs
    sizes: Sizes | None = None

    @property
    def is_drawn(self) -> bool:
        return self.sizes is not None

    def __str__(self) -> str:
        return one_line(", ".join(f"{name}={size}" for name, size in (self.sizes or {}).items()))


def draw_for(graph: Graph) -> list[Sample]:
    """Samples for a graph and its conversion, which take the same."""
    try:
        return _samples([(graph, sizes) for sizes in draw_sizes(graph, _DRAWS)])
    except GraphwrightError as error:
        raise _undrawn(error) from None


def draw_for_both(reference: Side, candidate: Side) -> list[Sample]:
    """Samples that respect the declared sizes, the index ranges and the guards of both sides.

    One side's guards may pin a size that both declare to be free, as a hard-coded reshape does.
    That is a difference, and so the other side's own sizes are tried too.
    """
    first, second = reference.outline.copy(), candidate.outline.copy()
    by_name = {value.name: value for value in first.inputs}
    pairs = [(by_name[name], value) for name, value in zip(candidate.input_names, second.inputs)]
    _unify_sizes(pairs)
    for partner, value in pairs:
        value.name = partner.name
    try:
        infer(first)
        infer(second)
        joint = _joined(first.copy(), second.copy())
        plans = []
        with suppress(InputError):
            plans = [(joint, sizes) for sizes in _choices(joint)]
        for graph in (first, second):
            own = draw_sizes(graph, _DRAWS)
            if not plans or _varied(own) - _varied([sizes for _, sizes in plans]):
                plans += [(graph, sizes) for sizes in own]
        *samples, last = _samples(plans if len(plans) > 1 else plans * _DRAWS)
    except GraphwrightError as error:
        raise _undrawn(error) from None
    return [*samples, Sample({name: _fainter(x) for name, x in last.inputs.items()}, last.sizes)]


def _fainter(x: Any) -> Any:
    """A signal too faint to saturate gates or swamp an epsilon. Masks and settings stay."""
    is_signal = isinstance(x, np.ndarray) and x.dtype.kind == "f" and bool((x < 0).any())
    return (x * _FAINT).astype(x.dtype) if is_signal else x


def _undrawn(error: GraphwrightError) -> Settled:
    return Settled(Status.NOT_VERIFIED, f"no inputs could be drawn: {error}", GIVE_DATA)


def _samples(plans: list[tuple[Graph, Sizes]]) -> list[Sample]:
    return [Sample(draw_inputs(g, seed, sizes), sizes) for seed, (g, sizes) in enumerate(plans)]


def _varied(choices: list[Sizes]) -> set[str]:
    return {name for sizes in choices for name in sizes if sizes[name] != choices[0].get(name)}


def _choices(graph: Graph) -> list[Sizes]:
    """The least sizes, and then longer axes in a batch of one, where a stray squeeze shows."""
    choices = draw_sizes(graph, _DRAWS)
    shapes = [tensor_of(value.type).shape or () for value in graph.inputs]
    leading = {name for shape in shapes if len(shape) > 1 for name in dims.symbols(shape[0])}
    leading -= {name for shape in shapes for dim in shape[1:] for name in dims.symbols(dim)}
    tried = {name: [sizes[name] for sizes in choices] for name in choices[0]}
    batches = [tried[name] for name in leading]
    leading |= {name for name in tried if tried[name] in batches}  # Guards tie it to a batch.
    inner = sorted(choices[0].keys() - leading)
    longer = dict.fromkeys(inner, min(_LONGER, int(_MOST_ITEMS ** (1 / max(len(inner), 1)))))
    for fixed, least in itertools.product((dict.fromkeys(leading, 1), {}), (longer, {})):
        with suppress(InputError):
            extra = draw_sizes(graph, fixed=fixed, least=least)
            return choices + [sizes for sizes in extra if sizes not in choices]
    return choices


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
