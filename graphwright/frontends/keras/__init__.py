"""The Keras frontend. ``registry`` says how to add a layer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from graphwright.errors import InputError, ModelError, UnsupportedError
from graphwright.frontends.keras.files import Saved, read, reporting_damage
from graphwright.frontends.keras.importer import Importer
from graphwright.frontends.keras.plugins import find_converter, is_built_in, survey
from graphwright.frontends.keras.ports import (
    Shapes,
    calls_of,
    choose_outputs,
    declare_inputs,
    unique,
)
from graphwright.frontends.keras.registry import Masked
from graphwright.frontends.keras.specs import Layer, class_of
from graphwright.frontends.keras.wiring import Ref, Wiring, wire
from graphwright.ir import Graph, TensorType, building
from graphwright.ir.marks import gap, mark
from graphwright.ir.modules import Request
from graphwright.ir.passes.channels_first import keep_channels_first
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.passes.transposes import sink_transposes


def load(
    source: Path | Saved,
    shapes: Shapes | None = None,
    starts: Mapping[str, TensorType | None] | None = None,
    ends: Sequence[str] = (),
) -> Graph:
    """The simplified graph of a saved model, whose inputs and outputs have Keras's layout.

    ``starts`` and ``ends`` say where it is about to be cut. The layers that they name are marked,
    and those after the ends are left out, as are those before a start whose type is given.
    """
    saved = source if isinstance(source, Saved) else read(Path(source))
    model = saved.model
    if not model.is_model:
        raise UnsupportedError(
            f"{saved.title} holds the subclassed model {class_of(model.spec)}, whose computation "
            "is Python code. Only Sequential and functional models can be read"
        )
    graph = Graph(model.name)
    graph.is_layer_list = True
    with reporting_damage(saved.title), building(graph) as builder:
        wiring = wire(model, saved.version)
        chosen, inner = choose_outputs(wiring, ends)
        if not chosen and not inner:
            raise ModelError(f"{saved.title} has no outputs")
        refs = [ref for _, ref in chosen] + inner
        skipped = _skipped(wiring, starts or {})
        given = [(name, ref) for name, (ref, _) in skipped.items()]
        shortened = replace(wiring, inputs=wiring.inputs + given)
        survey(_layers(shortened, refs), saved.title)
        inputs = declare_inputs(graph, model, wiring, shapes or {})
        builder.notice(graph.inputs)
        for name, (_, type_) in skipped.items():
            (result,) = gap([], [type_], f"the layers before {name!r} cannot be converted")
            inputs.append(Masked(mark(result, name, 0, 0)))
        paths = [Request.parse(name).path for name in [*(starts or {}), *ends]]
        results = Importer(saved.release, paths).run(shortened, inputs, refs)
    named = [(name, y.value) for (name, _), found in zip(chosen, results) for y in found]
    names = unique([name for name, _ in named], [value.name for value in graph.inputs])
    graph.set_outputs([value for _, value in named], names)
    simplify(graph)
    if not keep_channels_first(graph) and sink_transposes(graph):
        simplify(graph)
    return graph


def _layers(wiring: Wiring, refs: Sequence[Ref]) -> list[Layer]:
    """The layers that ``refs`` depend on, with those inside them."""
    return [inner for key in wiring.needed(refs) for inner in wiring.steps[key].layer.walk()]


def _skipped(
    wiring: Wiring, starts: Mapping[str, TensorType | None]
) -> dict[str, tuple[Ref, TensorType]]:
    """The starts that lie after an unknown layer, and so can have only the type that is given."""
    skipped = {}
    for name, type_ in starts.items():
        calls = calls_of(wiring, name)
        layers = _layers(wiring, calls) if len(calls) == 1 else []
        if not all(is_built_in(layer) or find_converter(layer) for layer in layers):
            if type_ is None:
                raise InputError(
                    f"the shape of {name!r} is not known, as it needs a layer that graphwright "
                    f"lacks. Give it as in --shape {name}=batch,64:float32"
                )
            skipped[name] = calls[0], type_
    return skipped
