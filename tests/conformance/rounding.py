"""Telling rounding, which varies with the processor, from a fault in a conversion."""

import ml_dtypes
import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map, tree_map_only

from graphwright.ir.types import is_float

_MOST_STEPS = 4


def within_rounding(actual, expected):
    """Whether floats differ by at most a few steps of the largest, and all else is equal."""
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(expected)
            and all(map(within_rounding, actual, expected))
        )
    if not isinstance(actual, np.ndarray) or not isinstance(expected, np.ndarray):
        return actual is expected
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if not is_float(expected.dtype):
        return np.array_equal(actual, expected)
    wide = expected.astype(np.float64)
    largest = np.abs(wide[np.isfinite(wide)]).max(initial=0)
    bound = _MOST_STEPS * float(ml_dtypes.finfo(expected.dtype).eps) * largest
    return np.allclose(actual.astype(np.float64), wide, rtol=0, atol=bound, equal_nan=True)


class ExactKernels(TorchDispatchMode):
    """Makes torch compute each operator in float64, and round the result to its usual dtype.

    This takes away the error of torch's kernels and nothing else: the program still calls the same
    operators, with the same constants and casts.
    """

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        usual = func(*args, **kwargs)
        if func.is_view or func._schema.is_mutable:
            return usual
        args, kwargs = tree_map_only(torch.Tensor, _widen, (args, kwargs))
        try:
            exact = func(*args, **kwargs)
        except RuntimeError:  # The operator has no float64 kernel.
            return usual
        return tree_map(_round_like, exact, usual)


def _widen(x):
    if x.is_complex():
        return x.to(torch.complex128)
    return x.double() if x.is_floating_point() else x


def _round_like(exact, usual):
    return exact.to(usual.dtype) if isinstance(usual, torch.Tensor) else usual
