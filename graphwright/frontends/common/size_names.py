"""Deciding which axes of the inputs share a symbol.

In ONNX a size's name is a label: runtimes take other sizes on two axes of one name. In a graph a
symbol is one number, which every engine and target checks. So axes of one name share a symbol only
where the nodes match them up, as in a sum of two inputs, and otherwise get one each.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from graphwright.errors import GraphwrightError
from graphwright.ir import Dim, Graph, TensorType, Type, dims
from graphwright.ir.graph import UnknownRank
from graphwright.ir.names import size_name
from graphwright.ir.types import map_dims, tensor_of


def separate_sizes(
    names: Sequence[str], types: list[Type], convert: Callable[[Sequence[Type]], Graph]
) -> list[Type]:
    """The types for the inputs ``names``. ``convert`` gives the graph for types on trial."""
    apart, labels = _one_symbol_each(names, types)
    if len(set(labels.values())) == len(labels):
        return types
    try:
        graph = convert(apart)
    except (GraphwrightError, UnknownRank):
        return types
    pairs, shapes = list(_matched_sizes(graph)), [y.type for n in graph.walk() for y in n.outputs]
    if any(tensor_of(type_).shape is None for type_ in shapes) or any(
        dims.depends_on_data(size) for pair in pairs for size in pair
    ):
        return types  # Inference has lost track of what the nodes demand.

    groups = {name: [name] for name in labels}
    order = list(labels)
    for left, right in pairs:
        if dims.substitute(left, labels) == dims.substitute(right, labels):
            related = sorted(dims.symbols(left) | dims.symbols(right), key=order.index)
            for name in related:
                first = next(other for other in related if labels[other] == labels[name])
                merged = sorted({*groups[first], *groups[name]}, key=order.index)
                groups |= dict.fromkeys(merged, merged)
    shared = {name: dims.symbol(group[0]) for name, group in groups.items()}
    return [map_dims(type_, lambda size: dims.substitute(size, shared)) for type_ in apart]


def _one_symbol_each(
    names: Sequence[str], types: Sequence[Type]
) -> tuple[list[Type], dict[str, Dim]]:
    """Types in which no symbol recurs, and for each symbol the size that was declared."""
    taken = {str(size) for type_ in types for size in tensor_of(type_).shape or ()}
    labels: dict[str, Dim] = {}

    def own(name: str, axis: int, size: Dim) -> Dim:
        if isinstance(size, int):
            return size
        symbol = size_name(name, axis, taken) if str(size) in labels else str(size)
        labels[symbol] = size
        return dims.symbol(symbol)

    apart = list(types)
    for index, (name, type_) in enumerate(zip(names, types)):
        if isinstance(type_, TensorType) and type_.shape is not None:
            shape = tuple(own(name, *axis) for axis in enumerate(type_.shape))
            apart[index] = TensorType(type_.dtype, shape)
    return apart, labels


def _matched_sizes(graph: Graph) -> Iterator[tuple[Dim, Dim]]:
    """The pairs of sizes that a guard or a Check compares."""
    for node in graph.walk():
        for guard in node.guards:
            atom = None if isinstance(guard.right, int) else guard.right.atom
            if guard.relation == "fits" and atom and atom.kind == "broadcast":
                yield atom.args[0], atom.args[1]
            else:
                yield guard.left, guard.right
        if node.kind == "Check" and (equal := node.inputs[0].made_by("Equal")):
            yield from zip(*(side.dims or () for side in equal.inputs))
