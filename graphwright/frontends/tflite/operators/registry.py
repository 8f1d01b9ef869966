"""The table of TFLite's operators.

    @converter("LEAKY_RELU")
    def leaky_relu(x: Value, *, alpha: float = 0.0) -> Value:
        return op.LeakyRelu(x, alpha=alpha)

Operands are positional, and None where they are absent. Quantised ones arrive as floats. Options
are keywords with the schema's names in snake case: an enum is its name, as ``"SAME"``, a type is a
dtype, and a vector is a tuple or None. An operator that has no options table gets no keywords.

A converter that names ``operator`` gets the file's ``Operator``, which has the declared types of
its results. A custom operator's one option is ``custom_options``, which is bytes. The importer
applies ``fused_activation_function`` unless the converter names it. Any other option that the
converter does not take, by name or through ``**``, must be at its default.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.tflite.model import Operator
from graphwright.ir import Value, op
from graphwright.ir.builder import results_of

F = TypeVar("F", bound=Callable[..., Any])

CONVERTERS: dict[str, Callable[..., Any]] = {}

_FOR_QUANTISED_KERNELS = {"asymmetric_quantize_inputs", "pot_scale_int16", "quantized_bias_type"}
_ACTIVATION = "fused_activation_function"
_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "NONE": lambda x: x,
    "RELU": lambda x: op.Relu(x),
    "RELU_N1_TO_1": lambda x: op.Clip(x, -1, 1),
    "RELU6": lambda x: op.Clip(x, 0, 6),
}


def converter(*kinds: str) -> Callable[[F], F]:
    """Register a function for these builtin or custom operators."""

    def register(function: F) -> F:
        assert CONVERTERS.keys().isdisjoint(kinds), f"one of {kinds} has two converters"
        CONVERTERS.update(dict.fromkeys(kinds, function))
        return function

    return register


def convert(operator: Operator, operands: Sequence[Value | None]) -> list[Value]:
    """The results of one operator, after its fused activation."""
    function = CONVERTERS[operator.kind]
    signature = inspect.signature(function)
    named, options = signature.parameters, dict(operator.options)
    activation = "NONE" if _ACTIVATION in named else options.pop(_ACTIVATION, "NONE")
    if not any(x.kind is x.VAR_KEYWORD for x in named.values()):
        for key in sorted(options.keys() - named - operator.defaulted - _FOR_QUANTISED_KERNELS):
            raise UnsupportedError(f"its option {key}={options[key]!r} is not supported")
        options = {key: value for key, value in options.items() if key in named}
    if "operator" in named:
        options["operator"] = operator
    try:
        signature.bind(*operands, **options)
    except TypeError as error:
        raise ModelError(f"its operands and options do not fit it ({error})") from None
    return [activate(y, activation) for y in results_of(function(*operands, **options))]


def activate(x: Value, activation: str) -> Value:
    """A fused activation. Outside recurrent layers, LiteRT's kernels have only those that clip."""
    if activation not in _ACTIVATIONS:
        raise UnsupportedError(f"the fused activation {activation} is not supported")
    return _ACTIVATIONS[activation](x)
