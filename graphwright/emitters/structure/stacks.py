"""Handing caches down to the module that holds the layers, and finding the loop over those."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from graphwright.emitters.structure.blocks import Block, reads
from graphwright.emitters.structure.caches import Cache, PortList
from graphwright.ir import Node, Value

Column = tuple[Value, ...]
"""What each layer of a stack has in one place."""


class Stack(NamedTuple):
    """Layers that one loop can call, from the one at ``start`` on.

    Each hands its first ``carried`` results to the next, as that one's first arguments. The others
    are in ``arguments`` and ``results``, and those results fill the lists in ``gives``.
    """

    start: int
    carried: int
    arguments: list[Column]
    results: list[Column]
    gives: list[PortList]


def hand_down(root: Block, caches: Sequence[Cache]) -> None:
    """Say which blocks take and give whole lists. In the others, a list's items come last."""
    root.takes, root.gives = [cache.past for cache in caches], [cache.present for cache in caches]
    order = {x: index for ports in root.takes + root.gives for index, x in _indexed(ports)}
    for block in reversed(list(root.walk())) if caches else ():
        for child in block.children:
            for values in (child.inputs, child.outputs):
                values.sort(key=lambda value: order.get(value, -1))
            if not _is_layer(child, block):
                child.takes = [ports for ports in block.takes if ports.is_spanned_by(child.inputs)]
                child.gives = [ports for ports in block.gives if _can_give(child, ports)]
        if block.takes:
            _close_ranks(block)


def _indexed(ports: PortList) -> zip[tuple[int, Value]]:
    return zip(ports.span, itertools.chain(*ports.entries))


def _is_layer(item: Node | Block, parent: Block) -> bool:
    return isinstance(item, Block) and any(map(str.isdecimal, item.path[len(parent.path) :]))


def _can_give(block: Block, ports: PortList) -> bool:
    """An item that the block does not make may be one that it took, and hands on unchanged."""
    known = set(block.outputs).union(*(taken.places for taken in block.takes))
    return ports.is_spanned_by(block.outputs) and known.issuperset(ports.places)


def _close_ranks(block: Block) -> None:
    """Move what stands between the layers, such as a second mask, ahead of them where it can go."""
    layers = [index for index, item in enumerate(block.items) if _is_layer(item, block)]
    if not layers:
        return
    ahead, behind, made = [], [], set[Value]()
    for item in block.items[layers[0] : layers[-1] + 1]:
        if _is_layer(item, block) or not made.isdisjoint(reads(item)):
            behind.append(item)
            made.update(item.outputs)
        else:
            ahead.append(item)
    block.items[layers[0] : layers[-1] + 1] = ahead + behind


def find_stack(parent: Block, layers: list[Block]) -> Stack | None:
    """The loop over ``layers``, if each feeds the next and nothing else.

    A decoder's loop may leave out the first, which in T5 also makes a bias for the others.
    """
    return _stack(parent, layers, 0) or (_stack(parent, layers, 1) if len(layers) > 2 else None)


def _stack(parent: Block, layers: list[Block], start: int) -> Stack | None:
    looped = layers[start:]
    if len({(len(layer.inputs), len(layer.outputs)) for layer in looped}) != 1:
        return None
    arguments = list(zip(*(layer.inputs for layer in looped)))
    results = list(zip(*(layer.outputs for layer in looped)))
    taken = {x[start:] for ports in parent.takes for x in ports.columns}
    ready = set(layers[0].outputs).union(*(ports.places for ports in parent.takes))
    gives = [
        ports
        for ports in parent.gives
        if {x[start:] for x in ports.columns} - taken <= set(results)
        and any(x[start:] in results for x in ports.columns)
        and ready.issuperset(itertools.chain(*ports.entries[:start]))
    ]
    kept = {x[start:] for ports in gives for x in ports.columns}
    carried = len(list(itertools.takewhile(lambda column: column not in kept, results)))
    if carried > len(arguments) or not kept.issuperset(results[carried:]):
        return None
    needed = set(parent.outputs).union(*map(reads, set(parent.items).difference(looped)))
    for given, made in zip(arguments, results[:carried]):
        if given[1:] != made[:-1] or not needed.isdisjoint(made[:-1]):
            return None
    others = arguments[carried:]
    if not set(itertools.chain(*results)).isdisjoint(itertools.chain(*others)):
        return None
    if taken.isdisjoint(others) and (start or any(len(set(column)) > 1 for column in others)):
        return None
    return Stack(start, carried, others, results[carried:], gives)
