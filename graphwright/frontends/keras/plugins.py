"""Finding a layer's converter among ours and the plug-ins', and refusing those that have none."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from functools import partial
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.frontends.common.plugins import DEFINITIONS, Definition
from graphwright.frontends.keras import layers as _layers  # noqa: F401
from graphwright.frontends.keras.registry import CONVERTERS, Call, Converter, Masked
from graphwright.frontends.keras.specs import Layer, class_of

_REASONS = {
    "StringLookup": "it works on text",
    "TextVectorization": "it works on text",
    "FlaxLayer": "it wraps Python code",
    "JaxLayer": "it wraps Python code",
    "TorchModuleWrapper": "it wraps a pickled module",
    "TFSMLayer": "it only points to a SavedModel",
}
"""Why these layers of Keras's own are not read."""


def _operator(layer: Layer) -> str:
    """What a plug-in calls it. Every Lambda is different, so each goes by its own name."""
    if layer.kind.startswith("tf."):
        return f"keras::{layer.kind}"
    return f"keras::{layer.name if layer.kind == 'Lambda' else class_of(layer.spec)}"


def is_built_in(layer: Layer) -> bool:
    return layer.is_model or layer.kind == "InputLayer" or layer.kind in CONVERTERS


def find_converter(layer: Layer) -> Converter | None:
    if definition := DEFINITIONS.get(_operator(layer)):
        return Converter(partial(_expand, definition))
    return CONVERTERS.get(layer.kind)


def survey(layers: Iterable[Layer], title: str) -> None:
    """Refuse all the layers that cannot be converted at once."""
    missing: dict[str, dict[str, None]] = {}
    layers = list(layers)
    kinds = {layer.kind for layer in layers}
    for layer in layers:
        if f"custom.{layer.kind}" in kinds and _operator(layer) in DEFINITIONS:
            raise UnsupportedError(
                f"{title} has both Keras's {layer.kind} and another class of that name, "
                f"so {_operator(layer)} would stand for both. Rename the other class"
            )
        if not is_built_in(layer) and find_converter(layer) is None:
            label = f"{class_of(layer.spec)} {layer.name!r}"
            label += f" ({_REASONS[layer.kind]})" if layer.kind in _REASONS else ""
            missing.setdefault(_operator(layer), {})[label] = None
    if missing:
        lines = [
            f"  {next(iter(found))}{f' and {len(found) - 1} more' * (len(found) > 1)}: {operator}"
            for operator, found in missing.items()
        ]
        raise UnsupportedError(
            f"{title} has layers that graphwright does not know, and it never runs a file's code:\n"
            + "\n".join(lines)
            + '\nDefine each with @graphwright.custom_op("keras::...") in a file given as --plugin'
        )


def _expand(definition: Definition, call: Call) -> list[Masked]:
    """A definition gets ``config``, ``weights`` and ``mask`` if it has such parameters."""
    from onnx import GraphProto

    from graphwright.frontends.onnx.blocks import graph_block
    from graphwright.frontends.onnx.functions import LocalFunctions
    from graphwright.frontends.onnx.importer import Importer
    from graphwright.frontends.onnx.plugins.tracing import Tensor, expand
    from graphwright.frontends.onnx.scopes import Scopes
    from graphwright.frontends.onnx.tensors import Storage

    wanted, mask = inspect.signature(definition.function).parameters, call.mask
    if mask is not None and "mask" not in wanted:
        raise UnsupportedError("its input has a mask, so its definition must take `mask`")
    offered: dict[str, Any] = {
        "config": call.config,
        "weights": [Tensor(call.weight(i, f"weight_{i}")) for i in range(len(call.arrays))],
        "mask": None if mask is None else Tensor(mask),
    }
    importer = Importer(Storage(), LocalFunctions([]), Scopes(graph_block(GraphProto())))
    attrs = {key: item for key, item in offered.items() if key in wanted}
    results = expand(definition, importer.standard_node, attrs, 1, call.inputs)
    return [Masked(value, None if call.kind == "Lambda" else mask) for value in results]
