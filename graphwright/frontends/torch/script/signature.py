"""The inputs of a TorchScript model: ``forward``'s arguments, taken apart into tensors and numbers.

The items of a tuple, a list or a dict are inputs named ``hx_0``, ``images_1`` or ``batch_mask``. An
argument that has a default keeps it, unless an option or the data names that argument.
"""

from __future__ import annotations

import ast
import inspect
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from graphwright.errors import InputError, ModelError, UnsupportedError
from graphwright.frontends.common.shapes import SOLE_INPUT, ShapeSpec
from graphwright.frontends.common.source import ReadOptions
from graphwright.frontends.torch.examples import describe_inputs
from graphwright.frontends.torch.script.archive import Saved
from graphwright.frontends.torch.script.interpreter import defaults
from graphwright.frontends.torch.script.syntax import Class, Function, outline
from graphwright.frontends.torch.script.values import Instance, items_of, walk
from graphwright.ir import TensorType
from graphwright.ir.types import BOOL, FLOAT64, INT64
from graphwright.runtime.inputs import UNNAMED
from graphwright.runtime.torch import Tensor

_NUMBERS = {"int": INT64, "float": FLOAT64, "number": FLOAT64, "bool": BOOL}
_FIXABLE = {"int": (int,), "float": (int, float), "number": (int, float), "bool": (bool,)}
_MOST_DEPTH = 8

Builder = Callable[[Mapping[str, Any]], Any]
"""Makes an argument from the inputs by name."""


def entry_point(root: Instance) -> Function:
    """``forward``, or the first of its overloads, as an LSTM has."""
    methods = root.class_.methods
    if (method := methods.get("forward") or methods.get("forward__0")) is None:
        others = f", only {', '.join(methods)}" if methods else ""
        raise ModelError(f"the TorchScript module {root.class_.name} has no forward{others}")
    return method


