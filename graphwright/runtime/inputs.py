"""Checking a call's inputs against a graph, so that engines get only what they can take."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir import Graph, OptionalType, SequenceType, TensorType, Type, dims
from graphwright.ir.guards import Guard
from graphwright.ir.state import State
from graphwright.ir.types import Array, Ints, tensor_of
from graphwright.runtime.casting import as_array
from graphwright.runtime.sizes import Sizes, decidable_guards, input_symbols, sizes_given

UNNAMED = "arr_0"
"""What ``numpy.savez`` calls the first array that it is given without a name."""

_REMEMBERED_SHAPES = 1024
_layout = attrgetter("__class__", "dtype", "shape", "flags.num")
"""All that the checks look at in an array of numbers."""

Bound = dict[str, tuple[int, str]]
"""For each symbol, its size and the input that gave it."""


class Signature:
    """What a graph takes. Inputs like some that have passed are not checked again.

    ``guards`` are the ``input_guards`` of the whole graph, where ``graph`` has only its ports.
    """

    def __init__(self, graph: Graph, guards: Mapping[Guard, str] | None = None) -> None:
        self._types = {value.name: value.type for value in graph.inputs}
        self._slots = [(f"input {name!r}", type_) for name, type_ in self._types.items()]
        self._optional = {n for n, type_ in self._types.items() if isinstance(type_, OptionalType)}
        self._state = {pair.input: pair for pair in graph.state}
        self._guards = input_guards(graph) if guards is None else guards
        self._accepted: set[tuple[Any, ...]] = set()
        """The shapes that have passed."""
        self._ready: set[tuple[Any, ...]] = set()
        """The layouts of arrays that have passed as they were, with no cast and no copy."""

    def by_name(self, inputs: Mapping[str, Any]) -> list[Any]:
        """The inputs in the graph's order, cast and dense. An optional one may be left out."""
        if (given := self.as_they_are(inputs)) is not None:
            return given
        given = list(map(self.named(inputs).get, self._types))
        values = [_convert(x, type_, label) for x, (label, type_) in zip(given, self._slots)]
        shapes = tuple(map(_outline, values))
        if shapes not in self._accepted:
            self._check_sizes(values)
            _remember(self._accepted, shapes)
        elif all(x is value and type(x) is np.ndarray for x, value in zip(given, values)):
            _remember(self._ready, tuple(map(_layout, given)))
        return values

    def as_they_are(self, inputs: Mapping[str, Any]) -> list[Any] | None:
        """The inputs in the graph's order, if arrays just like them have passed ``by_name``."""
        if type(inputs) is dict and len(inputs) == len(self._types):
            given = list(map(inputs.get, self._types))
            try:
                return given if tuple(map(_layout, given)) in self._ready else None
            except (AttributeError, TypeError):  # One is no array.
                pass
        return None

    def named(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        """``inputs`` under the model's names. An array with no name is a model's only input.

        State that is left out gets its first values.
        """
        if not isinstance(inputs, Mapping):
            raise InputError(f"the inputs must be a dict by name, not {type(inputs).__name__}")
        if inputs.keys() != self._types.keys():
            plain = [name for name in self._types if name not in self._state]
            if len(plain) == 1 and list(inputs) == [UNNAMED]:
                inputs = dict.fromkeys(plain, inputs[UNNAMED])
            self._check_names(inputs)
            if absent := [pair for name, pair in self._state.items() if name not in inputs]:
                sizes = sizes_given(self._types, inputs)
                first = {x.input: first_value(x, self._types[x.input], sizes) for x in absent}
                return {**inputs, **first}
        return inputs

    def check_shapes(self, shapes: Mapping[str, Ints]) -> None:
        """Refuse tensors' shapes that do not fit their types or each other."""
        bound: Bound = {}
        for name, shape in shapes.items():
            _bind_shape(shape, tensor_of(self._types[name]), f"input {name!r}", bound)

    def by_position(self, inputs: Sequence[Any]) -> list[Any]:
        """As ``by_name``, for inputs that are already in order."""
        try:
            if tuple(map(_layout, inputs)) in self._ready:
                return list(inputs)
        except (AttributeError, TypeError):  # One is no array.
            pass
        if len(inputs) > len(self._types):
            raise InputError(f"too many inputs: {len(inputs)}\n{self._usage()}")
        return self.by_name(dict(zip(self._types, inputs)))

    def _check_names(self, inputs: Mapping[str, Any]) -> None:
        covered = {*inputs, *self._optional, *self._state}
        missing = [name for name in self._types if name not in covered]
        unknown = [name for name in inputs if name not in self._types]
        faults = [
            f"{fault} input{'s' * (len(names) > 1)} {', '.join(map(repr, names))}"
            for fault, names in (("missing", missing), ("unknown", unknown))
            if names
        ]
        if UNNAMED in unknown:
            faults.append("each array needs its input's name, as in --data NAME=FILE.npy")
        if faults:
            raise InputError(f"{'; '.join(faults)}\n{self._usage()}")

    def _usage(self) -> str:
        plain = (f"{n!r} {type_}" for n, type_ in self._types.items() if n not in self._state)
        state = ", and its state" if self._state else ""
        return f"The model takes {', '.join(plain) or 'no inputs'}{state}."

    def _check_sizes(self, values: list[Any]) -> None:
        bound: Bound = {}
        for value, (label, type_) in zip(values, self._slots):
            _bind(value, tensor_of(type_), label, bound)
        sizes = Sizes({name: size for name, (size, _) in bound.items()})
        for guard, label in self._guards.items():
            try:
                complaint = sizes.complaint(guard)
            except KeyError:  # Only a sequence or an absent optional has this symbol.
                continue
            if complaint is not None:
                shapes = ", ".join(
                    f"{name!r} {list(value.shape)}"
                    for name, value in zip(self._types, values)
                    if hasattr(value, "shape")
                )
                raise InputError(f"{label} cannot take the sizes of {shapes}: {complaint}")


def input_guards(graph: Graph) -> dict[Guard, str]:
    """The guards that the inputs' sizes decide, each with the label of its first node."""
    guards = decidable_guards(graph.nodes, input_symbols(graph))
    return {guard: node.label for guard, node in guards.items()}


def relevant_inputs(
    data: Mapping[str, Any] | None, dropped: Collection[str]
) -> Mapping[str, Any] | None:
    """``data`` without the inputs that were cut away; None if that leaves nothing of it."""
    kept = {name: x for name, x in (data or {}).items() if name not in dropped}
    return kept or (None if data else data)


def first_value(pair: State, type_: Type, sizes: Mapping[str, int]) -> Array:
    """What a first call gets for state of this type, given the sizes of its other inputs."""
    tensor = tensor_of(type_)
    declared = tensor.shape or ()
    own = (0,) * len(declared) if pair.first is None else pair.first.shape
    shape = [d if isinstance(d, int) else sizes.get(str(d), n) for d, n in zip(declared, own)]
    if pair.first is None:
        return np.zeros(shape, tensor.dtype)
    if any(size not in (1, wanted) for size, wanted in zip(own, shape)):
        raise InputError(
            f"the state {pair.input!r} starts with the shape {list(own)}, "
            f"and the other inputs need {shape}"
        )
    return np.broadcast_to(pair.first, shape).copy()


def _convert(given: Any, type_: Type, label: str) -> Any:
    if isinstance(type_, TensorType):
        return as_array(given, type_.dtype, label)
    if isinstance(type_, SequenceType):
        if not isinstance(given, list | tuple):
            raise InputError(f"{label} must be a list of arrays, not {type(given).__name__}")
        return [_convert(x, type_.element, f"item {i} of {label}") for i, x in enumerate(given)]
    return None if given is None else _convert(given, type_.element, label)


def _remember(passed: set[Any], key: Any) -> None:
    if len(passed) >= _REMEMBERED_SHAPES:
        passed.clear()
    passed.add(key)


def _outline(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_outline, value))
    return None if value is None else value.shape


