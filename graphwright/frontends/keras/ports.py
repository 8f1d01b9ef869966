"""A model's inputs and outputs, as the file declares them and as the user has chosen them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from graphwright.emitters.names import Namespace
from graphwright.errors import InputError, ModelError, UnsupportedError
from graphwright.frontends.common.refusals import check_input_names
from graphwright.frontends.keras.registry import Masked
from graphwright.frontends.keras.specs import Layer, policy_of
from graphwright.frontends.keras.wiring import Ref, Wiring
from graphwright.ir import Dim, Graph, TensorType, dims, op
from graphwright.ir.modules import Request
from graphwright.ir.types import FLOAT32, DType, dtype_named

Shapes = Mapping[str, tuple[Sequence[int | str | None], DType | None]]

_AXES = {2: ["length"], 3: ["length", "features"], 4: ["height", "width", "channels"]}


def declare_inputs(graph: Graph, model: Layer, wiring: Wiring, shapes: Shapes) -> list[Masked]:
    """Add the inputs to the graph being built, and give them in the dtypes that Keras expects."""
    names = [name for name, _ in wiring.inputs]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ModelError(f"the input {repeated[0]!r} is listed twice")
    check_input_names(shapes, names)
    batch = next((sizes[0] for sizes, _ in shapes.values() if sizes), None)
    batch = "batch" if batch is None else batch
    layers = {child.name: child for child in model.children}
    inputs = []
    for name, ref in wiring.inputs:
        declared, dtype = _declared(model, layers, ref)
        sizes, given_dtype = shapes.get(name, (None, None))
        if sizes is None:
            if declared is None:
                raise InputError(
                    f"the file has no shape for its input. Give it as in --shape {name}=batch,64"
                )
            sizes = declared
        elif declared is not None and not _fits(sizes, declared):
            raise InputError(
                f"the input {name!r} has the shape {tuple(declared)}. "
                "Only the sizes that are None can be chosen"
            )
        fixed = (
            [None if isinstance(n, str) else n for n in sizes] if name in shapes else list(sizes)
        )
        usual = _named(fixed, batch, f"{name}_" if len(names) > 1 else "")
        chosen = (default if n is None else n for n, default in zip(sizes, usual))
        shape: list[Dim] = [dims.symbol(n) if isinstance(n, str) else n for n in chosen]
        x = graph.add_input(name, TensorType(given_dtype or dtype, tuple(shape)))
        inputs.append(Masked(x if x.dtype == dtype else op.Cast(x, to=dtype)))
    return inputs


def _declared(
    model: Layer, layers: Mapping[str, Layer], ref: Ref
) -> tuple[list[Any] | None, DType]:
    """A Sequential model may leave its input to its first layer, or to when it was built."""
    layer, shape = model, None
    if model.kind != "Sequential":
        if ref.layer not in layers:
            raise ModelError(f"the input {ref.layer!r} is no layer of the model")
        layer = layers[ref.layer]
    while layer.is_model:
        built = layer.spec.get("build_config") or {}
        shape = shape or layer.config.get("build_input_shape") or built.get("input_shape")
        layer = layer.children[0]
    config = layer.config
    shape = config.get("batch_shape") or config.get("batch_input_shape") or shape
    if layer.kind != "InputLayer":
        return shape, FLOAT32
    if config.get("sparse") or config.get("ragged") or policy_of(config) == "string":
        raise UnsupportedError(f"the input {layer.name!r} is sparse, ragged or text")
    return shape, dtype_named(policy_of(config))


def _fits(sizes: Sequence[int | str | None], declared: list[Any]) -> bool:
    return len(sizes) == len(declared) and all(d in (None, n) for n, d in zip(sizes, declared))


def _named(declared: list[Any], batch: int | str, prefix: str) -> list[int | str]:
    """Two inputs are not taken to agree in any size but the batch."""
    prefix = "".join(c if c.isalnum() else "_" for c in prefix).lstrip("0123456789")
    axes = _AXES.get(len(declared)) or [f"size_{axis}" for axis in range(1, len(declared))]
    if len(declared) == 4 and declared[1] is not None and declared[3] is None:
        axes = ["channels", "height", "width"]
    names = [batch, *(prefix + axis for axis in axes)]
    if not all(size is None or (type(size) is int and size >= 0) for size in declared):
        raise ModelError(f"an input cannot have the shape {declared!r:.80}")
    return [name if size is None else size for size, name in zip(declared, names)]


def choose_outputs(wiring: Wiring, names: Sequence[str]) -> tuple[list[tuple[str, Ref]], list[Ref]]:
    """The outputs among ``names``, and the calls of the outermost layers that hold the others.

    A name that is neither may be that of any value, so then all the outputs are needed.
    """
    names_in_use = unique([name for name, _ in wiring.outputs])
    outputs = dict(zip(names_in_use, (ref for _, ref in wiring.outputs)))
    paths = [Request.parse(name).path for name in names if name not in outputs]
    calls = [calls_of(wiring, re.split(r"[./]", path)[0]) for path in paths]
    if not names or not all(calls):
        return list(outputs.items()), []
    return [(n, ref) for n, ref in outputs.items() if n in names], [x for c in calls for x in c]


def calls_of(wiring: Wiring, layer: str) -> list[Ref]:
    """The calls of one of the model's own layers, by the name that it has in a module's path."""
    return [Ref(*key, None) for key in wiring.steps if key[0].replace(".", "_") == layer]


def unique(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """``names``, numbered where they repeat."""
    return list(map(Namespace(taken, expected=names).claim, names))
