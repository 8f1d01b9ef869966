"""Joining the graphs of the two sides of a branch, so that the If holds only what differs.

Each side is a whole call of a function. What both compute from the same values goes before the If,
and what both do with the values that differ goes after it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain

import numpy as np

from graphwright.ir import Dim, Graph, Node, Role, Sym, Value, dims, op
from graphwright.ir.builder import as_value, current
from graphwright.ir.infer import infer_node
from graphwright.ir.rewrite import remove_dead_code
from graphwright.ir.types import tensor_of

Pair = tuple[Value, Value]


def move(nodes: Iterable[Node], graph: Graph) -> None:
    """Append the nodes to ``graph``."""
    for node in nodes:
        node.graph = graph
        graph.nodes.append(node)
        for inner in node.subgraphs:
            inner.parent = graph


def _key(item: object) -> Hashable:
    if isinstance(item, np.ndarray | np.generic):
        return item.dtype, item.shape, item.tobytes()
    if isinstance(item, tuple):
        return tuple(map(_key, item))
    return item if isinstance(item, Sym) else repr(item)


def _constant_key(value: Value) -> Hashable:
    return _key(value.data) if value.role is Role.LITERAL else value


def are_same(a: Value, b: Value) -> bool:
    are_constants = a.data is not None and b.data is not None
    return a is b or (are_constants and _constant_key(a) == _constant_key(b))


def form_of(node: Node) -> tuple[Hashable, tuple[Value, ...]]:
    """What a node computes, and the values other than constants that it computes it from."""
    reads: list[Value] = []
    inner: dict[Value, int] = {}

    def of_value(value: Value | None) -> Hashable:
        if value is None or value in inner:
            return None if value is None else inner[value]
        if value.data is not None:
            return _constant_key(value)
        reads.append(value)
        return "outer"

    def define(values: Iterable[Value]) -> None:
        for value in values:
            inner[value] = len(inner)

    def of_graph(graph: Graph) -> Hashable:
        define(graph.inputs)
        return tuple(map(of_node, graph.nodes)), tuple(map(of_value, graph.outputs))

    def of_node(each: Node) -> Hashable:
        operands = tuple(map(of_value, each.inputs))
        attrs = tuple(of_graph(x) if isinstance(x, Graph) else _key(x) for x in each.attrs.values())
        define(each.outputs)
        return each.kind, operands, attrs

    return of_node(node), tuple(reads)


def take_common(first: Graph, second: Graph) -> dict[Value, Value]:
    """Move what both graphs compute to the current graph.

    The result gives the first of equal values for each of the others, in either graph.
    """
    twins: dict[Value, Value] = {}
    groups: dict[Hashable, list[Node]] = defaultdict(list)
    draws: Counter[Graph] = Counter()

    def group_of(node: Node) -> list[Node]:
        form, reads = form_of(node)
        is_random = any(x.op.random for x in chain([node], *(g.walk() for g in node.subgraphs)))
        draws[node.graph] += is_random
        return groups[form, draws[node.graph] * is_random, *(twins.get(x, x) for x in reads)]

    for node in first.nodes:
        (group := group_of(node)).append(node)
        twins.update(zip(node.outputs, group[0].outputs))
    common: set[Node] = set()
    rest = []
    for node in second.nodes:
        if not (group := group_of(node)):
            rest.append(node)
            continue
        common.update(group)
        node.detach()
        for old, new in zip(node.outputs, group[0].outputs):
            twins[old] = new
            old.replace_with(new)
    move([node for node in first.nodes if node in common], current().graph)
    first.nodes, second.nodes = [node for node in first.nodes if node not in common], rest
    return twins


def twin_sizes(twins: dict[Value, Value]) -> dict[str, Dim]:
    """What the first graph calls the sizes that the second has found."""
    shapes = (zip(a.shape, b.shape) for a, b in twins.items() if a.has_rank and b.has_rank)
    return {
        old.name: new
        for pairs in shapes
        for old, new in pairs
        if isinstance(old, Sym) and old.name and old != new
    }


def join(
    condition: Callable[[], Value],
    outcome: bool,
    first: Graph,
    second: Graph,
    pairs: Sequence[Pair],
) -> tuple[list[Value], dict[str, Dim]]:
    """For each pair, a value of the current graph: the first if ``condition`` has that outcome.

    Sizes that differ get new symbols. The second result says what each was in the first graph.
    """
    for graph, values in ((first, [a for a, _ in pairs]), (second, [b for _, b in pairs])):
        graph.set_outputs(values)
        remove_dead_code(graph)
    if not (pairs or first.nodes or second.nodes):
        return [], {}
    test, since = condition(), dims.watermark()
    tail, needed = _take_tail(first, second, pairs)
    for index, graph in enumerate((first, second)):
        # A target's If must give something, even if it is there only for its checks.
        graph.set_outputs([pair[index] for pair in needed] or [as_value(True)])
    firsts = [a for a, _ in needed] + [value for node, _ in tail for value in node.outputs]
    before = [value.type for value in firsts]
    then, otherwise = (first, second) if outcome else (second, first)
    joined = dict(zip(needed, op.If(test, then_branch=then, else_branch=otherwise)))
    for node, twin in tail:
        wanted = iter(
            [joined.get(pair, pair[0]) for pair in zip(form_of(node)[1], form_of(twin)[1])]
        )
        twin.detach()
        redirect(node, wanted)
        move([node], current().graph)
        infer_node(node)
        joined |= {pair: pair[0] for pair in zip(node.outputs, twin.outputs)}
    after = [joined[pair] for pair in needed] + firsts[len(needed) :]
    origins: dict[str, Dim] = {}
    for old, new in zip(before, after):
        for was, size in zip(tensor_of(old).shape or (), tensor_of(new.type).shape or ()):
            if isinstance(size, Sym) and size.name and dims.is_fresh(size.name, since):
                origins.setdefault(size.name, was)
    return [joined[pair] for pair in pairs], origins


def _take_tail(
    first: Graph, second: Graph, pairs: Sequence[Pair]
) -> tuple[list[tuple[Node, Node]], list[Pair]]:
    """Remove the nodes that end both graphs alike. Gives them, and the pairs that they read."""
    needed = dict.fromkeys(pairs)
    partners: dict[Value, set[Value]] = defaultdict(set)
    taken: set[Node] = set()
    tail = []

    def need(pair: Pair) -> None:
        needed[pair] = None
        partners[pair[0]].add(pair[1])
        partners[pair[1]].add(pair[0])

    def is_last(node: Node, twin: Node) -> bool:
        users = (_owner(user, node.graph) for value in node.outputs for user in value.uses)
        return all(user is None or user in taken for user in users) and all(
            partners[a] <= {b} for a, b in zip(node.outputs, twin.outputs)
        )

    for pair in pairs:
        need(pair)
    for node in reversed(first.nodes):
        twin = next((x.producer for value in node.outputs for x in partners[value]), None)
        if twin is None or twin.graph is not second or not is_last(node, twin):
            continue
        (form, reads), (twin_form, twin_reads) = form_of(node), form_of(twin)
        differing = [(a, b) for a, b in zip(reads, twin_reads) if a is not b]
        if form != twin_form or not is_last(twin, node) or not all(map(_can_meet, differing)):
            continue
        taken |= {node, twin}
        tail.append((node, twin))
        for pair in zip(node.outputs, twin.outputs):
            needed.pop(pair, None)
        for pair in differing:
            need(pair)
    for graph in (first, second):
        graph.nodes = [node for node in graph.nodes if node not in taken]
    return tail[::-1], list(needed)


def _owner(user: Node | Graph, graph: Graph) -> Node | None:
    """The node of ``graph`` that ``user`` is, or is part of."""
    part: Node | Graph | None = user
    while part is not None and part is not graph:
        if isinstance(part, Node) and part.graph is graph:
            return part
        part = part.graph if isinstance(part, Node) else part.owner
    return None


def _can_meet(pair: Pair) -> bool:
    """Whether an If can give either value without hiding what shape rules need to know."""
    a, b = pair
    if not (a.has_rank and b.has_rank) or (a.dtype, a.rank) != (b.dtype, b.rank):
        return False
    if a.contents is not None or b.contents is not None:
        if a.producer is None or b.producer is None:
            return False
        (form, reads), (twin_form, twin_reads) = form_of(a.producer), form_of(b.producer)
        return form == twin_form and all(
            x is y or _can_meet((x, y)) for x, y in zip(reads, twin_reads)
        )
    return all(
        m == n or (isinstance(m, Sym) and isinstance(n, Sym)) for m, n in zip(a.shape, b.shape)
    )


def redirect(node: Node, wanted: Iterable[Value]) -> None:
    """Have ``node`` read these values, which are in the order that ``form_of`` gives."""
    inner: set[Value] = set()
    given = iter(wanted)

    def new(value: Value) -> Value:
        return value if value in inner or value.data is not None else next(given)

    def visit(each: Node) -> None:
        for index, value in enumerate(list(each.inputs)):
            if value is not None:
                each.set_input(index, new(value))
        for graph in each.subgraphs:
            inner.update(graph.inputs)
            for part in graph.nodes:
                visit(part)
            graph.set_outputs(list(map(new, graph.outputs)), graph.output_names)
        inner.update(each.outputs)

    visit(node)
