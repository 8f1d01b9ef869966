"""Reading the INPUTS and OUTPUTS of an emitted file, which an edit may have left behind."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.errors import ModelError
from graphwright.ir import Graph, OptionalType, SequenceType, TensorType, Type, dims
from graphwright.ir.types import tensor_of

Sizes = Sequence[int | str | None] | None
Port = tuple[str, str, Sizes]

_CONTAINERS = {"sequence": SequenceType, "optional": OptionalType}


def declared_inputs(ports: Sequence[Port], model: Any) -> dict[str, Type]:
    """The type of each input, by its original name."""
    try:
        inputs = {name: port_type(kind, sizes, name) for name, kind, sizes in ports}
    except (TypeError, ValueError, KeyError) as error:
        raise ModelError(f"INPUTS must list (name, dtype, sizes) for each input: {error}") from None
    signature = inspect.signature(model.forward)
    try:
        if not inputs.keys() <= signature.parameters.keys():
            signature.bind(*inputs)
        else:
            signature.bind(**inputs)
    except TypeError as error:
        raise ModelError(f"INPUTS does not list what forward takes: {error}") from None
    return inputs


def port_type(kind: str, sizes: Sizes, name: str) -> Type:
    """The type of one entry of INPUTS or OUTPUTS."""
    container, _, inner = kind.partition("<")
    if inner:
        return _CONTAINERS[container](port_type(inner.removesuffix(">"), sizes, name))
    if sizes is None:
        return TensorType(np.dtype(kind), None)
    labels = (f"{name}_{axis}" if size is None else size for axis, size in enumerate(sizes))
    shape = tuple(size if isinstance(size, int) else dims.symbol(size) for size in labels)
    return TensorType(np.dtype(kind), shape)


def restore_outputs(graph: Graph, ports: Sequence[Port]) -> None:
    """Give outputs their original names, and their size labels where those still fit.

    Keys of a returned dict win. If outputs were added or removed, names are kept from the first
    for as long as the types agree.
    """
    if not all(name.startswith("output") for name in graph.output_names):
        return
    names = list(graph.output_names)
    for index, (value, (name, kind, sizes)) in enumerate(zip(graph.outputs, ports)):
        type_ = tensor_of(value.type)
        fits = type_.dtype == tensor_of(port_type(kind, None, name)).dtype and _fits(type_, sizes)
        if not fits and len(ports) != len(names):
            break
        names[index] = name
        if fits and sizes is not None:
            graph.output_dims[name] = tuple(sizes)
    for index, name in enumerate(names):
        while name in names[:index]:
            name = names[index] = f"{name}_{index}"
    graph.output_names = names


def _fits(type_: TensorType, sizes: Sizes) -> bool:
    if sizes is None or type_.shape is None:
        return True
    return len(sizes) == len(type_.shape) and not any(
        isinstance(size, int) and isinstance(label, int) and size != label
        for size, label in zip(type_.shape, sizes)
    )
