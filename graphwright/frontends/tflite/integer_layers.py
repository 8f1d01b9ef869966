"""The quantised results of a file's operators, as LiteRT's reference kernels give them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from graphwright.frontends.common.source import IntegerLayer
from graphwright.frontends.tflite.calls import CALLS
from graphwright.frontends.tflite.model import Operator, Tensor
from graphwright.frontends.tflite.part import Part, numbered
from graphwright.frontends.tflite.quantized_lstm import KINDS as LSTMS
from graphwright.runtime.runner import Runner

_APPROXIMATED = dict.fromkeys(["TANH", "LOGISTIC", "SOFTMAX"], 4) | dict.fromkeys(LSTMS, 8)
"""For 16 bits these kernels approximate their curves, and may be this many steps off."""


def layer_runner(
    part: Part, start: Callable[[Part], Runner]
) -> tuple[list[IntegerLayer], Runner] | None:
    """As ``Source.layer_runner``. ``start`` runs a part in LiteRT."""
    state = [variable.tensor if variable.key is None else None for variable in part.state]
    makers = {
        tensor: operator
        for operator in part.operators
        for tensor in [*operator.outputs, *(x for x in operator.inputs if x in state)]
        if tensor and tensor.quantization and tensor.quantization.scale.size == 1
    }
    if not makers:
        return None
    taken, known = set(part.outputs), {*part.outputs.values(), *state}
    outputs = part.outputs | {numbered(x.name, taken): x for x in makers if x not in known}
    runner, given = start(replace(part, outputs=outputs)), [*outputs.values(), *state]
    places = [*range(len(part.outputs)), *range(len(outputs), len(given))]
    places += map(given.index, makers)

    def run(inputs: Sequence[Any]) -> list[Any]:
        return list(map(runner.run(inputs).__getitem__, places))

    return [_layer(*pair) for pair in makers.items()], runner.wrapped(run)


def _layer(tensor: Tensor, operator: Operator) -> IntegerLayer:
    assert tensor.quantization is not None and tensor.dtype is not None
    scale, zero_point = tensor.quantization.scale.item(), tensor.quantization.zero_point.item()
    most = _APPROXIMATED.get(operator.kind, 1) if tensor.dtype.itemsize == 2 else 1
    is_several = operator.kind in CALLS or operator.kind in LSTMS
    return IntegerLayer(tensor.name or operator.name, scale, zero_point, most, is_several)
