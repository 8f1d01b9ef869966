"""Drawing sets of inputs that reach the whole of a model, within a budget of work.

The budget counts multiply-adds and not seconds, so a verdict is the same on every machine.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError, InputError
from graphwright.ir import Graph, dims
from graphwright.ir.tally import Estimate
from graphwright.ir.types import tensor_of
from graphwright.runtime.runner import Inputs
from graphwright.runtime.sampling import draw_inputs, draw_sizes
from graphwright.runtime.sampling.bounds import SizeBounds
from graphwright.runtime.sampling.branches import sizes_taking
from graphwright.runtime.sampling.typical import typical_sizes
from graphwright.runtime.sampling.usage import usage_of
from graphwright.runtime.sampling.values import PLAIN, Style, sizes_follow_data
from graphwright.text import one_line
from graphwright.verification.coverage import ends, may_not_end

Sizes = dict[str, int]

_FAINT, _LOUD, _UNIT = Style(0.05), Style(10), Style(1, 1)
_WILD = (Style(100, 1), Style(100, -1), Style(1, -1), Style(1000), Style(0.001), Style(10, 1))
_ODD, _PAST_A_TILE, _ODD_BATCH = 17, 67, 5
_MOST_ITEMS = 5000
"""The product of the long axes of one set."""
_BUDGET = 10e9
"""The work for the sets beyond the first two, or as much as those two take if that is more."""
_THRESHOLD_BUDGET = 30e9
_WORK_PER_BYTE = 4
_WORK_PER_OUTPUT_BYTE = 100
"""Outputs are copied between processes and compared item by item."""
_UNKNOWN_WORK = 30
"""What work is multiplied by if some sizes depend on data, which the estimate leaves out."""
_MOST_AXES = 4


@dataclass(frozen=True, eq=False)
class Sample:
    """Inputs by the reference's names. ``sizes`` is None for the user's own data."""

    inputs: Inputs
    sizes: Sizes | None = None
    style: Style = PLAIN
    is_checked_out: bool = False
    """The reference's graph refuses these sizes with a check. The other side may do so too."""
    is_edge: bool = False
    """An axis other than the batch has one item, which some frameworks' layers refuse."""
    work: float = math.inf
    call: int = 0
    """Which call of a stream it is, from 1, if it is one."""
    is_for_trees: bool = False
    """Its rows were made to meet the splits of decision trees."""

    @property
    def is_drawn(self) -> bool:
        return self.sizes is not None

    def __str__(self) -> str:
        return one_line(
            ", ".join(f"{name}={size}" for name, size in sorted((self.sizes or {}).items()))
        )


