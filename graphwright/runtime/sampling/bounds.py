"""The sizes at which a graph starts to behave differently, and those at which it stops."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from graphwright.ir import Dim, Graph, dims
from graphwright.ir.guards import Guard
from graphwright.runtime.sampling.checks import checked_guards, size_gap
from graphwright.runtime.sampling.positions import position_guards
from graphwright.runtime.sizes import (
    Sizes,
    all_hold,
    decidable_guards,
    guard_symbols,
    input_symbols,
)

_LARGEST = 1 << 22


class SizeBounds:
    """What a graph demands of its input sizes. ``base`` is one assignment that it accepts."""

    def __init__(self, graph: Graph, base: Mapping[str, int]) -> None:
        self._graph, self._base = graph, dict(base)
        symbols = set(input_symbols(graph))
        self._shapes = [*decidable_guards(graph.nodes, symbols), *position_guards(graph, symbols)]
        self._checks = checked_guards(graph, symbols)

    def fits(self, sizes: Mapping[str, int]) -> bool:
        """Whether the shapes of all nodes fit together."""
        return all_hold(self._shapes, sizes)

    def is_checked_out(self, sizes: Mapping[str, int]) -> bool:
        """Whether a Check node refuses the sizes, as after a trace that took one side of a test."""
        return not all_hold(list(self._checks), sizes)

    def thresholds(self) -> list[tuple[str, int]]:
        """Symbols and sizes on both sides of each comparison, minimum and maximum of sizes."""
        found: set[tuple[str, int]] = set()
        for gap in dict.fromkeys(self._gaps()):
            for name in dims.symbols(gap) if dims.symbols(gap) <= self._base.keys() else ():
                found.update((name, size) for size in self._crossing(gap, name))
        return sorted(found, key=lambda pair: pair[::-1])

    def _gaps(self) -> Iterator[Dim]:
        sizes: dict[Dim, None] = {}
        for node in self._graph.walk():
            if (gap := size_gap(node)) is not None:
                yield gap
            for value in node.outputs:
                sizes |= dict.fromkeys(value.shape if value.has_rank else ())
                sizes |= dict.fromkeys(value.dims or () if value.is_symbolic else ())
        pending, seen = list(sizes), set[Any]()
        while pending:
            for atom in {atom for atoms, _ in dims.terms(pending.pop()) for atom in atoms} - seen:
                seen.add(atom)
                pending += atom.args
                if atom.kind in ("min", "max"):
                    yield atom.args[0] - atom.args[1]

    def _crossing(self, gap: Dim, name: str) -> list[int]:
        """The sizes just before, at and just after the place where ``gap`` changes its sign."""

        def sign(size: int) -> int:
            try:
                value = Sizes(self._base | {name: size}).of(gap)
            except ZeroDivisionError:
                return 0
            return (value > 0) - (value < 0)

        first, last, sizes = sign(1), sign(_LARGEST), range(_LARGEST)
        if first == last:
            return []
        start = bisect_left(sizes, True, lo=1, key=lambda size: sign(size) != first)
        end = bisect_left(sizes, True, lo=1, key=lambda size: sign(size) == last)
        return sorted({start - 1, start, end - 1, end})

    def describe(self) -> list[str]:
        """Each limit on the sizes, in words."""
        guards, limits = [*self._shapes, *self._checks], []
        for name, size in self._base.items():
            own = [guard for guard in guards if guard_symbols(guard) == {name}]
            if own and size and (text := _range_of(name, size, own)):
                limits.append(text)
        shared = (node for guard, node in self._checks.items() if len(guard_symbols(guard)) > 1)
        return limits + list(dict.fromkeys(node.attrs["message"] for node in shared))


def _range_of(name: str, base: int, guards: Sequence[Guard]) -> str:
    def takes(size: int) -> bool:
        return all_hold(guards, {name: size})

    if not takes(base):
        return ""
    least, most = next(filter(takes, range(1, base + 1))), None
    if not takes(base * _LARGEST):
        factor = bisect_left(range(_LARGEST), True, lo=1, key=lambda k: not takes(base * k)) - 1
        most = max(filter(takes, range(base * factor, base * (factor + 1))))
    if least == most:
        return f"{name} = {least}"
    has_gaps = not all(map(takes, range(least, min(least + 64, most or _LARGEST))))
    bounds = f"{f'{least} <= ' * (least > 1)}{name}{f' <= {most}' * (most is not None)}"
    examples = ", ".join(map(str, islice(filter(takes, range(least, least + 1024)), 6)))
    return f"only some {bounds}: {examples}, ..." if has_gaps else "" if bounds == name else bounds
