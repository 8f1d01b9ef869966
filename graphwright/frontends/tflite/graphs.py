"""The graph of a part of a file, with its ports, free sizes and state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from graphwright.errors import InputError, ModelError, ShapeError, UnsupportedError
from graphwright.frontends.common.layers import recover_layers
from graphwright.frontends.common.refusals import check_input_names
from graphwright.frontends.common.roles import assign_roles
from graphwright.frontends.common.shapes import ShapeSpec
from graphwright.frontends.common.size_names import separate_sizes
from graphwright.frontends.tflite.calls import called, walk
from graphwright.frontends.tflite.importer import Importer
from graphwright.frontends.tflite.model import Model, Tensor
from graphwright.frontends.tflite.part import Part
from graphwright.frontends.tflite.survey import survey
from graphwright.frontends.tflite.variables import Variable, Variables
from graphwright.ir import Dim, Graph, Role, TensorType, Type, Value, building, constant, dims
from graphwright.ir.limits import MAX_MADE_ITEMS, check_limits
from graphwright.ir.names import size_name
from graphwright.ir.passes.frozen_sizes import refuse_frozen_sizes
from graphwright.ir.passes.resize_inputs import Changes, refuse_built_in_sizes
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.state import State
from graphwright.ir.types import Array, DType, map_dims, tensor_of
from graphwright.runtime.engines import numpy as numpy_engine
from graphwright.runtime.runner import RunOptions


class GraphMaker:
    """``state`` has the names of the ports for each variable that is state."""

    def __init__(
        self, model: Model, variables: Variables, part: Part, state: Mapping[Variable, State]
    ) -> None:
        self._model, self._variables, self._part, self._state = model, variables, part, state
        self._growing: set[tuple[Variable, int]] = set()

    def make(self, shapes: Mapping[str, ShapeSpec]) -> Graph:
        """The simplified graph, whose ports have the file's layout."""
        part = self._part
        survey(walk(self._model, part.operators), self._model.title)
        if not part.outputs:
            raise ModelError(f"{self._model.title} has no outputs")
        types, changes = _declare(part.inputs, shapes)
        try:
            types = separate_sizes(list(part.inputs), types, self._convert)
            graph = self._convert(types)
        except ShapeError as error:
            if not shapes:
                raise
            self.make({})
            raise InputError(f"the model cannot take the shapes given: {error}") from None
        self._refuse_old_sizes(graph, types, changes)
        named = {size for shape in shapes.values() for size in shape.dims}
        if baked := {k: n for k, n in _baked_sizes(graph).items() if k not in named}:
            graph = self._convert([map_dims(x, lambda n: dims.substitute(n, baked)) for x in types])
        assign_roles(graph)
        recover_layers(graph)
        return graph

    def _convert(self, types: Sequence[Type]) -> Graph:
        part, graph = self._part, Graph()
        given = {x: graph.add_input(name, t) for (name, x), t in zip(part.inputs.items(), types)}
        held = {x: constant(first, Role.BUFFER, x.name) for x, first in self._first_values.items()}
        for variable, pair in self._state.items():
            first = self._first_values[variable]
            sizes = (
                dims.symbol(size_name(pair.input, i, set()))
                if (variable, i) in self._growing
                else n
                for i, n in enumerate(first.shape)
            )
            held[variable] = graph.add_input(pair.input, TensorType(first.dtype, tuple(sizes)))
            is_plain = not first.size or (held[variable].shape == first.shape and not first.any())
            graph.state.append(pair._replace(first=None if is_plain else first))
        check_limits(graph)
        importer = Importer(self._model, self._variables, held)
        with building(graph, near=graph.inputs):
            results = importer.run(part.operators, given, list(part.outputs.values()))
        if grown := self._changed_axes(importer.held) - self._growing:
            self._growing |= grown
            return self._convert(types)
        outputs = dict(zip(part.outputs, results))
        outputs |= {pair.output: importer.held[x] for x, pair in self._state.items()}
        graph.set_outputs([_as_port(name, y) for name, y in outputs.items()], outputs)
        check_limits(graph)
        return graph

    def _changed_axes(self, last: Mapping[Variable, Value]) -> set[tuple[Variable, int]]:
        """Where state changes in size. LiteRT allows that if it is read with no declared shape."""
        return {
            (x, axis)
            for x in self._state
            if x.key and x.tensor and not x.tensor.shape and last[x].has_rank
            for axis, (old, new) in enumerate(zip(self._first_values[x].shape, last[x].shape))
            if old != new
        }

    @cached_property
    def _first_values(self) -> dict[Variable, Array]:
        """Those of variable tensors are zeros, and CALL_ONCE assigns the others."""
        operators = list(walk(self._model, self._part.operators))
        used = (x for operator in operators for x in self._variables.used(operator))
        first = {x: _reset(x.tensor) for x in used if x.key is None and x.tensor is not None}
        starts = [called(self._model, x)[0] for x in operators if x.kind == "CALL_ONCE"]
        if not starts:
            return first
        graph, importer = Graph(), Importer(self._model, self._variables, {})
        with building(graph):
            for subgraph in starts:
                importer.inline(subgraph, [])
        graph.set_outputs(importer.held.values())
        check_limits(graph)
        arrays = numpy_engine.start(graph, RunOptions()).run([])
        return first | dict(zip(importer.held, map(np.asarray, arrays)))

    def _refuse_old_sizes(self, graph: Graph, types: Sequence[Type], changes: Changes) -> None:
        """Refuse a graph that holds a number made from a fixed size which was changed.

        It is converted again with those sizes free, which shows the axes that depend on them.
        """
        if not changes:
            return
        refuse_built_in_sizes(graph, changes)
        names = list(self._part.inputs)
        shapes = [list(tensor_of(type_).shape or ()) for type_ in types]
        for name, axis, old in changes:
            if isinstance(new := shapes[names.index(name)][axis], int):
                shapes[names.index(name)][axis] = dims.symbol(f"{old} made {new}")
        free = [TensorType(tensor_of(x).dtype, tuple(shape)) for x, shape in zip(types, shapes)]
        try:
            graph = self._convert(free)
        except (ShapeError, UnsupportedError):
            graph = graph.copy()
        simplify(graph)
        refuse_frozen_sizes(graph, changes)