class Drawing:
    """Draws for ``graph``. ``own`` are the two sides' graphs, if ``graph`` joins them.

    With ``data``, the sets at other sizes are cut from it or repeat it, since it is valid.
    """

    def __init__(self, graph: Graph, own: Sequence[Graph] = (), data: Inputs | None = None) -> None:
        self._own, self._data, self._seeds = own, data, itertools.count()
        for self._graph in (graph, *own):
            try:
                self._bases = draw_sizes(self._graph, 2)
                break
            except InputError:
                if self._graph is (own or [graph])[-1]:
                    raise
        self._bounds = SizeBounds(self._graph, self._bases[0])
        self._own_bounds = [SizeBounds(g, self._bases[0]) for g in own if g.nodes] or [self._bounds]
        self._is_touchy = sizes_follow_data(self._graph)
        self._loops = [g for g in own or [graph] if may_not_end(g)]
        self._batches, self._lengths = _axes(self._graph, self._bases)
        self._works: dict[tuple[Any, ...], float] = {}
        self.skipped: list[str] = []
        """Sizes at which the model behaves differently, but which would take too long."""

    @property
    def limits(self) -> list[str]:
        """The sizes that the model takes, where they are limited."""
        inputs = [x for x in self._graph.inputs if x.has_rank and x.shape]
        if self._bases[0] or not inputs:
            return self._bounds.describe()
        return [one_line(", ".join(f"{x.name} {list(x.shape)}" for x in inputs)) + " only"]

    def samples(self) -> list[Sample]:
        """Two sets whatever they cost, each side of each threshold, and what else is in budget."""
        first, second = self._bases[0], self._bases[-1]
        single = self._sized(1, _ODD) or second
        needed = [(first, PLAIN), (single, _FAINT)]
        budget = max(_BUDGET, sum(self._work(sizes) for sizes, _ in needed))
        plans = needed + [(sizes, PLAIN) for sizes in self._around_thresholds()]
        for sizes, style in self._wishes(second, min(first, single, key=self._work)):
            if sizes is not None and (sizes, style) not in plans and self._work(sizes) <= budget:
                plans.append((sizes, style))
                budget -= self._work(sizes)
        if self._data is not None:
            distinct = {tuple(sizes.items()): sizes for sizes, _ in plans if sizes}
            resized = map(self._resized, distinct.values())
            return [Sample(self._data), *filter(None, resized)]
        drawn = [self._draw(self._graph, sizes, style) for sizes, style in plans]
        return [*filter(None, drawn), *self._pinned_by_one_side([sizes for sizes, _ in plans])]

    def another(self, sample: Sample) -> Inputs:
        """Other inputs of the same sizes. Only the user's data is known to be valid, if any."""
        drawn = None if self._data else self._draw(self._graph, sample.sizes or {}, PLAIN)
        return (drawn or sample).inputs

    def further(self, branches: Sequence[Graph], graph: Graph) -> Iterator[Sample]:
        """Sets of many styles, for reaching what the first ones did not, such as ``branches``."""
        choices = [min(self._bases, key=self._work)]
        budget = _THRESHOLD_BUDGET
        for sizes in sizes_taking(graph, branches, choices[0], self._lengths, self._bounds.fits):
            if (budget := budget - self._work(sizes)) < 0:
                break
            resized = None if self._data is None else self._resized(sizes)
            yield from filter(None, [resized or self._draw(self._graph, sizes, PLAIN)])
        for branch in branches[:_MOST_AXES]:
            with suppress(InputError):
                sizes = draw_sizes(graph, branch=branch)[0]
                if sizes not in choices and sizes.keys() == choices[0].keys():
                    choices.insert(0, sizes)
        budget = _BUDGET
        for style, sizes in itertools.product((PLAIN, PLAIN, _LOUD, *_WILD), choices):
            if budget > 0 and (sample := self._draw(self._graph, sizes, style)):
                budget -= self._work(sizes)
                yield sample

    def _wishes(self, second: Sizes, cheapest: Sizes) -> Iterator[tuple[Sizes | None, Style]]:
        """The other sets, the most telling first."""
        yield typical_sizes(self._graph) or None if self._bases[0] else {}, _UNIT
        yield cheapest, _LOUD
        yield second, PLAIN
        for names in [[x] for x in self._lengths[:_MOST_AXES]] + [self._lengths] * bool(
            self._lengths
        ):
            yield self._fixed(dict.fromkeys(names, 1)), PLAIN
        odd = filter(None, (self._sized(batch, _PAST_A_TILE) for batch in (_ODD_BATCH, 2, None, 1)))
        most = _BUDGET / 4
        yield next((x for x in odd if self._work(x) <= most), self._sized(1, _PAST_A_TILE)), PLAIN
        yield cheapest, Style(1, -1)

    def _sized(self, batch: int | None, length: int) -> Sizes | None:
        """Sizes with this batch and with other axes at least so long, or as near as can be."""
        length = min(length, int(_MOST_ITEMS ** (1 / max(len(self._lengths), 1))) | 1)
        fixed = dict.fromkeys(self._batches, batch) if batch else {}
        for least in (dict.fromkeys(self._lengths, length), {}):
            if sizes := self._fixed(fixed, least):
                return sizes
        return None

    def _fixed(
        self, fixed: Mapping[str, int], least: Mapping[str, int] | None = None
    ) -> Sizes | None:
        """Sizes that include ``fixed``. They may be such that a check refuses them."""
        with suppress(InputError):
            return draw_sizes(self._graph, fixed=fixed, least=least)[0]
        sizes = {**self._bases[0], **(least or {}), **fixed}
        return sizes if self._bounds.fits(sizes) else None

    def _around_thresholds(self) -> Iterator[Sizes]:
        budget, seen = _THRESHOLD_BUDGET, list(self._bases[:1])
        found = {pair: self._at(*pair) for pair in self._bounds.thresholds()}
        for (name, size), sizes in found.items():
            # The last size that fits is only a limit, unless there is something beyond it.
            has_sides = any(found.get((name, size + step)) for step in (-1, 1))
            is_limit = (name, size + 1) in found and not found[name, size + 1]
            is_limit |= (name, size + 2) in found and not found[name, size + 2]
            if sizes is None or sizes in seen or is_limit or not has_sides:
                continue
            if self._work(sizes) > budget:
                self.skipped.append(one_line(f"{name}={size}"))
            else:
                budget -= self._work(sizes)
                seen.append(sizes)
                yield sizes

    def _at(self, name: str, size: int) -> Sizes | None:
        sizes = self._bases[0] | {name: size}
        return sizes if self._bounds.fits(sizes) else self._fixed({name: size})

    def _pinned_by_one_side(self, tried: list[Sizes]) -> Iterator[Sample]:
        """One side's guards may pin a size that both declare free, as a hard-coded reshape does.

        That is a difference, and so the other side's own sizes are tried too.
        """
        for graph in self._own:
            own = draw_sizes(graph, 2)
            if _varied(own) - _varied(tried):
                yield from filter(None, (self._draw(graph, sizes, PLAIN) for sizes in own))

    def _draw(self, graph: Graph, sizes: Sizes, style: Style) -> Sample | None:
        if style.scale > 1 and self._is_touchy:
            return None
        return self._sample(draw_inputs(graph, next(self._seeds), sizes, style), sizes, style)

    def _resized(self, sizes: Sizes) -> Sample | None:
        """The data at other sizes. Lengths, indices into what is resized and caches are drawn."""
        assert self._data is not None
        inputs, is_new = dict(self._data), False
        held = {pair.input for pair in self._graph.state if pair.first is None}
        with suppress(GraphwrightError, IndexError):
            drawn = draw_inputs(self._graph, next(self._seeds), sizes)
            for value in self._graph.inputs:
                x, usage, shape = inputs[value.name], usage_of(value), np.shape(drawn[value.name])
                if usage.lengths or any(map(dims.symbols, usage.tables)) or not value.has_rank:
                    inputs[value.name] = drawn[value.name] if value.has_rank else x
                elif value.name in held and (not x.size or x.shape != shape):
                    inputs[value.name], is_new = drawn[value.name], True
                elif x.shape != shape:
                    places = (np.arange(new) % max(old, 1) for new, old in zip(shape, x.shape))
                    inputs[value.name], is_new = x[np.ix_(*places)], True
            return self._sample(inputs, sizes, PLAIN) if is_new else None
        return None

    def _sample(self, inputs: Inputs, sizes: Sizes, style: Style) -> Sample | None:
        if not all(ends(g, [inputs[value.name] for value in g.inputs]) for g in self._loops):
            return None
        is_checked_out = all(bounds.is_checked_out(sizes) for bounds in self._own_bounds)
        is_edge = any(sizes[name] == 1 != self._bases[0][name] for name in self._lengths)
        return Sample(inputs, sizes, style, is_checked_out, is_edge, self._work(sizes))

    def _work(self, sizes: Sizes) -> float:
        key = tuple(sizes.items())
        if key not in self._works:
            graph = max(self._own or [self._graph], key=lambda g: len(g.nodes))
            tally = Estimate(graph, sizes)
            values = [*graph.inputs, *(value for node in tally.runs for value in node.outputs)]
            moved = sum(tally.bytes_of(value) or 0 for value in values)
            work = tally.multiply_adds.total() + _WORK_PER_BYTE * moved
            work += _WORK_PER_OUTPUT_BYTE * sum(tally.bytes_of(x) or 0 for x in graph.outputs)
            self._works[key] = work * (_UNKNOWN_WORK if tally.unknown else 1)
        return self._works[key]


def _axes(graph: Graph, choices: list[Sizes]) -> tuple[list[str], list[str]]:
    """The symbols that stand for the batch, and the others."""
    shapes = [tensor_of(value.type).shape or () for value in graph.inputs]
    leading = {name for shape in shapes if len(shape) > 1 for name in dims.symbols(shape[0])}
    leading -= {name for shape in shapes for dim in shape[1:] for name in dims.symbols(dim)}
    tried = {name: [sizes[name] for sizes in choices] for name in choices[0]}
    batches = [tried[name] for name in leading]
    leading |= {name for name in tried if tried[name] in batches}  # Guards tie it to a batch.
    return [name for name in tried if name in leading], [
        name for name in tried if name not in leading
    ]


def _varied(choices: list[Sizes]) -> set[str]:
    return {name for sizes in choices for name in sizes if sizes[name] != choices[0].get(name)}
