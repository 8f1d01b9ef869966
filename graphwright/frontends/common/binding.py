"""``--fix`` and ``--state``, applied to any source: inputs that a caller no longer has to give."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from graphwright.errors import InputError, ModelError, ShapeError
from graphwright.frontends.common.refusals import check_input_names
from graphwright.frontends.common.source import IntegerLayer, Pinned, ReadOptions, Source
from graphwright.ir import Graph, OptionalType, TensorType, Type, dims
from graphwright.ir.passes.declare_state import declare_state, share_batch_sizes
from graphwright.ir.passes.fix_inputs import fix_inputs
from graphwright.ir.passes.resize_inputs import resize_inputs
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.ports import Ports
from graphwright.ir.state import State
from graphwright.ir.types import BOOL, STRING, Array, Shape, tensor_of
from graphwright.runtime.casting import as_array
from graphwright.runtime.runner import Inputs, Runner, RunOptions
from graphwright.runtime.sizes import sizes_given


def bound(source: Source, options: ReadOptions) -> Source:
    """``source`` with ``--fix`` and ``--state`` applied, and its state after its other ports."""
    if not (options.fix or options.state):
        if source.unreadable is not None or not source.graph.state:
            return source
        if reason := source.ports.state_fault():
            raise ModelError(f"the state of {source.label} does not fit it: {reason}")
        if source.ports.has_state_last:
            return source
    return _BoundSource(source, options)


class _BoundSource(Source):
    """Its framework still runs the model as it was, and is given the fixed values."""

    def __init__(self, whole: Source, options: ReadOptions) -> None:
        self._whole = whole
        self.label, self.files, self.notes = whole.label, whole.files, whole.notes
        self.tracing = whole.tracing
        self.dropped = {*whole.dropped, *options.fix}
        readable = whole.unreadable is None
        self._graph = graph = whole.graph.copy() if readable else whole.ports.as_graph()
        self._fixed = _fix(graph, {k: x for k, x in options.fix.items() if k not in whole.dropped})
        _add_state(graph, options.state)

    def read(self) -> Graph:
        if self._whole.unreadable is not None:
            raise self._whole.unreadable
        return self._graph

    @cached_property
    def ports(self) -> Ports:
        return Ports.of(self._graph)

    @property
    def loads_in_worker(self) -> bool:
        return self._whole.loads_in_worker

    def runner(self, options: RunOptions) -> Runner:
        return self._wrapped(self._whole.runner(options), self._places)

    def run_stream(self, calls: Sequence[Sequence[Any]]) -> list[list[Any]] | None:
        whole, own = self._whole.ports, self.ports.without_state().input_names
        if [pair[:2] for pair in whole.state] != [pair[:2] for pair in self.ports.state]:
            return None
        completed = (self._completed(dict(zip(own, inputs))) for inputs in calls)
        names = whole.without_state().input_names
        return self._whole.run_stream([[given[name] for name in names] for given in completed])

    def precise_runner(self, options: RunOptions) -> Runner | None:
        runner = self._whole.precise_runner(options)
        return runner and self._wrapped(runner, self._places)

    def value_runner(self, names: Sequence[str]) -> tuple[list[str], Runner] | None:
        found = self._whole.value_runner(names)
        return found and (found[0], self._wrapped(found[1], range(len(found[0]))))

    def layer_runner(self, options: RunOptions) -> tuple[list[IntegerLayer], Runner] | None:
        if (found := self._whole.layer_runner(options)) is None:
            return None
        layers, runner = found
        return layers, self._wrapped(runner, [*self._places, *range(-len(layers), 0)])

    def pin_quantisers(self, inputs: Inputs) -> Pinned | None:
        return self._whole.pin_quantisers(self._completed(inputs))

    @property
    def _places(self) -> list[int]:
        """Where the framework gives each output. Two outputs may have one name."""
        names, last = self._whole.ports.output_names, [x.output for x in self.ports.state]
        return [i for i, name in enumerate(names) if name not in last] + [*map(names.index, last)]

    def _wrapped(self, runner: Runner, places: Sequence[int]) -> Runner:
        names, all_names = self.ports.input_names, self._whole.ports.input_names

        def run(inputs: Sequence[Any]) -> list[Any]:
            given = self._completed(dict(zip(names, inputs)))
            results = runner.run([given[name] for name in all_names])
            return [results[place] for place in places]

        return runner.wrapped(run)

    def _completed(self, inputs: Inputs) -> Inputs:
        types = dict(self._whole.ports.inputs)
        arrays = {name: x for name, x in self._fixed.items() if x.ndim}
        sizes = sizes_given(types, {**inputs, **arrays})
        for name in self._fixed.keys() - arrays.keys():
            shape = [sizes.get(str(size), size) for size in tensor_of(types[name]).shape or ()]
            arrays[name] = np.full(
                [n if isinstance(n, int) else 1 for n in shape], self._fixed[name]
            )
        return {**inputs, **arrays}


def _fix(graph: Graph, values: Mapping[str, Any]) -> dict[str, Array]:
    """Make constants of these inputs, and give them as arrays."""
    types = {value.name: value.type for value in graph.inputs}
    check_input_names(values, types, "--fix: ")
    arrays = {name: _array(name, value, types[name]) for name, value in values.items()}
    if not arrays:
        return arrays
    graph.state = [pair for pair in graph.state if pair.input not in arrays]
    try:
        tensors = [value for value in graph.inputs if value.name in arrays and value.has_rank]
        shapes = {x.name: arrays[x.name].shape for x in tensors if arrays[x.name].ndim}
        resize_inputs(graph, {name: (shape, None) for name, shape in shapes.items()})
        _check_fillable(graph, arrays)
        fix_inputs(graph, arrays)
        simplify(graph)
    except ShapeError as error:
        raise InputError(f"--fix: the model cannot take the values given: {error}") from None
    return arrays


def _array(name: str, value: Any, type_: Type) -> Array:
    label = f"--fix: the input {name!r}"
    tensor = type_.element if isinstance(type_, OptionalType) else type_
    if not isinstance(tensor, TensorType):
        raise InputError(f"{label} is a {type_}, and only a tensor can be fixed")
    if isinstance(value, str) and tensor.dtype != STRING:
        raise InputError(f"{label} must be {tensor.dtype.name}, not the text {value!r:.80}")
    if tensor.dtype == BOOL and type(value) is int and value in (0, 1):
        value = bool(value)
    array = as_array(value, tensor.dtype, label).copy()
    if array.ndim and not _fits(array.shape, tensor.shape):
        raise InputError(f"{label} takes a {tensor} or one number, not {list(array.shape)} items")
    return array


def _fits(shape: Shape, wanted: Shape | None) -> bool:
    return wanted is None or (
        len(shape) == len(wanted)
        and all(a == b or not isinstance(b, int) for a, b in zip(shape, wanted))
    )


def _check_fillable(graph: Graph, arrays: Mapping[str, Array]) -> None:
    rest = (value for value in graph.inputs if value.name not in arrays and value.has_rank)
    known = {name for value in rest for size in value.shape for name in dims.symbols(size)}
    for value in graph.inputs:
        if value.name in arrays and not arrays[value.name].ndim:
            for size in tensor_of(value.type).shape or ():
                if not dims.symbols(size) <= known:
                    raise InputError(
                        f"--fix: one number cannot fill {value.name!r}, a {value.type}, as no "
                        f"other input has the size {size}. Give an array, or its sizes with --shape"
                    )


def _add_state(graph: Graph, pairs: Mapping[str, str]) -> None:
    """A pair that the model has already keeps its first value."""
    known = {pair[:2] for pair in graph.state}
    new = [State(*pair) for pair in pairs.items() if pair not in known]
    graph.state = [*graph.state, *new]
    if reason := Ports.of(graph).state_fault():
        raise InputError(f"--state: {reason}")
    declare_state(graph, graph.state)
    share_batch_sizes(graph, new)
