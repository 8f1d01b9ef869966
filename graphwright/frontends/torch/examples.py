"""What a module is traced on, from ``--data`` and ``--shape``."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from inspect import Parameter
from itertools import takewhile
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.frontends.common.cutting import is_new_input, narrowed, split_shapes
from graphwright.frontends.common.shapes import SOLE_INPUT, ShapeSpec, by_input
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.ir import TensorType, dims
from graphwright.ir.ports import Ports, pair_names
from graphwright.ir.types import FLOAT32, Array, DType, dtype_named, is_float
from graphwright.runtime.inputs import UNNAMED

_LEADING_SIZE = 2
_INNER_SIZE = 32
"""The example's size for a name that no data gives, by whether it is only ever a first axis."""

_MOST_ROWS = 16

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_OPEN = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class Input:
    """One argument of ``forward``. ``sizes`` holds an example size for each name in ``axes``."""

    axes: tuple[int | str, ...]
    dtype: DType
    data: Array | None
    sizes: Mapping[str, int]

    @property
    def type(self) -> TensorType:
        shape = (dims.symbol(size) if isinstance(size, str) else size for size in self.axes)
        return TensorType(self.dtype, tuple(shape))

    @property
    def named_axes(self) -> dict[int, str]:
        return {axis: size for axis, size in enumerate(self.axes) if isinstance(size, str)}

    def example(self) -> Array:
        shape = [self.sizes[size] if isinstance(size, str) else size for size in self.axes]
        if self.data is None or not self.data.size:
            return np.ones(shape, self.dtype)
        head = self.data[tuple(map(slice, shape))]
        return np.broadcast_to(head, shape).astype(self.dtype, order="C")


def implied_shapes(options: ReadOptions) -> Mapping[str, ShapeSpec]:
    """The shapes that were given, with those that follow from how the module will be used."""
    if options.batched and options.example and not (options.shapes or options.inputs):
        # Inputs that start as the largest one does have their batch there.
        rows = max(options.example.values(), key=np.size).shape[:1]
        return {
            SOLE_INPUT if name == UNNAMED else name: ShapeSpec(("batch", *x.shape[1:]))
            for name, x in options.example.items()
            if rows and x.shape[:1] == rows
        }
    if options.example_ports is None or options.example:
        return options.shapes
    spellings: dict[str, str] = {}

    def spelled(size: dims.Dim) -> int | str:
        if isinstance(size, int) or (str(size).isidentifier() and str(size) != "None"):
            return size if isinstance(size, int) else str(size)
        return spellings.setdefault(str(size), f"size_{len(spellings)}")

    declared = {
        name: ShapeSpec(tuple(map(spelled, type_.shape)), type_.dtype)
        for name, type_ in options.example_ports.inputs
        if isinstance(type_, TensorType) and type_.shape is not None
    }
    return (
        {**declared, **options.shapes}
        if options.shapes.keys() <= declared.keys()
        else options.shapes
    )


def trace_narrowed(trace: Callable[[ReadOptions], Source], options: ReadOptions) -> Source:
    """Trace the whole model on the examples of its own inputs, and then cut it."""
    options = replace(options, shapes=implied_shapes(options))
    own_shapes, new_shapes = split_shapes(options, bare_is_new=False)
    example = {key: x for key, x in options.example.items() if not is_new_input(key, options)}
    whole = trace(replace(options, shapes=own_shapes, example=example))
    return narrowed(whole, replace(options, shapes=new_shapes))


def without_own_state(model: Any, options: ReadOptions) -> ReadOptions:
    """``options`` without the other model's state, if ``forward`` has no parameters for that."""
    ports = options.example_ports
    if ports is None or len(_required(model)) > len(ports.without_state().inputs):
        return options
    held = {pair.input for pair in ports.state} - inspect.signature(model.forward).parameters.keys()
    return replace(
        options,
        shapes={name: shape for name, shape in options.shapes.items() if name not in held},
        example={name: x for name, x in options.example.items() if name not in held},
        example_ports=Ports([x for x in ports.inputs if x.name not in held], ports.outputs),
    )


def _paired_by_position(model: Any, given: set[str], other: Ports | None) -> dict[str, str]:
    """The parameter for each input, if they are given under the names that ``other`` has."""
    parameters = inspect.signature(model.forward).parameters
    names = [] if other is None else other.input_names
    is_open = any(parameter.kind in _OPEN for parameter in parameters.values())
    if is_open or given <= parameters.keys() or given != set(names) or len(names) > len(parameters):
        return {}
    leading = list(parameters)[: len(names)]
    return {names[index]: name for name, index in zip(leading, pair_names(leading, names))}


