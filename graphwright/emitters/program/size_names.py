"""Names for the sizes that an exporter only numbered, such as ``unk__750``."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from graphwright.ir import Graph, Sym, TensorType, dims
from graphwright.ir.names import size_name
from graphwright.ir.ports import Labels, Port

_MADE_UP = re.compile(r"unk__\d+|s\d+|(p2o\.)?DynamicDimension\.\d+|.*_(dim_?|dynamic_axes_)\d+_*")
_MOST_COLOURS = 4


def is_made_up(label: object) -> bool:
    return isinstance(label, str) and bool(_MADE_UP.fullmatch(label))


def better_names(graph: Graph) -> dict[str, str]:
    """A new name for each made-up size of an input. State is matched by names, so it keeps them."""
    shapes = {
        x.name: [dims.label(size) for size in x.shape]
        for x in graph.inputs
        if isinstance(x.type, TensorType) and x.has_rank
    }
    plain = {
        str(size) for x in graph.inputs if x.name in shapes for size in x.shape if _is_symbol(size)
    }
    labels = {label for shape in shapes.values() for label in shape if isinstance(label, str)}
    if graph.state or labels != plain:
        return {}
    declared = (label for sizes in graph.output_dims.values() for label in sizes)
    taken = {x for x in (*labels, *declared) if isinstance(x, str) and not is_made_up(x)}
    names: dict[str, str] = {}
    for port, shape in shapes.items():
        roles = dict(_roles(shape, list(shapes.values())))
        for axis, label in enumerate(shape):
            if isinstance(label, str) and is_made_up(label) and label not in names:
                role = roles.get(axis)
                is_free = role is not None and role not in taken
                names[label] = role if role and is_free else size_name(port, axis, taken)
                taken.add(names[label])
    return names


def _is_symbol(size: dims.Dim) -> bool:
    return isinstance(size, Sym) and size.name is not None


def _is_short(size: dims.Dim) -> bool:
    """Whether it is a number, a name, or the sum of two names."""
    terms = str(size).split(" + ")
    is_sum = len(terms) == 2 and all(map(str.isidentifier, terms))
    return isinstance(size, int) or _is_symbol(size) or is_sum


def _roles(
    shape: list[int | str | None], inputs: list[list[int | str | None]]
) -> Iterator[tuple[int, str]]:
    """What the axes of an input plainly are.

    Inputs are split along a size called ``batch``, so no other size may be a candidate for that.
    """
    known = []
    if len(shape) == 4 and shape[1] in range(1, _MOST_COLOURS + 1):
        known = [(2, "height"), (3, "width")]
    elif len(shape) == 4 and shape[3] in range(1, _MOST_COLOURS + 1):
        known = [(1, "height"), (2, "width")]
    yield from known
    free = {size for own in inputs for size in own if not isinstance(size, int)}
    may_be_time = len(shape) == 3 and shape[1] == 1
    if len(shape) > 1 and not may_be_time and free <= {shape[0], *(shape[a] for a, _ in known)}:
        yield 0, "batch"


def renamed(port: Port, names: Mapping[str, str], declared: Labels = None) -> Labels:
    """The sizes of a port. What is known of a size stands in for a made-up ``declared`` name."""
    if not isinstance(port.type, TensorType) or port.type.shape is None:
        return declared and [None if is_made_up(label) else label for label in declared]
    symbols = {old: dims.symbol(new) for old, new in names.items()}
    sizes = [dims.substitute(size, symbols) for size in port.type.shape]
    if declared is None:
        return [dims.label(size) for size in sizes]
    known = [dims.label(x) if _is_short(x) else None for x in sizes]
    if len(known) != len(declared):
        known = [None] * len(declared)
    return [
        (own or names.get(str(label))) if is_made_up(label) else label
        for label, own in zip(declared, known)
    ]
