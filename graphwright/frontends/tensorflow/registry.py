"""The table from TensorFlow's ops to the functions that convert them.

A converter takes the operands by position, and the attributes that it names as keywords. A file
may leave out an attribute that is at its default, so the keywords have TensorFlow's defaults::

    @converter("LeakyRelu")
    def leaky_relu(x: Value, *, alpha: float = 0.2) -> Value:
        return op.LeakyRelu(x, alpha=alpha)

An op with several named outputs also needs a line in ``nodes.OUTPUTS``. TensorFlow is given any op
that is in the table, so none may touch a file or the network.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from graphwright.errors import ModelError
from graphwright.frontends.tensorflow.nodes import Node

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Opaque:
    """A result that has no counterpart in the IR. It is an error only if it is computed with."""

    description: str


@dataclass
class Converter:
    function: Callable[..., Any]
    tensors_only: bool

    @cached_property
    def keywords(self) -> dict[str, Any]:
        """The attributes that it takes, with their defaults."""
        parameters = inspect.signature(self.function).parameters.values()
        return {x.name: x.default for x in parameters if x.kind is x.KEYWORD_ONLY}

    def __call__(self, node: Node, operands: Sequence[Any]) -> list[Any]:
        for name, default in self.keywords.items():
            if default is inspect.Parameter.empty and name not in node.attrs:
                raise ModelError(f"it lacks the attribute {name}")
        attrs = {name: node.attr(name) for name in self.keywords if name in node.attrs}
        results = self.function(*operands, **attrs)
        return results if isinstance(results, list) else [results]


CONVERTERS: dict[str, Converter] = {}


def converter(*ops: str, tensors_only: bool = True) -> Callable[[F], F]:
    """Without ``tensors_only``, operands may also be lists, variables and opaque results."""

    def register(function: F) -> F:
        CONVERTERS.update(dict.fromkeys(ops, Converter(function, tensors_only)))
        return function

    return register


def register(table: dict[str, Callable[..., Any]]) -> None:
    """Add functions that take only operands. A key may hold several names."""
    for names, function in table.items():
        converter(*names.split())(_positional(function))


def _positional(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*operands)
