"""What a graph demands of its free sizes: Check nodes, and default sizes that pass them."""

from __future__ import annotations

import itertools
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from graphwright.errors import ShapeError, UnsupportedError
from graphwright.ir import Dim, Graph, building, dims, op
from graphwright.ir.builder import as_value
from graphwright.ir.guards import Guard

_LONGEST_AXIS = 2**31
_MOST_TRIALS = 20_000
_USUAL_SIZES = sorted({*range(1, 17), *(n << k for n in (2, 3, 5, 7) for k in range(16))})


def add_checks(graph: Graph) -> dict[str, int]:
    """Turn guards into Check nodes, and return a default for each size of the inputs."""
    return _default_sizes(graph, _check_guards(graph, {}))


def _check_guards(graph: Graph, checked: Mapping[Guard, Guard]) -> list[Guard]:
    nodes, graph.nodes = graph.nodes, []
    seen, least = dict(checked), dict[str, int]()
    with building(graph):
        for node in nodes:
            for guard in node.guards:
                if bound := _lower_bound(guard):
                    least[bound[0]] = max(least.get(bound[0], 0), bound[1])
                elif (key := replace(guard, subject="")) not in seen:
                    seen[key] = guard
                    if guard.relation != "fits" or not node.op.elementwise:  # LiteRT checks those.
                        _check(guard)
            for subgraph in node.subgraphs:
                if subgraph.failure is None:
                    _check_guards(subgraph, seen)
            graph.nodes.append(node)
        nodes, graph.nodes = graph.nodes, []
        bounds = [Guard(">=", dims.symbol(x), n, "a size") for x, n in least.items() if n > 1]
        for guard in bounds:
            _check(guard)
    graph.nodes += nodes
    return [*seen.values(), *bounds]


def _check(guard: Guard) -> None:
    with suppress(ShapeError):  # A size that the node itself finds is not in reach before it.
        left, right = as_value(guard.left), as_value(guard.right)
        holds = left >= right if guard.relation == ">=" else op.Equal(left, right)
        op.Check(
            holds | op.Equal(left, 1) if guard.relation == "fits" else holds, message=str(guard)
        )


def _lower_bound(guard: Guard) -> tuple[str, int] | None:
    """The symbol and its least value, if the guard says no more. Each layer of a stack has one."""
    names = dims.symbols(guard.left)
    if guard.relation != ">=" or len(names) != 1 or not isinstance(guard.right, int):
        return None
    (name,) = names
    if dims.is_fresh(name) or not _never_falls(guard.left):
        return None
    return name, bisect_left(range(_LONGEST_AXIS), True, key=lambda n: _holds(guard, {name: n}))


def _never_falls(size: Dim) -> bool:
    for monomial, coefficient in dims.terms(size):
        if monomial and (coefficient < 0 or len(monomial) > 1):
            return False
        for atom in monomial:
            divides = atom.kind == "floordiv" and isinstance(by := atom.args[1], int) and by > 0
            if not (divides or atom.kind in ("symbol", "min", "max")):
                return False
            if not all(map(_never_falls, atom.args)):
                return False
    return True


def _holds(guard: Guard, sizes: Mapping[str, int]) -> bool:
    try:
        left, right = dims.substitute(guard.left, sizes), dims.substitute(guard.right, sizes)
    except (ShapeError, ZeroDivisionError):
        return False
    if guard.relation == ">=":
        return dims.at_least(left, right)
    return left == right or (guard.relation == "fits" and left == 1)


def _names(guard: Guard) -> frozenset[str]:
    return dims.symbols(guard.left) | dims.symbols(guard.right)


def _default_sizes(graph: Graph, demands: list[Guard]) -> dict[str, int]:
    """Small sizes that pass the guards, since a file is first allocated at its defaults."""
    sizes = {name: 1 for x in graph.inputs for size in x.shape for name in dims.symbols(size)}
    demands = [guard for guard in demands if _names(guard) <= sizes.keys()]
    demands.sort(key=lambda guard: (len(_names(guard)), guard.relation != ">="))
    for count, guard in enumerate(demands, 1):
        if _holds(guard, sizes):
            continue
        earlier = [other for other in demands[:count][::-1] if _names(other) & _names(guard)]
        trials = (sizes | change for change in _changes(guard, earlier, sizes))
        found = next((x for x in trials if all(_holds(other, x) for other in earlier)), None)
        if found is None:
            raise UnsupportedError(
                f"TFLite needs default sizes, and none were found at which {guard.subject} fits. "
                f"Give {', '.join(sorted(_names(guard)))} with --shape"
            )
        sizes = found
    return sizes


def _changes(
    guard: Guard, related: list[Guard], sizes: Mapping[str, int]
) -> Iterable[dict[str, int]]:
    names = sorted(_names(guard))
    stated = [abs(n) for x in related for side in (x.left, x.right) for _, n in dims.terms(side)]
    for size in sorted({*_USUAL_SIZES, *stated, *sizes.values()}):
        yield from ({name: size} for name in names)
        yield dict.fromkeys(names, size)
    several = itertools.product(sorted({1, 2, 3, 4, *stated} - {0}), repeat=len(names))
    yield from (dict(zip(names, trial)) for trial in itertools.islice(several, _MOST_TRIALS))
    for step, name in itertools.product(range(1, _MOST_TRIALS // len(names)), names):
        yield {name: sizes[name] + step}
