"""Complex numbers and Fourier transforms.

An op with a complex operand goes to a rule, which calls the op's lowering on real parts.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.registry import LOWERINGS, Lowering, lowers
from graphwright.runtime import torch as api
from graphwright.runtime.tensors import fft
from graphwright.runtime.tensors.complex_numbers.rules import RESHAPE_IN_PLACE, RULES, written
from graphwright.runtime.tensors.complex_numbers.tensor import is_complex

_TAKE_COMPLEX = {
    "getitem",
    "wrap_with_autocast",
    "wrap_with_set_grad_enabled",
    "sym_size",
    "sym_numel",
    "_assert_tensor_metadata",
    "linalg_matrix_norm",
    "linalg_norm",
    "linalg_vecdot",
}
"""The ops whose own lowerings take complex operands."""


def _lowers_complex(*names: str) -> Lowering:
    _TAKE_COMPLEX.update(name.partition(".")[0] for name in names)
    return lowers(*names)


def on_complex(name: str, overload: str, lowering: Lowering) -> Lowering:
    """What stands for the ``lowering`` of an op, where an operand or the result is complex."""
    if name in _TAKE_COMPLEX:
        return lowering
    if (name, overload) == ("view", "dtype"):
        return _refuse
    if rule := RULES.get(name) or RULES.get(name.removesuffix("_copy")):
        return functools.partial(rule, lowering)
    base = name.removesuffix("_")
    if base in RULES and (pure := LOWERINGS.get(f"{base}.{overload}", LOWERINGS.get(base))):
        compute = functools.partial(RULES[base], pure)
        if base in RESHAPE_IN_PLACE:
            return compute
        return functools.partial(_in_place, name, compute, lowering)
    return _refuse


def _in_place(
    name: str, compute: Lowering, real: Lowering, x: Any, *rest: Any, **named: Any
) -> Any:
    if name == "copy_" and not is_complex(x):
        return real(x, rest[0].real)
    return written(x, compute(x, *rest, **named))


def _refuse(*_: Any, **__: Any) -> Any:
    raise UnsupportedError("graphwright has it only for real numbers")


for _name in fft.__all__:
    _lowers_complex(f"fft_{_name}")(getattr(fft, _name))
for _name in [
    "angle",
    "complex",
    "imag",
    "istft",
    "polar",
    "real",
    "view_as_complex",
    "view_as_real",
]:
    _lowers_complex(_name)(getattr(api, _name))
for _name in ("bartlett", "blackman", "hamming", "hann", "kaiser"):
    lowers(f"{_name}_window")(getattr(api, f"{_name}_window"))
_lowers_complex("conj", "_conj")(api.conj)
_lowers_complex("conj_physical", "_conj_physical")(api.conj_physical)
_lowers_complex("mH", "adjoint")(lambda x: x.transpose(-2, -1).conj() if x.ndim else x.conj())
_lowers_complex("stft.center")(api.stft)


@_lowers_complex("stft.default")
def _stft(
    x: Any, size: Any, hop: Any = None, length: Any = None, window: Any = None, *rest: Any
) -> Any:
    return api.stft(x, size, hop, length, window, False, "reflect", *rest)


_FORWARD_NORMS = ("backward", "ortho", "forward")
"""By ATen's code for a division by 1, by the root of the length, and by the length."""


@_lowers_complex("_fft_r2c")
def _from_real(x: Any, dim: Sequence[int], normalization: int, onesided: bool) -> Any:
    return (fft.rfftn if onesided else fft.fftn)(x, None, dim, _FORWARD_NORMS[normalization])


@_lowers_complex("_fft_c2c")
def _between_complex(x: Any, dim: Sequence[int], normalization: int, forward: bool) -> Any:
    if forward:
        return fft.fftn(x, None, dim, _FORWARD_NORMS[normalization])
    return fft.ifftn(x, None, dim, _FORWARD_NORMS[2 - normalization])


@_lowers_complex("_fft_c2r")
def _to_real(x: Any, dim: Sequence[int], normalization: int, length: Any) -> Any:
    sizes = [*[-1] * (len(dim) - 1), length]
    return fft.irfftn(x, sizes, dim, _FORWARD_NORMS[2 - normalization])
