"""Cutting a graph, so that it starts and ends at chosen values."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from graphwright.errors import UnsupportedError
from graphwright.ir import Dim, Graph, Node, Value, dims
from graphwright.ir.dims import Sym
from graphwright.ir.infer import infer
from graphwright.ir.marks import GAP, MARK
from graphwright.ir.names import size_name
from graphwright.ir.rewrite import remove_dead_code
from graphwright.ir.types import map_dims, tensor_of

_Readings = dict[Dim, tuple[Value, int, int]]
"""For each size that can be read: a tensor, one of its axes, and what to add to that."""


def cut(graph: Graph, starts: Mapping[str, Value], ends: Mapping[str, Value]) -> list[str]:
    """Make ``starts`` the first inputs and ``ends`` the outputs, and drop the nodes outside.

    All the old inputs stay, and the new ones have the sizes that their values had: see
    ``free_sizes``. Gives the messages of the checks on what was cut away, which are lost.
    """
    graph.set_outputs(ends.values(), ends)
    graph.output_dims = {name: sizes for name, sizes in graph.output_dims.items() if name in ends}
    old = [value for value in graph.inputs if value not in starts.values()]
    new = []
    for name, value in starts.items():
        new.append(Value(value.type, name))
        value.replace_with(new[-1])
    graph.inputs = new + old
    names = {value.name for value in graph.inputs}
    graph.state = [x for x in graph.state if x.output in ends and x.input in names]
    _strip_marks(graph)

    kept = _sources(graph.outputs, through_sizes=False)
    if starts:
        reached = set(graph.outputs).union(*map(_items_read, kept))
        _read_sizes_from(graph, kept, new + [value for value in old if value in reached], old)
    kept = _sources(graph.outputs)
    for node in (inner for outer in graph.nodes if outer in kept for inner in _within(outer)):
        if node.op is GAP:
            raise UnsupportedError(node.attrs["reason"])
    lost = _keep_checks(graph, kept, new)
    for node in graph.nodes:
        if node not in kept:
            node.detach()
    graph.nodes = [node for node in graph.nodes if node in kept]
    remove_dead_code(graph)
    return lost


def with_state(
    graph: Graph, starts: Mapping[str, Value], ends: Mapping[str, Value]
) -> dict[str, Value]:
    """``ends``, and the outputs that carry on the state which the part before them reads."""
    outputs, ends = dict(zip(graph.output_names, graph.outputs)), dict(ends)
    feeds = {pair.input: pair.output for pair in graph.state}
    seen, pending = set(starts.values()), list(ends.values()) if feeds else []
    needed = set()
    while pending:
        value = pending.pop()
        if value not in seen:
            seen.add(value)
            if value.producer is not None:
                pending += value.producer.reads
            elif value.data is None and value.name in feeds:
                needed.add(feeds[value.name])
                pending.append(outputs[feeds[value.name]])
    return ends | {name: outputs[name] for name in feeds.values() if name in needed}


def inputs_read(graph: Graph, values: Sequence[Value]) -> list[Value]:
    """The inputs on whose items ``values`` depend, and not only on their sizes."""
    read, pending = set(values), list(values)
    while pending:
        value = pending.pop()
        if (node := value.producer) is None:
            continue
        if node.kind == "If":  # One result does not depend on what only the others read.
            place = node.outputs.index(value)
            found = {*node.operands, *(branch.outputs[place] for branch in node.subgraphs)}
        else:
            found = set(_items_read(node))
        pending += found - read
        read |= found
    return [value for value in graph.inputs if value in read]


def _within(node: Node) -> list[Node]:
    return [node, *(inner for graph in node.subgraphs for inner in graph.walk())]


def _strip_marks(graph: Graph) -> None:
    for node in graph.walk():
        if node.op is MARK:
            node.output.replace_with(node.inputs[0])
            node.detach()
    for inner in [graph, *(g for node in graph.walk() for g in node.subgraphs)]:
        inner.nodes = [node for node in inner.nodes if node.op is not MARK]


def _sources(
    values: Iterable[Value], known: Collection[Node] = (), *, through_sizes: bool = True
) -> set[Node]:
    """The nodes of the main graph, beyond the ``known`` ones, that ``values`` come from."""
    found: set[Node] = set()
    pending = list(values)
    while pending:
        node = pending.pop().producer
        if node is not None and node not in found and node not in known:
            found.add(node)
            pending += node.reads if through_sizes else _items_read(node)
    return found


def _items_read(node: Node) -> list[Value]:
    """The outer values of which ``node`` needs more than the sizes."""
    read = {v for inner in _within(node) if inner.kind != "Dims" for v in inner.operands}
    read.update(v for inner in _within(node) for graph in inner.subgraphs for v in graph.outputs)
    return [value for value in node.reads if value in read]


def _read_sizes_from(graph: Graph, kept: set[Node], needed: list[Value], old: list[Value]) -> None:
    """Have each Dims node that reads what is cut away read the inputs, the ``needed`` if it can."""
    choices = _readings(needed), _readings(needed + old)
    gone = set(old).union(*(node.outputs for node in graph.nodes if node not in kept)) - set(needed)
    for node in graph.walk():
        if node.kind == "Dims" and not gone.isdisjoint(node.operands):
            own = _readings(value for value in node.operands if value not in gone)
            for readings in choices:
                if _reread(node, own | readings):
                    break


def _readings(values: Iterable[Value]) -> _Readings:
    readings: _Readings = {}
    for value in values:
        for axis, size in enumerate(value.shape if value.has_rank else ()):
            if isinstance(size, Sym):
                constant = dict(size.terms).get((), 0)
                readings.setdefault(size, (value, axis, 0))
                readings.setdefault(size - constant, (value, axis, -constant))
    return readings


def _reread(node: Node, readings: _Readings) -> bool:
    """Compute the sizes of a Dims node from ``readings`` alone, if they are enough."""
    used: dict[tuple[Value, int], int] = {}
    lacking = []

    def read(part: Sym) -> Dim | None:
        if part in readings:
            value, axis, offset = readings[part]
            return dims.symbol(str(used.setdefault((value, axis), len(used)))) + offset
        if part.name is not None:
            lacking.append(part)
        return None

    sizes = node.output.dims
    if sizes is None:
        return False
    exprs = tuple(dims.rebuild(size, read) for size in sizes)
    if lacking:
        return False
    node.detach()
    node.inputs = [value for value, _ in used]
    for value in node.inputs:
        value.uses[node] = None
    node.attrs = node.attrs | {"axes": tuple(axis for _, axis in used), "exprs": exprs}
    node.mark_stale()
    return True


def _keep_checks(graph: Graph, kept: set[Node], new: list[Value]) -> list[str]:
    """Add to ``kept`` the checks before its last node that need no input which it does not."""
    inputs = set(new).union(graph.outputs, *(node.reads for node in kept))
    spare = set(graph.inputs) - inputs
    last = max((place for place, node in enumerate(graph.nodes) if node in kept), default=0)
    lost = []
    for node in graph.nodes[:last]:
        checks = [inner for inner in _within(node) if inner.op.effect]
        if checks and node not in kept:
            more = _sources(node.reads, kept) | {node}
            gaps = (inner for other in more for inner in _within(other) if inner.op is GAP)
            if any(gaps) or any(spare.intersection(other.reads) for other in more):
                lost += [check.attrs["message"] for check in checks]
            else:
                kept |= more
    return lost


def free_sizes(graph: Graph) -> None:
    """Give a symbol of its own to each size of an input that is a formula, or came from data."""
    sizes = (size for value in graph.inputs for size in tensor_of(value.type).shape or ())
    taken = {name for size in sizes for name in dims.symbols(size)}
    symbols: dict[Dim, Dim] = {}
    for value in graph.inputs:
        for axis, size in enumerate(tensor_of(value.type).shape or ()):
            if isinstance(size, Sym) and value.has_rank and not is_plain(size):
                symbols.setdefault(size, dims.symbol(size_name(value.name, axis, taken)))
        value.type = map_dims(value.type, lambda size: symbols.get(size, size))
    if symbols:
        graph.output_dims = {}
    infer(graph)


def is_plain(size: Dim) -> bool:
    """Whether a model's input may have this size: a number, or a name that the model gave."""
    return isinstance(size, int) or not (size.name is None or dims.is_fresh(size.name))
