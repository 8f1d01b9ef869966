"""Choosing sizes for the symbols of a graph's inputs.

Sizes of 1 and equal sizes hide faults of broadcasting and of axis order, so they come last.
"""

from __future__ import annotations

import itertools
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set

from graphwright.errors import InputError
from graphwright.ir import Dim, Graph, Sym, dims
from graphwright.ir.guards import Guard
from graphwright.runtime.sampling.checks import checked_guards
from graphwright.runtime.sampling.positions import position_guards
from graphwright.runtime.sizes import (
    Sizes,
    all_hold,
    decidable_guards,
    guard_symbols,
    input_symbols,
)

_USUAL_SIZES = frozenset([*range(2, 257), *range(256, 1025, 32), 2048, 4096, 8192, 16384])
_LARGEST_SIZE = 1 << 20
_WIDTHS = (6, 40, None)
"""How many candidates each symbol gets, in one search after another."""
_TRIALS = 12_000
"""How many steps one search may take, besides one for each symbol."""


def draw_sizes(
    graph: Graph,
    count: int = 1,
    fixed: Mapping[str, int] | None = None,
    least: Mapping[str, int] | None = None,
    branch: Graph | None = None,
) -> list[dict[str, int]]:
    """Up to ``count`` different assignments that satisfy the guards, the small ones first.

    Symbols in ``fixed`` keep their sizes, and those in ``least`` are no smaller. The guards of
    ``branch`` must hold too. Raises ``InputError`` if no assignment is found.
    """
    symbols = dict.fromkeys(input_symbols(graph)).keys()
    given = {name: size for name, size in (fixed or {}).items() if name in symbols}
    free = [name for name in symbols if name not in given]
    required = decidable_guards(graph.nodes, symbols) | checked_guards(graph, symbols)
    while branch is not None and branch.parent is not None:
        required |= decidable_guards(branch.nodes, symbols) | checked_guards(branch, symbols)
        branch = branch.parent
    for guard, node in required.items():
        if guard_symbols(guard) <= given.keys() and (complaint := Sizes(given).complaint(guard)):
            raise InputError(f"{node.label} cannot take the sizes {given}: {complaint}")
    roomy = [*required, *position_guards(graph, symbols), *_at_least(graph, symbols, 2)]
    wishes = [
        list(dict.fromkeys([*decidable_guards(graph.walk(), symbols), *roomy])),
        roomy,
        [*required, *_at_least(graph, symbols, 1)],
        list(required),
    ]
    floors = [Guard(">=", dims.symbol(name), n, "a size") for name, n in (least or {}).items()]
    wishes = [[*guards, *floors] for guards in wishes]
    groups = _linked_groups(free, [guard for guards in wishes for guard in guards])
    concerns = [_by_group(guards, groups) for guards in wishes]
    found: list[dict[str, int]] = []
    for _ in range(count):
        sizes, uses = dict(given), Counter(given.values())
        for group, *own_wishes in zip(groups, *concerns):
            solved = _solve(group, own_wishes, sizes, uses, found)
            sizes.update(solved)
            uses.update(solved.values())
        if sizes in found:
            break
        found.append(sizes)
    return found


def _at_least(graph: Graph, symbols: Set[str], least: int) -> list[Guard]:
    """Guards that keep the sizes computed inside the graph from shrinking below ``least``."""
    values = (value for node in graph.nodes for value in node.outputs if value.has_rank)
    inner = dict.fromkeys(dim for value in values for dim in value.shape if isinstance(dim, Sym))
    return [
        Guard(">=", dim, least, "a size")
        for dim in inner
        if dim.name is None and dims.symbols(dim) <= symbols and dims.bounds(dim)[1] >= least
    ]


def _linked_groups(free: Sequence[str], guards: Sequence[Guard]) -> list[list[str]]:
    """``free`` in groups that share no guard, so that each can be searched alone."""
    groups = {name: frozenset([name]) for name in free}
    for guard in guards:  # networkx could do it, but takes longer to import than a warm start.
        linked = frozenset().union(*(groups.get(name, ()) for name in guard_symbols(guard)))
        groups.update(dict.fromkeys(linked, linked))
    places = {name: place for place, name in enumerate(free)}
    return [sorted(group, key=places.__getitem__) for group in dict.fromkeys(groups.values())]


def _by_group(guards: Sequence[Guard], groups: Sequence[list[str]]) -> list[list[Guard]]:
    """For each group, the guards on its symbols."""
    homes = {name: index for index, group in enumerate(groups) for name in group}
    parts: list[list[Guard]] = [[] for _ in groups]
    for guard in guards:
        for index in {homes[name] for name in guard_symbols(guard) if name in homes}:
            parts[index].append(guard)
    return parts


