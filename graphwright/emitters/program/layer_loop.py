"""The loop over a stack of layers, which hands each its entry of a cache and collects the next."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from graphwright.emitters.program import lists, printer
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.context import Context
from graphwright.emitters.structure.caches import Cache, PortList
from graphwright.emitters.structure.stacks import Column, Stack

_ROOM_FOR_NAMES = 24
"""An entry whose items have longer names than this is passed on whole."""


class LayerLoop:
    """``variables`` has one for each list that the class takes or that the loop fills."""

    def __init__(
        self, lowering: Context, stack: Stack, variables: Mapping[PortList, t.Variable]
    ) -> None:
        self.lowering = lowering
        self.stack = stack
        self.variables = variables
        self.sources: list[tuple[t.Expr, t.Expr]] = []
        self.current: dict[Column, t.Expr] = {}
        self.targets: dict[Column, t.Variable] = {}

    def write(
        self, layers: t.Expr, carried: list[t.Variable], names: list[str], caches: Sequence[Cache]
    ) -> None:
        """``names`` are what a layer calls those of its arguments that are not ``carried``."""
        lowering, stack, layer = self.lowering, self.stack, t.Variable("layer")
        self._go_over(layer, layers)
        for cache in caches:
            self._read_entries(cache)
        for column, name in zip(stack.arguments, names):
            if column not in self.current:
                self.current[column] = self._argument(column, name)
        for ports in stack.gives:
            entries = lists.first_entries(lowering, ports, stack.start)
            lowering.add(t.Assign, entries, self.variables[ports])
        with lowering.nested() as body:
            self._collect(layer(*carried, *self._arguments()), carried)
        lists.loop(lowering, self.sources, body)
        made = list(itertools.chain(*stack.results))
        for ports in stack.gives:
            lists.alias_items(lowering, ports, self.variables[ports], made)

    def _go_over(self, target: t.Expr, whole: t.Expr) -> None:
        self.sources.append((target, whole[self.stack.start :] if self.stack.start else whole))

    def _columns(self, ports: PortList) -> list[Column]:
        return [column[self.stack.start :] for column in ports.columns]

    def _read_entries(self, cache: Cache) -> None:
        columns = self._columns(cache.past)
        passed_on = {column for ports in self.stack.gives for column in self._columns(ports)}
        is_used = not passed_on.union(self.stack.arguments).isdisjoint(columns)
        if is_used and cache.past in self.variables:
            target, items = lists.entry_target(cache.past, _ROOM_FOR_NAMES)
            self._go_over(target, self.variables[cache.past])
            self.current.update(zip(columns, items))
            for old, new, item in zip(columns, self._columns(cache.present), items):
                if isinstance(item, t.Variable) and old not in passed_on:
                    self.targets[new] = item

    def _argument(self, column: Column, name: str) -> t.Expr:
        """What differs by layer, as the masks do where some have a window, comes from a list."""
        tensors = list(map(self.lowering.tensor, column))
        if len(set(column)) == 1:
            return tensors[0]
        item = t.Variable(name, column[0].type)
        whole = t.Variable(f"layer_{name}", t.TensorList(frozenset({1})))
        self.lowering.add(t.Assign, lists.written_short(tensors), whole)
        self.sources.append((item, whole))
        return item

    def _arguments(self) -> list[t.Expr]:
        """An entry that is passed item by item at the end is starred."""
        arguments = [self.current[column] for column in self.stack.arguments]
        for target, _ in self.sources:
            items = [
                x for x in self.current.values() if isinstance(x, t.Index) and x.owner is target
            ]
            if items and arguments[-len(items) :] == items:
                return [*arguments[: -len(items)], t.Starred(target)]
        return arguments

    def _collect(self, call: t.Expr, carried: list[t.Variable]) -> None:
        lowering, results, gives = self.lowering, self.stack.results, self.stack.gives
        is_one_entry = len(gives) == 1 and results == self._columns(gives[0])
        if carried and len(results) > 1 and is_one_entry and not self.targets:
            rest = t.Variable("entry")
            layout = printer.target_layout(t.lift((*carried, t.Starred(rest))))
            lowering.block.append(t.Unpack(call, None, (*carried, rest), place=layout))
            entries: list[t.Expr] = [t.builtins.tuple(rest)]
        else:
            made = [self.targets.get(x) or t.Variable("state", x[0].type) for x in results]
            lowering.add(t.Assign if len(carried + made) == 1 else t.Unpack, call, *carried, *made)
            current = self.current | dict(zip(results, made))
            entries = [lists.entry(x, [current[y] for y in self._columns(x)]) for x in gives]
        for ports, entry in zip(gives, entries):
            lowering.add(t.Evaluate, self.variables[ports].method("append", entry))
