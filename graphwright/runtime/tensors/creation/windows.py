"""The windows that taper the frames of a signal."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, FLOAT64, INT64
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import maximum, scalar
from graphwright.runtime.tensors.creation.filled import arange, zeros
from graphwright.runtime.tensors.creation.support import chosen_dtype

__all__ = ["bartlett_window", "blackman_window", "hamming_window", "hann_window", "kaiser_window"]


@lowered
def hamming_window(
    window_length: Any,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Any,
) -> Value:
    count = scalar(window_length, INT64)
    turns = cast(op.Range(0, count, 1), FLOAT64) / cast(count - int(not periodic), FLOAT64)
    window = op.Where(op.Equal(count, 1), 1, alpha - op.Cos(turns * math.tau) * beta)
    return cast(window, chosen_dtype(options, FLOAT32))


def hann_window(window_length: Any, periodic: bool = True, **options: Any) -> Any:
    return hamming_window(window_length, periodic, 0.5, 0.5, **options)


def _taper(formula: Callable[[Any], Any], count: Any, periodic: bool, **options: Any) -> Any:
    """The window that ``formula`` gives between -1 and 1. A single item is the middle one."""
    span = maximum(count - int(not periodic), 1)
    places = (2 * arange(count).double() / span - 1) * (count != 1)
    return formula(places).to(zeros((), **options))


def bartlett_window(window_length: Any, periodic: bool = True, **options: Any) -> Any:
    return _taper(lambda x: 1 - x.abs(), window_length, periodic, **options)


def blackman_window(window_length: Any, periodic: bool = True, **options: Any) -> Any:
    def formula(x: Any) -> Any:
        return 0.42 + 0.5 * (x * math.pi).cos() + 0.08 * (x * math.tau).cos()

    return _taper(formula, window_length, periodic, **options)


def kaiser_window(
    window_length: Any, periodic: bool = True, beta: float = 12.0, **options: Any
) -> Any:
    def formula(x: Any) -> Any:
        return (beta * (1 - x * x).sqrt()).i0() / x.new_full((), beta).i0()

    return _taper(formula, window_length, periodic, **options)
