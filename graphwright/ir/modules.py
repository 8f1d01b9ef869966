"""Finding the results of a module by its path, in any graph whose nodes know their scopes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from graphwright.errors import InputError
from graphwright.ir.graph import Scope
from graphwright.ir.names import module_path
from graphwright.text import count_of

T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True)
class Request:
    """A module as users name it: ``path``, ``path@2`` for a call, ``path:0`` for one result."""

    text: str
    path: str
    call: int | None
    index: int | None

    @staticmethod
    def parse(text: str) -> Request:
        match = re.fullmatch(r"(.*?)(?:@([0-9]{1,9}))?(?::([0-9]{1,9}))?", text, re.DOTALL)
        assert match is not None
        call, index = (None if number is None else int(number) for number in match.group(2, 3))
        return Request(text, match[1], call, index)

    @property
    def place(self) -> int:
        """Which call is meant, counted from 0."""
        return 0 if self.call is None else self.call - 1

    def choose(self, calls: Sequence[Sequence[T]], notes: list[str]) -> dict[str, T]:
        """The results that are meant, by name, out of those of each call."""
        count = count_of(len(calls), "time")
        if not 0 <= self.place < len(calls):
            raise InputError(f"{self.path!r} is called {count}, and its calls count from @1")
        if self.call is None and len(calls) > 1:
            notes.append(
                f"{self.path!r} is called {count}: this is its first call, "
                f"and {self.path}@{len(calls)} is its last"
            )
        results = calls[self.place]
        if not results:
            raise InputError(f"nothing uses the result of {self.text!r}")
        if self.index is not None and self.index >= len(results):
            raise InputError(f"the results of {self.path!r} are :0 to :{len(results) - 1}")
        if self.index is not None or len(results) == 1:
            return {self.text: results[self.index or 0]}
        return {f"{self.text}:{index}": result for index, result in enumerate(results)}


@dataclass(frozen=True)
class Work(Generic[T]):
    """A node of any kind of graph. ``reads`` leaves out what it only takes the sizes of."""

    scope: Sequence[Scope]
    reads: Sequence[T]
    makes: Sequence[T]


def module_calls(
    path: str, works: Sequence[Work[T]], inputs: Iterable[T], outputs: Iterable[T]
) -> list[list[T]]:
    """For each call of a module, what it makes that is used outside it.

    Sizes and constants that it happens to share are no results, unless it has no others.
    """
    owners = [_call_of(path, work.scope) for work in works]
    calls: dict[tuple[Scope, ...], list[T]] = {call: [] for call in owners if call}
    active, used = set(inputs), set(outputs)
    _adopt_links(path, works, owners, used)
    maker = {x: call for work, call in zip(works, owners) if call for x in work.makes}
    for work, call in zip(works, owners):
        used.update(x for x in work.reads if maker.get(x, call) != call)
        if not active.isdisjoint(work.reads):
            active.update(work.makes)
    for x, call in maker.items():
        if x in used:
            calls[call].append(x)
    return [[x for x in results if x in active] or results for results in calls.values()]


def _adopt_links(
    path: str, works: Sequence[Work[T]], owners: list[tuple[Scope, ...]], outputs: set[T]
) -> None:
    """Give a container the nodes of an outer module that only link one of its items to another.

    ``ff["2"](gelu(ff["0"](x)))`` thus has one result, as the Sequential that it was made from.
    """
    paths = [module_path(work.scope) for work in works]
    if path in paths:
        return
    reached: dict[T, tuple[Scope, ...]] = {}
    links = {}
    for index, work in enumerate(works):
        call = owners[index]
        if not call and (not paths[index] or path.startswith(f"{paths[index]}.")):
            call = links[index] = next((reached[x] for x in work.reads if x in reached), ())
        if call:
            reached |= dict.fromkeys(work.makes, call)
    readers: dict[T, set[tuple[Scope, ...]]] = defaultdict(set, {x: {()} for x in outputs})
    for index, work in reversed(list(enumerate(works))):
        if (link := links.get(index)) and all(readers[x] <= {link} for x in work.makes):
            owners[index] = link
        for x in work.reads:
            readers[x].add(owners[index])


def _call_of(path: str, scope: Sequence[Scope]) -> tuple[Scope, ...]:
    """The levels of ``scope`` down to the module ``path``, or none if it lies elsewhere."""
    levels = scope[: path.count(".") + 1]
    is_inside = module_path(levels) == path
    return tuple(Scope(level.name, call=level.call) for level in levels) if is_inside else ()


def module_paths(scopes: Iterable[Sequence[Scope]]) -> set[str]:
    """The path of every module that one of ``scopes`` lies in."""
    return {module_path(s[: depth + 1]) for s in set(map(tuple, scopes)) for depth in range(len(s))}