def _bind(value: Any, type_: TensorType, label: str, bound: Bound) -> None:
    if isinstance(value, list):
        for index, item in enumerate(value):
            own: Bound = {}
            _bind(item, type_, f"item {index} of {label}", own)
            for name, (size, source) in own.items():
                if not dims.is_fresh(name):  # A fresh symbol may differ from item to item.
                    _bind_symbol(name, size, source, bound)
    elif value is not None:
        _bind_shape(value.shape, type_, label, bound)


def _bind_shape(shape: Ints, type_: TensorType, label: str, bound: Bound) -> None:
    wanted = type_.shape
    if wanted is None:
        return
    if len(shape) != len(wanted) or any(
        isinstance(dim, int) and dim != size for dim, size in zip(wanted, shape)
    ):
        raise InputError(f"{label} must have shape {list(wanted)}, not {list(shape)}")
    for axis, (dim, size) in enumerate(zip(wanted, shape)):
        if not isinstance(dim, int) and dim.name is not None:
            _bind_symbol(dim.name, size, f"axis {axis} of {label}", bound)


def _bind_symbol(name: str, size: int, source: str, bound: Bound) -> None:
    first, first_source = bound.setdefault(name, (size, source))
    if first != size:
        raise InputError(f"the size {name!r} is {first} on {first_source}, but {size} on {source}")