def _declare(
    inputs: Mapping[str, Tensor], shapes: Mapping[str, ShapeSpec]
) -> tuple[list[Type], Changes]:
    """The types of the inputs, and the fixed sizes that ``shapes`` change."""
    check_input_names(shapes, inputs)
    types: list[Type] = []
    changes: Changes = []
    taken = {size for shape in shapes.values() for size in shape.dims if isinstance(size, str)}
    for name, tensor in inputs.items():
        dtype, declared = _dtype(name, tensor), tensor.signature
        shape = shapes.get(name, ShapeSpec(tuple(None if n < 0 else n for n in declared)))
        # An input of unknown rank looks like one with no axes.
        if (declared and len(shape.dims) != len(declared)) or shape.dtype not in (None, dtype):
            raise InputError(
                f"the input {name!r} is {dtype.name}{list(declared)}: "
                "--shape can change only its sizes"
            )
        sizes: list[Dim] = []
        for axis, size in enumerate(shape.dims):
            if size is None:
                is_batch = axis == 0 and len(shape.dims) > 1
                size = "batch" if is_batch else size_name(name, axis, taken)
            sizes.append(dims.symbol(size) if isinstance(size, str) else size)
        changes += [(name, i, n) for i, n in enumerate(declared) if n >= 0 and n != sizes[i]]
        types.append(TensorType(dtype, tuple(sizes)))
    return types, changes


def _dtype(name: str, tensor: Tensor) -> DType:
    if tensor.dtype is None:
        raise UnsupportedError(f"{name!r} is a resource or a variant, not a tensor")
    return tensor.dtype


def _as_port(name: str, value: Value | None) -> Value:
    if value is None:
        raise UnsupportedError(f"the output {name!r} is a variable's handle, not a tensor")
    return value


def _reset(tensor: Tensor) -> Array:
    """What LiteRT starts a variable tensor with: bytes of 0, but for int8 its zero point."""
    dtype, parameters = _dtype(tensor.name, tensor), tensor.quantization
    if min(tensor.shape, default=0) < 0 or np.prod(tensor.shape, dtype=float) > MAX_MADE_ITEMS:
        raise ModelError(f"the variable {tensor.name!r} has the shape {tensor.shape}")
    zero = parameters.zero_point[0] if parameters and dtype == np.int8 else 0
    return np.broadcast_to(np.array(zero).astype(dtype), tensor.shape)


def _baked_sizes(graph: Graph) -> dict[str, int]:
    """The free sizes for which some node takes only one number, as a Reshape to a batch of 1."""
    baked = {}
    for guard in (guard for node in graph.nodes for guard in node.guards):
        excess = guard.left - guard.right
        if guard.relation != "==" or dims.depends_on_data(excess) or len(dims.symbols(excess)) != 1:
            continue
        (name,) = dims.symbols(excess)
        start, second = (dims.substitute(excess, {name: size}) for size in (0, 1))
        if isinstance(start, int) and isinstance(second, int) and (step := second - start):
            size, rest = divmod(-start, step)
            if excess == step * dims.symbol(name) + start and size > 0 and not rest:
                baked[name] = size
    return baked
