"""From a float graph to a quantised one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from graphwright.errors import InputError, UnsupportedError
from graphwright.ir import Graph, Node
from graphwright.quantization import MODES, STATIC, WEIGHT_BITS, Bar, no_bar
from graphwright.quantization.rows import Rows
from graphwright.quantization.static import quantize_static
from graphwright.quantization.unsigned import make_activations_unsigned
from graphwright.quantization.weights import quantize_weights
from graphwright.runtime.runner import Inputs

_WITHOUT_DATA = " and ".join(WEIGHT_BITS)


@dataclass(frozen=True)
class Quantized:
    """``graph`` is the result, and ``original`` the float graph that it was made from."""

    mode: str
    graph: Graph
    original: Graph
    rows: Rows | None
    layer_errors: Mapping[str, float]
    """The error of the outputs that each causes alone; without calibration, that of its weight."""
    float_layers: Mapping[str, float] = field(default_factory=dict)
    """The layers that were left in float, with the error that each would have caused."""


def check_request(mode: str, data: Inputs | None) -> None:
    """Refuse what can be refused before the model is read."""
    if mode not in MODES:
        raise InputError(f"there is no quantisation {mode!r}; choose {', '.join(MODES)}")
    if not isinstance(data, Mapping | None):
        raise InputError(f"the inputs must be a dict by name, not {type(data).__name__}")
    if mode == STATIC and not data:
        raise InputError(
            f"{STATIC} calibrates on real inputs. Give some with --data, a hundred rows or more "
            f"if you can. {_WITHOUT_DATA} need none"
        )


def quantize(graph: Graph, mode: str, data: Inputs | None, bar: Bar = no_bar) -> Quantized:
    """``graph`` itself stays as it is."""
    check_request(mode, data)
    if node := _quantised_node(graph):
        raise InputError(
            f"the model is quantised already, as at {node.label}. Start from its float version"
        )
    if mode == STATIC:
        assert data is not None
        result = _calibrated(graph, data, bar)
    else:
        rows = Rows(graph, data, calibrates=False) if data else None
        advance = partial(bar, "Quantising the weights")
        rounded, errors = quantize_weights(graph, WEIGHT_BITS[mode], advance)
        result = Quantized(mode, rounded, graph, rows, errors)
    if _quantised_node(result.graph) is None:
        dtypes = "float32" if mode == STATIC else "float32, float16 or bfloat16"
        raise UnsupportedError(
            "there is nothing to quantise: the model has no convolution, matrix product or "
            f"embedding with stored, finite weights of {dtypes}"
        )
    return result


def _quantised_node(graph: Graph) -> Node | None:
    return next((node for node in graph.walk() if node.op.quantises or node.op.quantised), None)


def _calibrated(graph: Graph, data: Inputs, bar: Bar) -> Quantized:
    if absent := [pair.input for pair in graph.state if pair.input not in data]:
        raise InputError(
            f"the data lacks the state {absent[0]!r}. Its first values would give ranges that "
            f"later calls exceed, so give each row the state of a real call. {_WITHOUT_DATA} "
            "need none"
        )
    rows = Rows(graph, data, calibrates=True)
    rows.check()
    if not any(np.any(x) for batch in rows.batches(rows.calibration) for x in batch.values()):
        raise InputError(f"the data is all zeros, and {STATIC} needs the ranges of real inputs")
    found = quantize_static(graph, partial(rows.batches, rows.calibration), bar)
    make_activations_unsigned(found.graph)
    layer_errors, float_layers = dict(found.layer_errors), dict(found.float_layers)
    return Quantized(STATIC, found.graph, graph, rows, layer_errors, float_layers)
