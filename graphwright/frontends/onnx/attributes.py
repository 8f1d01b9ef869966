"""ONNX's attributes as Python values, fitted to the signature of the function that takes them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from onnx import AttributeProto, defs

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.onnx.declarations import declared_type
from graphwright.frontends.onnx.tensors import Storage, element_type

HINTS = frozenset({"consumed_inputs", "output_sequence"})
"""The attributes of opsets before 7 that only told a runtime which memory it could save."""
_MOST_SPELLED = 1024


def _float(number: float) -> float:
    """The shortest decimal that rounds to a float32: 1e-05, not 9.999999747378752e-06."""
    return float(str(np.float32(number)))


def _floats(numbers: Sequence[float]) -> tuple[float, ...]:
    """A long list is a table of weights, which no source spells out."""
    return tuple(numbers if len(numbers) > _MOST_SPELLED else map(_float, numbers))


def _text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise ModelError(f"{data!r:.80} is not UTF-8 text") from None


_DECODERS: dict[int, Callable[[AttributeProto, Storage], Any]] = {
    AttributeProto.INT: lambda a, _: a.i,
    AttributeProto.INTS: lambda a, _: tuple(a.ints),
    AttributeProto.FLOAT: lambda a, _: _float(a.f),
    AttributeProto.FLOATS: lambda a, _: _floats(a.floats),
    AttributeProto.STRING: lambda a, _: _text(a.s),
    AttributeProto.STRINGS: lambda a, _: tuple(map(_text, a.strings)),
    AttributeProto.TENSOR: lambda a, storage: storage.array(a.t),
    AttributeProto.TENSORS: lambda a, storage: tuple(map(storage.array, a.tensors)),
    AttributeProto.SPARSE_TENSOR: lambda a, storage: storage.array(a.sparse_tensor),
    AttributeProto.TYPE_PROTO: lambda a, _: declared_type(a.tp),
}


def decode(attribute: AttributeProto, storage: Storage) -> Any:
    """A number, a string, an array, a type, or a tuple of one of these."""
    if attribute.type not in _DECODERS:
        raise ModelError(f"the attribute {attribute.name} has no type that can be read")
    return _DECODERS[attribute.type](attribute, storage)


@dataclass(frozen=True)
class Schema:
    """What the standard says of one version of an op."""

    definition: defs.OpSchema
    types: dict[str, int]
    defaults: dict[str, Any]
    required: frozenset[str]

    def check(self, attributes: dict[str, AttributeProto]) -> None:
        """Refuse attributes that are unknown, of the wrong type, or missing."""
        for name, attribute in attributes.items():
            if name not in self.types:
                raise ModelError(f"there is no attribute {name} in this opset")
            if attribute.type != self.types[name]:
                wanted, given = map(
                    AttributeProto.AttributeType.Name, (self.types[name], attribute.type)
                )
                raise ModelError(f"the attribute {name} must be {wanted}, not {given}")
        if missing := self.required - attributes.keys():
            raise ModelError(f"the attribute {min(missing)} is missing")

    def check_takes_text(self, index: int) -> None:
        """Refuse strings for an input that the standard gives only to numbers."""
        formal = self.definition.inputs[: index + 1]
        if formal and not any("string" in name for name in formal[-1].types):
            raise ModelError(f"its input {formal[-1].name} cannot be strings")


@cache
def find_schema(domain: str, op_type: str, opset: int) -> Schema | None:
    """The standard's definition of an op as of ``opset``, if it has one."""
    try:
        definition = defs.get_schema(op_type, opset, domain)
    except defs.SchemaError:
        return None
    declared = definition.attributes
    defaults = {name: a.default_value for name, a in declared.items() if a.default_value.type}
    return Schema(
        definition,
        {name: attribute.type.value for name, attribute in declared.items()},  # type: ignore[attr-defined]
        {name: decode(default, Storage()) for name, default in defaults.items()},
        frozenset(name for name, attribute in declared.items() if attribute.required),
    )


# By annotation: the Python types that will do, and how to convert them.
_SCALARS: dict[str, tuple[tuple[type, ...], Callable[[Any], Any]]] = {
    "bool": ((int,), bool),
    "int": ((int,), int),
    "float": ((int, float), float),
    "str": ((str,), str),
    "DType": ((int, np.dtype), lambda x: element_type(x) if isinstance(x, int) else x),
}
_TUPLES = {"Ints": "int"} | {f"tuple[{item}, ...]": item for item in _SCALARS}


@cache
def _keywords(function: Callable[..., Any]) -> tuple[dict[str, str], bool]:
    """The annotation of each keyword-only parameter, and whether any other keyword is taken."""
    parameters = inspect.signature(function).parameters.values()
    texts = {
        p.name: p.annotation
        if isinstance(p.annotation, str)
        else inspect.formatannotation(p.annotation)
        for p in parameters
        if p.kind is p.KEYWORD_ONLY
    }
    annotations = {name: text.removesuffix(" | None") for name, text in texts.items()}
    return annotations, any(p.kind is p.VAR_KEYWORD for p in parameters)


def fit(
    function: Callable[..., Any], attrs: dict[str, Any], defaults: dict[str, Any]
) -> dict[str, Any]:
    """``attrs`` as keywords for ``function``. One that it lacks must be at its default."""
    annotations, takes_any = _keywords(function)
    keywords = {}
    for name, attr in attrs.items():
        if name in annotations:
            keywords[name] = None if attr is None else _convert(name, attr, annotations[name])
        elif takes_any:
            keywords[name] = attr
        elif name not in defaults or defaults[name] != attr:
            raise UnsupportedError(f"the attribute {name}={attr!r:.80} is not supported")
    return keywords


def _convert(name: str, attr: Any, annotation: str) -> Any:
    if annotation in _TUPLES:
        if isinstance(attr, tuple | list):
            return tuple(_convert(name, item, _TUPLES[annotation]) for item in attr)
    elif annotation not in _SCALARS:
        return attr
    elif annotation == "bool" and isinstance(attr, int) and attr not in (0, 1):
        # Runtimes disagree on whether 2 is true.
        raise ModelError(f"the attribute {name} must be 0 or 1, not {attr}")
    elif isinstance(attr, _SCALARS[annotation][0]):
        return _SCALARS[annotation][1](attr)
    raise ModelError(f"the attribute {name} cannot be {attr!r:.80}")
