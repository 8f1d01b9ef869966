"""Reading the INPUTS and OUTPUTS of an emitted file, which an edit may have left behind."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from graphwright.errors import ModelError
from graphwright.ir import Graph, TensorType, Type
from graphwright.ir.ports import Labels, PortRecord, parse_type
from graphwright.ir.types import tensor_of


def declared_inputs(ports: Sequence[PortRecord], model: Any) -> dict[str, Type]:
    """The type of each input, by its original name."""
    try:
        inputs = {name: parse_type(kind, sizes, name) for name, kind, sizes in ports}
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


def restore_outputs(graph: Graph, ports: Sequence[PortRecord]) -> None:
    """Give outputs their original names, and their size labels where those still fit.

    Keys of a returned dict win. If outputs were added or removed, names are kept from the first
    for as long as the types agree.
    """
    if not all(name.startswith("output") for name in graph.output_names):
        return
    names = list(graph.output_names)
    for index, (value, (name, kind, sizes)) in enumerate(zip(graph.outputs, ports)):
        type_ = tensor_of(value.type)
        fits = type_.dtype == tensor_of(parse_type(kind, None, name)).dtype and _fits(type_, sizes)
        if not fits and len(ports) != len(names):
            break
        names[index] = name
        if fits and sizes is not None:
            graph.output_dims[name] = tuple(sizes)
    for index, name in enumerate(names):
        while name in names[:index]:
            name = names[index] = f"{name}_{index}"
    graph.output_names = names


def _fits(type_: TensorType, sizes: Labels) -> bool:
    if sizes is None or type_.shape is None:
        return True
    return len(sizes) == len(type_.shape) and not any(
        isinstance(size, int) and isinstance(label, int) and size != label
        for size, label in zip(type_.shape, sizes)
    )
