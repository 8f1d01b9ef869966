"""Fixing or renaming the symbolic sizes of a graph's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from graphwright.errors import InputError, ShapeError
from graphwright.ir import Dim, Graph, Node, TensorType, Value, dims
from graphwright.ir.guards import Guard, require
from graphwright.ir.infer import infer
from graphwright.ir.names import size_name
from graphwright.ir.ports import needs_fixed_sizes
from graphwright.ir.types import DType, map_dims

Changes: TypeAlias = list[tuple[str, int, int]]
"""For each fixed size that was changed: its input, its axis, and what it was."""


def resize_inputs(
    graph: Graph, shapes: Mapping[str, tuple[Sequence[int | str | None], DType | None]]
) -> None:
    """A symbol changes in every input. A fixed size cannot change: nodes may have relied on it.

    None leaves a symbol as it is.
    """
    for value in graph.inputs:
        if value.name in shapes and value.type == TensorType(value.dtype, None):
            taken = {name for x in graph.inputs if x.has_rank for name in map(str, x.shape)}
            axes = range(len(shapes[value.name][0]))
            free = (dims.symbol(size_name(value.name, axis, taken)) for axis in axes)
            value.type = TensorType(value.dtype, tuple(free))
    inputs = {value.name: value for value in graph.inputs if value.has_rank}
    changes: dict[str, int | str] = {}
    for name, (sizes, dtype) in shapes.items():
        if name not in inputs:
            listed = ", ".join(map(repr, inputs))
            raise InputError(f"the model has no tensor input {name!r}. Its inputs are {listed}")
        retyped = dtype is not None and dtype != inputs[name].dtype
        if not _collect(inputs[name], sizes, changes) or retyped:
            raise InputError(
                f"the input {name!r} was traced as {inputs[name].type}. Only its named sizes "
                "can be changed, each in one way: the graph may rely on all the rest"
            )
    new: dict[str, Dim] = {
        k: dims.symbol(v) if isinstance(v, str) else v for k, v in changes.items()
    }
    for value in graph.inputs:
        value.type = map_dims(value.type, lambda dim: dims.substitute(dim, new))
    graph.output_dims = {
        name: tuple(changes.get(size, size) if isinstance(size, str) else size for size in sizes)
        for name, sizes in graph.output_dims.items()
    }
    infer(graph)


def _collect(
    value: Value, sizes: Sequence[int | str | None], changes: dict[str, int | str]
) -> bool:
    """Note what each symbol of ``value`` becomes. False if it cannot have ``sizes``."""
    return len(sizes) == value.rank and all(
        size == dim
        if isinstance(dim, int)
        else size is None or size == changes.setdefault(str(dim.name), size)
        for dim, size in zip(value.shape, sizes)
    )


def refuse_built_in_sizes(graph: Graph, changes: Changes) -> None:
    """Refuse a graph whose inputs had fixed sizes changed, if its nodes still rely on those."""
    inputs = {value.name: value for value in graph.inputs}
    for name, axis, old in changes:
        if name in inputs:
            new = inputs[name].shape[axis]
            if needs_fixed_sizes(graph):
                raise InputError(
                    f"axis {axis} of {name!r} cannot become {new}: the model was traced with it "
                    f"fixed at {old}. Convert the module again, and name that axis in --shape"
                )
            for node in graph.nodes:
                if _writes_size(node, axis, old, new) or _demands_size(node, old, new):
                    raise InputError(
                        f"axis {axis} of {name!r} cannot become {new}: the {node.label} is "
                        f"written for the size {old}. Export it again with that axis dynamic"
                    )


def _writes_size(node: Node, axis: int, old: int, new: Dim) -> bool:
    """Whether the node turns the new size back into the old one, as a constant shape would."""
    if node.kind not in ("Reshape", "Resize") or not (
        node.inputs[0].has_rank and node.output.has_rank
    ):
        return False
    before, after = (value.shape[axis : axis + 1] for value in (node.inputs[0], node.output))
    return before == (new,) and after == (old,) and new not in node.output.shape


def _demands_size(node: Node, old: int, new: Dim) -> bool:
    """Whether the node demands something of the new symbol that no multiple of ``old`` meets."""
    symbol = None if isinstance(new, int) else new.name

    def fails(guard: Guard, size: int) -> bool:
        left, right = (dims.substitute(x, {str(symbol): size}) for x in (guard.left, guard.right))
        try:
            require(replace(guard, left=left, right=right))
        except ShapeError:
            return True
        return False

    guards = node.guards if symbol else ()
    return any(all(fails(guard, old * times) for times in (2, 3)) for guard in guards)
