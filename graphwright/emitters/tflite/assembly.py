"""A lowered graph as a model: its ports, its state as variables, its metadata and its weights."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np

from graphwright.emitters.tflite.control import set_outputs
from graphwright.emitters.tflite.fusion import fuse, merge_reshapes
from graphwright.emitters.tflite.grids import Grid, quantised
from graphwright.emitters.tflite.integers import FILTER_AXES, use_integer_kernels
from graphwright.emitters.tflite.model import Model, Operator, Subgraph, Tensor
from graphwright.emitters.tflite.writer import Writer
from graphwright.ir import Graph, Value, state
from graphwright.ir.infer import SMALL
from graphwright.ir.metadata import METADATA_KEY, Metadata
from graphwright.ir.ports import SIZES_KEY, Ports, repeated_sizes
from graphwright.ir.types import BOOL, INT32, fixed_sizes


def assemble(graph: Graph, defaults: Mapping[str, int], grids: Sequence[Grid], half: bool) -> Model:
    w = Writer("main", defaults, half)
    kept = len(graph.state) if _has_variables(graph) else 0
    inputs, outputs = len(graph.inputs) - kept, len(graph.outputs) - kept
    w.subgraph.inputs = [w.define(x) for x in graph.inputs[:inputs]]
    handles = _read_variables(w, graph) if kept else []
    for repeat in repeated_sizes(graph):
        sizes = _size(w, repeat.value, repeat.axis), _size(w, repeat.first, repeat.first_axis)
        w.require(w.add("EQUAL", sizes, Tensor(BOOL, (1,))), repeat.message)
    w.write_nodes(graph)
    set_outputs(w, [w.tensor(y) for y in graph.outputs[:outputs]])
    for handle, y in zip(handles, graph.outputs[outputs:]):
        w.add("ASSIGN_VARIABLE", [handle, y])
    for tensor, name in zip(w.subgraph.outputs, graph.output_names):
        tensor.name = name
    for subgraph in w.subgraphs:
        fuse(subgraph)
        use_integer_kernels(subgraph, grids)
        merge_reshapes(subgraph)
        _store_compactly(subgraph, grids)
    return Model(w.subgraphs, graph.doc, _metadata(graph))


def _size(w: Writer, x: Value, axis: int) -> Tensor:
    operands = w.shape_of(w.tensor(x)), w.vector([axis]), w.vector([1])
    return w.add("SLICE", operands, Tensor(INT32, (1,)))


def _has_variables(graph: Graph) -> bool:
    """State of free sizes stays in ports, since a variable's first value must have one shape."""
    inputs = graph.inputs[len(graph.inputs) - len(graph.state) :]
    return all(isinstance(size, int) and size for x in inputs for size in x.shape)


def _read_variables(w: Writer, graph: Graph) -> list[Tensor]:
    start, handles = w.nested("first_state"), []
    w.add("CALL_ONCE", [], InitSubgraphIndex=start.subgraph)
    for pair, x in zip(graph.state, graph.inputs[-len(graph.state) :]):
        own, handle = (
            side.add("VAR_HANDLE", [], Tensor(None, ()), Container="", SharedName=pair.input)
            for side in (start, w)
        )
        first = np.zeros((), x.dtype) if pair.first is None else pair.first
        start.add("ASSIGN_VARIABLE", [own, np.broadcast_to(first, w.blank(x.dtype, x.shape).shape)])
        w.add("READ_VARIABLE", [handle], x)
        handles.append(handle)
    return handles


def _store_compactly(subgraph: Subgraph, grids: Sequence[Grid]) -> None:
    """The weights of float kernels as int8 or float16, with a DEQUANTIZE that LiteRT runs once."""
    widened: dict[Tensor, Tensor] = {}
    operators, subgraph.operators = subgraph.operators, []
    small_grids = [grid for grid in grids if grid.dtype == np.int8]
    for operator in operators:
        for place, x in enumerate(operator.inputs):
            if x is None or x.data is None:
                continue
            if x not in widened:
                axis = FILTER_AXES.get(operator.name) if place == 1 else None
                axis = 0 if (operator.name, place) == ("GATHER", 0) else axis
                narrow = quantised(x, small_grids, axis) if x.data.size > SMALL else None
                narrow = narrow or (None if x.half is None else Tensor.of(x.half, x.name))
                widened[x] = x.like(x.dtype) if narrow else x
                if narrow:
                    subgraph.operators.append(Operator("DEQUANTIZE", [narrow], [widened[x]]))
            operator.inputs[place] = widened[x]
        subgraph.operators.append(operator)


def _metadata(graph: Graph) -> dict[str, bytes]:
    entries = {}
    if fields := {key: value for key, value in asdict(Metadata.of(graph)).items() if value}:
        entries[METADATA_KEY] = json.dumps(fields).encode()
    ports = Ports.of(graph).inputs
    if sizes := {x.name: x.record()[2] for x in ports if None in (fixed_sizes(x.type) or ())}:
        entries[SIZES_KEY] = json.dumps(sizes).encode()
    if graph.state:
        entries[state.METADATA_KEY] = state.to_json(graph.state).encode()
    return entries
