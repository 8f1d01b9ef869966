"""The Keras frontend. ``registry`` says how to add a layer."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from graphwright.errors import UnsupportedError
from graphwright.frontends.keras.files import Saved, read, reporting_damage
from graphwright.frontends.keras.importer import Importer
from graphwright.frontends.keras.plugins import survey
from graphwright.frontends.keras.ports import Shapes, choose_outputs, declare_inputs, unique
from graphwright.frontends.keras.specs import class_of
from graphwright.frontends.keras.wiring import wire
from graphwright.ir import Graph, building
from graphwright.ir.passes.channels_first import keep_channels_first
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.passes.transposes import sink_transposes


def load(source: Path | Saved, shapes: Shapes | None = None, outputs: Sequence[str] = ()) -> Graph:
    """The simplified graph of a saved model, whose inputs and outputs have Keras's layout."""
    saved = source if isinstance(source, Saved) else read(Path(source))
    model = saved.model
    if not model.is_model:
        raise UnsupportedError(
            f"{saved.title} holds the subclassed model {class_of(model.spec)}, whose computation "
            "is Python code. Only Sequential and functional models can be read"
        )
    graph = Graph(model.name)
    with reporting_damage(saved.title), building(graph) as builder:
        wiring = wire(model, saved.version)
        chosen = choose_outputs(wiring, outputs)
        refs = [ref for _, ref in chosen]
        used = [wiring.steps[key].layer for key in wiring.needed(refs)]
        survey((inner for layer in used for inner in layer.walk()), saved.title)
        inputs = declare_inputs(graph, model, wiring, shapes or {})
        builder.notice(graph.inputs)
        results = Importer(saved.release).run(wiring, inputs, refs)
    named = [(name, y.value) for (name, _), found in zip(chosen, results) for y in found]
    names = unique([name for name, _ in named], [value.name for value in graph.inputs])
    graph.set_outputs([value for _, value in named], names)
    simplify(graph)
    if not keep_channels_first(graph) and sink_transposes(graph):
        simplify(graph)
    return graph