def _solve(
    group: list[str],
    wishes: Sequence[Sequence[Guard]],
    settled: dict[str, int],
    uses: Counter[int],
    earlier: Sequence[dict[str, int]],
) -> dict[str, int]:
    """Sizes for ``group`` that meet the first list of guards that can be met.

    ``uses`` counts how many of the ``settled`` symbols have each size.
    """
    for guards in wishes:
        search = _Search(group, guards, settled, uses, earlier)
        for ones, width in itertools.product((False, True), _WIDTHS):
            if (sizes := search.run(width, ones)) is not None:
                return sizes
    if earlier:
        return _varied(group, wishes, settled | {name: earlier[-1][name] for name in group})
    raise InputError(f"found no sizes for {', '.join(group)} that the model accepts")


def _varied(
    group: list[str], wishes: Sequence[Sequence[Guard]], sizes: dict[str, int]
) -> dict[str, int]:
    """The ``sizes`` of ``group``, with each changed that can be changed alone.

    The search tries earlier sizes last, so it may never reach one that the model insists on.
    """
    guards = next((guards for guards in wishes if all_hold(guards, sizes)), wishes[-1])
    for name in group:
        trials = (sizes | {name: size} for size in sorted(_USUAL_SIZES - set(sizes.values())))
        sizes = next((trial for trial in trials if all_hold(guards, trial)), sizes)
    return {name: sizes[name] for name in group}


class _Search:
    """Backtracking over one group, which tests each guard as soon as its symbols have sizes."""

    def __init__(
        self,
        group: list[str],
        guards: Sequence[Guard],
        settled: dict[str, int],
        uses: Counter[int],
        earlier: Sequence[dict[str, int]],
    ) -> None:
        self._group, self._settled, self._uses, self._earlier = group, settled, uses, earlier
        self._own: dict[str, list[Guard]] = defaultdict(list)
        self._shared: dict[str, list[Guard]] = defaultdict(list)
        hints: set[int] = set()
        places = {name: place for place, name in enumerate(group)}
        for guard in guards:
            *others, last = sorted(places[name] for name in guard_symbols(guard) if name in places)
            (self._shared if others else self._own)[group[last]].append(guard)
            hints.update(_hints(guard.left - guard.right))
        self._sizes = sorted(_USUAL_SIZES | {n for n in hints if 1 < n <= _LARGEST_SIZE})

    def run(self, width: int | None, ones: bool) -> dict[str, int] | None:
        """Sizes from the first ``width`` candidates of each symbol, and 1 too if ``ones``."""
        domains = {}
        for name in self._group:
            tried = {sizes[name] for sizes in self._earlier}
            ordered = sorted(self._sizes, key=tried.__contains__)
            domains[name] = list(itertools.islice(self._allowed(name, ordered), width))
            domains[name] += self._allowed(name, [1] if ones else [])
        return self._extend(domains) if all(domains.values()) else None

    def _allowed(self, name: str, sizes: Sequence[int]) -> Iterator[int]:
        return (n for n in sizes if all_hold(self._own[name], ChainMap({name: n}, self._settled)))

    def _extend(self, domains: Mapping[str, list[int]]) -> dict[str, int] | None:
        sizes: dict[str, int] = {}
        known, uses = ChainMap(sizes, self._settled), self._uses.copy()

        def candidates(name: str) -> Iterator[int]:
            tried = {earlier[name] for earlier in self._earlier}
            return iter(sorted(domains[name], key=lambda n: (n == 1, n in tried, uses[n] > 0)))

        untried = [candidates(self._group[0])]
        for _ in range(_TRIALS + len(self._group)):
            name = self._group[len(untried) - 1]
            if name in sizes:
                uses[sizes.pop(name)] -= 1
            if (size := next(untried[-1], None)) is None:
                untried.pop()
                if not untried:
                    break
                continue
            sizes[name] = size
            uses[size] += 1
            if all_hold(self._shared[name], known):
                if len(sizes) == len(self._group):
                    return sizes
                untried.append(candidates(self._group[len(sizes)]))
        return None


def _hints(gap: Dim) -> Iterator[int]:
    """Sizes at which ``gap`` may reach zero, which the usual ones could miss."""
    offset = abs(dict(dims.terms(gap)).get((), 0))
    for atoms, factor in dims.terms(gap):
        root = offset // abs(factor)
        yield from (root, root + 1, root + 2)
        for atom in atoms:
            if atom.args and isinstance(step := atom.args[1], int):
                yield from (step, 2 * step, root * step, (root + 1) * step, (root + 2) * step)