def describe_inputs(model: Any, options: ReadOptions) -> dict[str, Input]:
    """The inputs in the order of ``forward``'s parameters."""
    data = {name: np.asarray(x) for name, x in options.example.items()}
    if list(data) == [UNNAMED] and len(_required(model)) == 1:
        data = dict.fromkeys(_required(model), data[UNNAMED])
    shapes = by_input(options.shapes, _required(model))
    if renamed := _paired_by_position(model, {*data, *shapes}, options.example_ports):
        data = {renamed[name]: x for name, x in data.items()}
        shapes = {renamed[name]: shape for name, shape in shapes.items()}
    names = _in_order(model, list(dict.fromkeys([*data, *shapes])))
    specs = {name: shapes.get(name) or ShapeSpec(data[name].shape) for name in names}
    axes = {name: spec.named(name) for name, spec in specs.items()}
    sizes = _example_sizes(axes, data)
    floats = _float_dtype(model)
    inputs = {}
    for name, spec in specs.items():
        dtype = data[name].dtype.newbyteorder("=") if name in data else floats
        if dtype.kind in "OSUMm":
            raise InputError(f"the input {name!r} holds {dtype}, which a tensor cannot")
        if spec.dtype is not None:
            dtype = spec.dtype
        elif is_float(dtype):
            dtype = floats
        inputs[name] = Input(axes[name], dtype, data.get(name), sizes)
    return inputs


def arguments(model: Any, inputs: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """``inputs`` by position as far as that goes, since hooks see only those, then by keyword."""
    parameters = inspect.signature(model.forward).parameters
    leading = takewhile(lambda p: p.kind in _POSITIONAL and p.name in inputs, parameters.values())
    names = [parameter.name for parameter in leading]
    if any(parameter.kind == Parameter.VAR_POSITIONAL for parameter in parameters.values()):
        names += [name for name in inputs if name not in parameters]
    return tuple(inputs[n] for n in names), {n: x for n, x in inputs.items() if n not in names}


def _required(model: Any) -> list[str]:
    """The parameters of ``forward`` that have no default, or else its first."""
    parameters = inspect.signature(model.forward).parameters
    names = [name for name, p in parameters.items() if p.default is p.empty and p.kind not in _OPEN]
    return names or list(parameters)[:1]


def _in_order(model: Any, given: list[str]) -> list[str]:
    parameters = inspect.signature(model.forward).parameters
    named = {name: p for name, p in parameters.items() if p.kind not in _OPEN}
    others = [name for name in given if name not in named]
    if others and len(named) == len(parameters):
        raise InputError(f"forward has no parameter {others[0]!r}. It takes {', '.join(named)}")
    missing = [name for name, p in named.items() if p.default is p.empty and name not in given]
    if missing or (parameters and not given):
        missing = missing or [next(iter(parameters))]
        raise InputError(
            f"tracing needs an example of {', '.join(map(repr, missing))}. Give it with --data, "
            f"or give its shape as in --shape {missing[0]}=batch,3,224,224:float32"
        )
    return [name for name in named if name in given] + others


def _example_sizes(
    shapes: Mapping[str, Sequence[int | str]], data: Mapping[str, Array]
) -> dict[str, int]:
    """The data's own sizes, but never 0 or 1, which torch takes to be fixed."""
    seen: dict[str, int] = {}
    for name, array in data.items():
        axes = shapes[name]
        if len(axes) != array.ndim or any(
            size != (seen.setdefault(axis, size) if isinstance(axis, str) else axis)
            for axis, size in zip(axes, array.shape)
        ):
            raise InputError(
                f"the data for {name!r} has shape {list(array.shape)}, "
                f"which does not fit {','.join(map(str, axes))} beside the other inputs"
            )
    names = {axis for axes in shapes.values() for axis in axes if isinstance(axis, str)}
    inner = {axis for axes in shapes.values() for axis in axes[1:]}
    if "batch" in seen:  # The data may be far larger than memory.
        seen["batch"] = min(seen["batch"], _MOST_ROWS)
    return {
        name: max(2, seen.get(name, _INNER_SIZE if name in inner else _LEADING_SIZE))
        for name in names
    }


def _float_dtype(model: Any) -> DType:
    """What the model computes in. NumPy's habit of float64 says nothing of that."""
    names = (str(parameter.dtype).removeprefix("torch.") for parameter in model.parameters())
    return next((dtype_named(name) for name in names if "float" in name), FLOAT32)
