"""Fixing or renaming the symbolic sizes of a graph's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from graphwright.errors import InputError
from graphwright.ir import Dim, Graph, Value, dims
from graphwright.ir.infer import infer
from graphwright.ir.types import DType, map_dims


def resize_inputs(
    graph: Graph, shapes: Mapping[str, tuple[Sequence[int | str], DType | None]]
) -> None:
    """A symbol changes in every input. A fixed size cannot change: nodes may have relied on it."""
    inputs = {value.name: value for value in graph.inputs if value.has_rank}
    changes: dict[str, int | str] = {}
    for name, (sizes, dtype) in shapes.items():
        if name not in inputs:
            listed = ", ".join(map(repr, inputs))
            raise InputError(f"the model has no tensor input {name!r}. Its inputs are {listed}")
        retyped = dtype is not None and dtype != inputs[name].dtype
        if not _collect(inputs[name], sizes, changes) or retyped:
            raise InputError(
                f"the input {name!r} was traced as {inputs[name].type}. "
                "Only its named sizes can be changed, each in one way"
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


def _collect(value: Value, sizes: Sequence[int | str], changes: dict[str, int | str]) -> bool:
    """Note what each symbol of ``value`` becomes. False if it cannot have ``sizes``."""
    return len(sizes) == value.rank and all(
        size == (dim if isinstance(dim, int) else changes.setdefault(str(dim.name), size))
        for dim, size in zip(value.shape, sizes)
    )
