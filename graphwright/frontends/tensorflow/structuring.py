"""TensorFlow 1's control flow, turned into nodes that hold blocks.

There, a loop is a *frame* that values Enter and Exit, and a branch is the nodes that one side of a
Switch keeps alive until a Merge. What remains of those ops here only passes its operand on.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.tensorflow.nodes import (
    ARGUMENT,
    Block,
    Node,
    Nodes,
    Ref,
    in_order,
    source_of,
)

LOOP, BRANCH = "_Loop", "_Branch"
OPS = ("Enter", "Exit", "Merge", "NextIteration", "Switch")
"""Each also has a form for variables, whose name starts with Ref."""
MAX_NESTING = 32
"""How deep calls, branches and loops may lie in each other."""

Conditions = frozenset[tuple[Ref, int]]
"""The predicates, each with the value that it must have for a tensor to be alive."""


def structure(
    nodes: Nodes, arguments: Sequence[str], results: Sequence[Ref], effects: Sequence[str] = ()
) -> Block:
    nodes = {
        name: replace(x, op=x.op[3:]) if x.op.startswith("Ref") and x.op[3:] in OPS else x
        for name, x in nodes.items()
    }
    return _block(_without_frames(nodes), arguments, results, effects)


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise ModelError(f"calls, branches and loops are nested more than {MAX_NESTING} deep")


def _without_frames(nodes: Nodes) -> Nodes:
    turns = {name for name, node in nodes.items() if node.op == "NextIteration"}
    forward = {
        name: replace(x, inputs=[r for r in x.inputs if r.node not in turns])
        for name, x in nodes.items()
    }
    frames: dict[tuple[str, ...], Nodes] = defaultdict(dict)
    results_in: dict[str, tuple[str, ...]] = {}
    for node in in_order(forward):
        frame = max((results_in[name] for name in node.needs), key=len, default=())
        if node.op == "Enter":
            frame = (*frame, node.attr("frame_name"))
            check_nesting(len(frame))
        frames[frame][node.name] = nodes[node.name]
        results_in[node.name] = frame[:-1] if node.op == "Exit" else frame
    for frame in sorted(filter(None, frames), key=len, reverse=True):
        frames[frame[:-1]] |= _loop(frames[frame])
    return frames[()]


def _loop(frame: Nodes) -> Nodes:
    """A node for the loop, and one in the place of each Exit."""
    conditions = [node for node in frame.values() if node.op == "LoopCond"]
    if len(conditions) != 1:
        raise UnsupportedError(f"a graph cannot end inside a loop, as at {next(iter(frame))!r}")
    (condition,) = conditions
    name, inner, exits = f"{condition.name}:loop", dict(frame), {}
    places: dict[str, int] = {}
    first, turned = [], []
    for node in frame.values():
        by_op = {frame[x.node].op: frame[x.node] for x in node.inputs if x.node in frame}
        if node.op == "Merge" and "NextIteration" in by_op:
            places[node.name] = len(places)
            first.append(by_op["Enter"].inputs[0])
            turned.append(Ref(by_op["NextIteration"].name))
            inner[node.name] = Node(node.name, ARGUMENT)
        elif node.op == "Switch" and node.inputs[1].node == condition.name:
            inner[node.name] = Node(node.name, "IdentityN", [node.inputs[0]] * 2)
        elif node.op in ("Enter", "NextIteration", "LoopCond"):
            inner[node.name] = replace(node, op="Identity")
    for node in frame.values():
        if node.op == "Exit":
            place = places[frame[node.inputs[0].node].inputs[0].node]
            exits[node.name] = Node(node.name, "Identity", [Ref(name, place)])
    blocks = [_block(inner, list(places), x) for x in ([Ref(condition.name)], turned)]
    outer = [x for node in frame.values() for x in node.needs if x not in frame]
    return {name: Node(name, LOOP, first, outer, blocks=blocks), **exits}


def _block(
    nodes: Nodes, arguments: Sequence[str], results: Sequence[Ref], effects: Sequence[str] = ()
) -> Block:
    roots = [*(ref.node for ref in results), *effects]
    branches = _Branches(_within(nodes, roots))
    for ref in [*results, *map(Ref, effects)]:
        if branches.alive(ref):
            raise UnsupportedError(f"{str(ref)!r} exists in only one branch of a condition")
    return Block(arguments, branches.nest(branches.nodes, roots, 0), results)


def _within(nodes: Nodes, roots: Iterable[str]) -> Nodes:
    """Those of ``nodes`` that the roots need."""
    seen: Nodes = {}
    pending = list(roots)
    while pending:
        if (name := pending.pop()) in nodes and name not in seen:
            seen[name] = nodes[name]
            pending += nodes[name].needs
    return {name: node for name, node in nodes.items() if name in seen}


class _Branches:
    """Which nodes lie in which branches, in a graph without frames."""

    def __init__(self, nodes: Nodes) -> None:
        self.nodes = {node.name: node for node in in_order(nodes)}
        self._conditions: dict[str, Conditions] = {}
        self._merges: dict[str, tuple[Ref, list[int]]] = {}
        """For each Merge, its predicate and the places of its operands for false and for true."""
        for node in self.nodes.values():
            sets = [self.alive(ref) for ref in node.inputs]
            if node.op == "Merge":
                self._merges[node.name] = _choice(node, sets)
                sets = [sets[0] & sets[1]]
            sets += [self._conditions.get(name, frozenset()) for name in node.after]
            self._conditions[node.name] = frozenset().union(*sets)
            check_nesting(len(self._conditions[node.name]))

    def alive(self, ref: Ref) -> Conditions:
        node = self.nodes.get(ref.node)
        if node is None:
            return frozenset()
        own = {(source_of(self.nodes, node.inputs[1]), ref.port)} if node.op == "Switch" else set()
        return self._conditions[node.name] | own

    def nest(self, nodes: Nodes, roots: Sequence[str], depth: int) -> list[Node]:
        """``nodes``, with one node for each group of Merges whose branches share their work."""
        check_nesting(depth)
        groups: list[tuple[list[str], set[str]]] = []
        for name in self._outermost(nodes, roots):
            sides = (x for side in (0, 1) for x in self._side(nodes, [name], side).values())
            work = {x.name for x in sides if x.op not in ("Switch", "Identity", "Const")}
            names = [name]
            for group in [group for group in groups if group[1] & work]:
                if self._merges[group[0][0]][0] == self._merges[name][0]:
                    groups.remove(group)
                    names, work = group[0] + names, group[1] | work
            groups.append((names, work))
        nested = dict(nodes)
        for names, _ in groups:
            branch = self._branch(nodes, names, depth)
            nested[branch.name] = branch
            for i, name in enumerate(names):
                ports = [Ref(branch.name, 2 * i), Ref(branch.name, 2 * i + 1)]
                nested[name] = Node(name, "IdentityN", ports, nodes[name].after)
        return in_order(_within(nested, roots))

    def _outermost(self, nodes: Nodes, roots: Sequence[str]) -> list[str]:
        """The Merges that lie in no branch of another."""
        merges = [name for name in _within(nodes, roots) if name in self._merges]
        least = min((len(self._conditions[name]) for name in merges), default=0)
        return [name for name in merges if len(self._conditions[name]) == least]

    def _side(self, nodes: Nodes, merges: Sequence[str], side: int) -> Nodes:
        condition = self._merges[merges[0]][0], side
        found: Nodes = {}
        pending = [self._operand(name, side).node for name in merges]
        while pending:
            name = pending.pop()
            if name in nodes and name not in found and condition in self._conditions[name]:
                found[name] = nodes[name]
                pending += nodes[name].needs
        return found

    def _operand(self, merge: str, side: int) -> Ref:
        return self.nodes[merge].inputs[self._merges[merge][1][side]]

    def _branch(self, nodes: Nodes, merges: Sequence[str], depth: int) -> Node:
        """It gives two results for each Merge: the value, and the place of the operand."""
        blocks, outer = [], []
        for side in (1, 0):
            own, results = self._side(nodes, merges, side), []
            for name in merges:
                place = Node(f"{name}:place", f"_Place{self._merges[name][1][side]}")
                results += [self._operand(name, side), Ref(place.name)]
                own[place.name] = place
            roots = [ref.node for ref in results]
            outer += [x for x in roots if x not in own]
            outer += [x for node in own.values() for x in node.needs if x not in own]
            blocks.append(Block((), self.nest(own, roots, depth + 1), results))
        predicate = self._merges[merges[0]][0]
        return Node(f"{merges[0]}:branch", BRANCH, [predicate], outer, blocks=blocks)


def _choice(merge: Node, operands: Sequence[Conditions]) -> tuple[Ref, list[int]]:
    if len(operands) == 2 and len(differing := sorted(operands[0] ^ operands[1])) == 2:
        (predicate, low), (other, high) = differing
        if predicate == other and (low, high) == (0, 1):
            return predicate, [0, 1] if (predicate, 0) in operands[0] else [1, 0]
    raise UnsupportedError(
        f"the Merge {merge.name!r} does not join the two branches of one condition"
    )
