"""The ONNX frontend. ``registry`` says how to add an op."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from onnx import ModelProto

from graphwright.errors import ModelError
from graphwright.frontends.common.roles import assign_roles
from graphwright.frontends.common.size_names import separate_sizes
from graphwright.frontends.onnx import converters
from graphwright.frontends.onnx.blocks import check_closed, check_text, graph_block
from graphwright.frontends.onnx.declarations import declared_dims, declared_state, input_types
from graphwright.frontends.onnx.functions import LocalFunctions, opset_versions
from graphwright.frontends.onnx.importer import Frame, Importer
from graphwright.frontends.onnx.maps import labelled_outputs, refuse_map_inputs
from graphwright.frontends.onnx.plugins.tracing import Use
from graphwright.frontends.onnx.reader import read
from graphwright.frontends.onnx.scopes import Scopes
from graphwright.frontends.onnx.survey import survey
from graphwright.frontends.onnx.tensors import Storage
from graphwright.ir.builder import building
from graphwright.ir.graph import Graph
from graphwright.ir.labels import record_labels
from graphwright.ir.metadata import Metadata
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.state import METADATA_KEY
from graphwright.ir.types import Type

__all__ = ["converters", "load"]


def load(
    source: Path | ModelProto,
    *,
    storage: Storage | None = None,
    title: str = "the model",
    custom: list[Use] | None = None,
) -> Graph:
    """The simplified graph of a model file, or of a model in memory, which is left unchanged.

    A model from ``reader.read`` may be edited first: its weights stay in its ``storage``.
    ``title`` is what errors call a model in memory. ``custom`` gains the nodes of plug-ins' ops.
    """
    if isinstance(source, ModelProto):
        model, storage = source, storage or Storage()
    else:
        (model, storage), title = read(Path(source)), Path(source).name
    block = graph_block(model.graph)
    if not block.outputs:
        raise ModelError(f"{title} has no outputs")
    check_closed(block)
    refuse_map_inputs(model)
    opsets, functions = opset_versions(model.opset_import), LocalFunctions(model.functions)
    survey(block, opsets, functions, title)

    infos, scopes = {info.name: info for info in model.graph.input}, Scopes(block)

    def convert(types: Sequence[Type], uses: list[Use]) -> Graph:
        graph = _declare(model)
        inputs = list(map(graph.add_input, block.inputs, types))
        with building(graph, near=inputs):
            results = Importer(storage, functions, scopes, uses).run(block, Frame(opsets), inputs)
        graph.set_outputs(results, block.outputs)
        return graph

    types = input_types([infos[name] for name in block.inputs])
    if not (state := declared_state(model)):  # The names of its sizes say what state starts as.
        types = separate_sizes(block.inputs, types, lambda trial: convert(trial, []))
    graph = convert(types, [] if custom is None else custom)
    graph.state, graph.opset = state, opsets.get("", 0)
    for name, labels in labelled_outputs(model).items():
        record_labels(graph, name, labels)
    assign_roles(graph)
    simplify(graph)
    return graph


def _declare(model: ModelProto) -> Graph:
    """A graph with the model's descriptions, and no inputs or nodes yet."""
    graph = Graph(model.graph.name)
    check_text(graph.name)
    Metadata(
        description=model.doc_string,
        graph_description=model.graph.doc_string,
        domain=model.domain,
        version=model.model_version,
        properties={x.key: x.value for x in model.metadata_props if x.key != METADATA_KEY},
    ).attach(graph)
    for info in model.graph.output:
        if (sizes := declared_dims(info)) is not None:
            graph.output_dims[info.name] = sizes
    return graph