@dataclass
class Signature:
    saved: Saved
    options: ReadOptions
    kinds: dict[str, str] = field(default_factory=dict)
    """The type of each input in the code: ``Tensor``, or that of a number."""
    examples: dict[str, Tensor] = field(default_factory=dict)
    """What the file says that an input was traced with."""
    fixed: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        options, tree = self.options, entry_point(self.saved.root).tree
        self._named = {*options.shapes, *options.example, *options.fix} - {SOLE_INPUT, UNNAMED}
        parameters, optional = [*tree.args.args[1:], *tree.args.kwonlyargs], defaults(tree)
        traced = self.saved.example or []
        examples = traced if len(traced) == len(parameters) else [None] * len(parameters)
        self._builders = {
            x.arg: self._builder(x.arg, x.annotation, example)
            for x, example in zip(parameters, examples)
            if x.arg not in optional or self._is_named(x.arg, {p.arg for p in parameters})
        }

    def arguments(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """``forward``'s arguments by name, from tensors or from arrays."""
        return {name: build(inputs) for name, build in self._builders.items()}

    def _is_named(self, name: str, others: Collection[str] = ()) -> bool:
        parts = (x for x in self._named if x.startswith(f"{name}_") and x not in others)
        return name in self._named or any(parts)

    def _builder(self, name: str, type_: ast.expr | None, example: Any, depth: int = 0) -> Builder:
        kind, inner = outline(type_)
        if depth > _MOST_DEPTH or name in self.kinds:
            raise UnsupportedError(f"the input {name!r} is nested too deeply, or its name is taken")
        if name in self.options.fix and kind not in ("Tensor", "Optional"):
            value = _fixed_value(name, self.options.fix[name], type_)
            self.fixed.add(name)
            return lambda _: list(value) if isinstance(value, list) else value
        if kind == "Tensor" or kind in _NUMBERS:
            self.kinds[name] = kind
            if isinstance(example, Tensor):
                self.examples[name] = example
            return lambda inputs: inputs[name] if kind == "Tensor" else inputs[name].item()
        if kind == "Optional" and inner:
            is_given = self._is_named(name) or not self._named or example is not None
            return self._builder(name, inner[0], example, depth + 1) if is_given else lambda _: None
        parts = {
            key: self._builder(f"{name}_{key}", part, _item(example, key), depth + 1)
            for key, part in self._parts(name, kind, inner, example).items()
        }
        make: Any = {"List": list, "Dict": lambda items: dict(zip(parts, items))}.get(kind, tuple)
        return lambda inputs: make([build(inputs) for build in parts.values()])

    def _parts(self, name: str, kind: str, inner: list[ast.expr], example: Any) -> dict[Any, Any]:
        """The type of each item of a container, by its key."""
        class_ = self.saved.code.definitions.get(kind)
        if isinstance(class_, Class) and class_.base == "NamedTuple":
            return dict(enumerate(class_.field_types))
        if kind == "Tuple":
            return dict(enumerate(inner))
        keys: list[Any] = []
        if kind == "List" and inner:
            keys = list(
                itertools.takewhile(lambda i: self._is_named(f"{name}_{i}"), itertools.count())
            )
            keys = keys or list(range(len(items_of(example) or ())))
        elif kind == "Dict" and inner and outline(inner[0])[0] == "str":
            given = dict.fromkeys([*self.options.example, *self.options.shapes, *self.options.fix])
            keys = [x.removeprefix(f"{name}_") for x in given if x.startswith(f"{name}_")]
            keys = list(example) if isinstance(example, dict) else keys
        elif kind == "str":
            raise InputError(f"the argument {name!r} is a text. Give it as in --fix {name}=TEXT")
        else:
            raise UnsupportedError(f"the argument {name!r} is a {kind}, which cannot be an input")
        if not keys:
            first = f"{name}_{0 if kind == 'List' else 'KEY'}"
            raise InputError(
                f"the argument {name!r} is a {kind.lower()}, and each of its items is an input. "
                f"Give them with --data, or as in --shape {first}=3,224,224"
            )
        return dict.fromkeys(keys, inner[-1])

    @property
    def needs_example(self) -> bool:
        """Whether only the file's own example says what the tensors are like."""
        tensors = {name for name, kind in self.kinds.items() if kind == "Tensor"}
        given = {*self.options.shapes, *self.options.example} - (self.kinds.keys() - tensors)
        return bool(tensors) and not given and tensors <= self.examples.keys()

    def types(self, shapes: Mapping[str, ShapeSpec]) -> dict[str, TensorType]:
        """The type of each input. ``shapes`` stand for those of the options."""
        numbers = {name: _NUMBERS[kind] for name, kind in self.kinds.items() if kind != "Tensor"}
        tensors = [name for name in self.kinds if name not in numbers]
        others = numbers.keys() | self.fixed
        # The data, and a model that this is compared with, may also have the ports of its state.
        is_compared = self.options.example_ports is not None
        others |= {
            x
            for x in (*self.options.example, *(shapes if is_compared else ()))
            if self._is_state(x)
        }
        data = {name: x for name, x in self.options.example.items() if name not in others}
        for name in numbers.keys() & shapes.keys():
            if shapes[name].dims:
                raise InputError(f"the input {name!r} is one {self.kinds[name]}, and has no axes")
        shapes = {name: shape for name, shape in shapes.items() if name not in others}
        for name in {*shapes, *data} - {*tensors, SOLE_INPUT, UNNAMED}:
            if not is_compared:
                raise InputError(f"forward has no input {name!r}. It takes {', '.join(self.kinds)}")
        if len(tensors) == 1:
            shapes = {name or tensors[0]: shape for name, shape in shapes.items()}
        for name in tensors:
            if name not in shapes and np.ndim(self.options.fix.get(name, 0)):
                data.setdefault(name, np.asarray(self.options.fix[name]))
            if name in self.examples and name not in data and UNNAMED not in data:
                example = self.examples[name]
                shape = shapes.get(name, ShapeSpec(tuple(example.shape)))
                if name in shapes or {*shapes, *data} <= set(tensors):
                    shapes[name] = replace(shape, dtype=shape.dtype or example.numpy_dtype)
        if tensors and not (shapes or data):
            raise InputError(
                "a TorchScript file does not say what shapes it takes. Give an example with "
                f"--data, or the shape of {', '.join(map(repr, tensors))} as in "
                f"--shape {tensors[0]}=batch,3,224,224:float32"
            )
        options = replace(self.options, shapes=shapes, example=data)
        described = describe_inputs(self._stand_in(tensors), options) if tensors else {}
        return {
            name: TensorType(numbers[name], ()) if name in numbers else described[name].type
            for name in self.kinds
        }

    def _is_state(self, name: str) -> bool:
        attribute = name.removeprefix("self.").partition(".")[0].removesuffix("_is_set")
        return name not in self.kinds and attribute in self.saved.root.attributes

    def _stand_in(self, names: list[str]) -> Any:
        """What ``describe_inputs`` asks of a module."""

        def forward() -> None: ...

        def parameters() -> Iterator[Tensor]:
            held = walk([self.saved.root, self.saved.constants], into_objects=True)
            return (x for x in held if isinstance(x, Tensor) and x.ndim > 1)

        try:
            listed = [inspect.Parameter(x, inspect.Parameter.POSITIONAL_OR_KEYWORD) for x in names]
        except ValueError as error:
            raise UnsupportedError(f"an input cannot have its name: {error}") from None
        vars(forward)["__signature__"] = inspect.Signature(listed)
        return SimpleNamespace(forward=forward, parameters=parameters)


def _item(container: Any, key: Any) -> Any:
    if isinstance(container, dict):
        return container.get(key)
    items = items_of(container) or ()
    return items[key] if isinstance(key, int) and key < len(items) else None


def _fixed_value(name: str, given: Any, type_: ast.expr | None) -> Any:
    """The value of ``--fix``, as the argument's type has it."""
    kind, inner = outline(type_)
    value = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
    if kind == "bool" and value in (0, 1):
        return bool(value)
    if kind == "str" and not isinstance(value, list):
        return str(value)
    if type(value) in _FIXABLE.get(kind, ()) and (isinstance(value, float) or abs(value) < 1 << 63):
        return float(value) if kind == "float" else value
    if isinstance(value, list | tuple):
        if kind == "List":
            return [_fixed_value(name, item, inner[0]) for item in value]
        if kind == "Tuple" and len(value) == len(inner):
            return tuple(_fixed_value(name, item, part) for item, part in zip(value, inner))
    raise InputError(f"--fix: the input {name!r} is of type {kind}, which {given!r} is not")
