"""Real torch's dtypes and tensors as NumPy's."""

from __future__ import annotations

from typing import Any

import torch

from graphwright.errors import UnsupportedError
from graphwright.ir.types import BFLOAT16, Array, DType
from graphwright.runtime.tensors.complex_numbers.tensor import cdouble, cfloat
from graphwright.runtime.tensors.core.dtypes import DTYPES

_DTYPES = {getattr(torch, dtype.name): dtype for dtype in DTYPES}

_COMPLEX = {torch.complex64: cfloat, torch.complex128: cdouble}


def our_dtype(dtype: Any) -> Any:
    return _COMPLEX.get(dtype) or DTYPES[numpy_dtype(dtype)]


def numpy_dtype(dtype: Any) -> DType:
    if dtype in _COMPLEX:
        return _COMPLEX[dtype].numpy
    if dtype not in _DTYPES:
        raise UnsupportedError(f"graphwright has no tensors of {dtype}")
    return _DTYPES[dtype]


def shared_array(tensor: Any, name: str) -> Array:
    """The items of a tensor, on its own memory if that is the CPU's."""
    if tensor.is_meta or tensor.layout != torch.strided:
        what = "has no data: it is on the meta device" if tensor.is_meta else "is sparse"
        raise UnsupportedError(f"the weight {name} {what}")
    tensor = tensor.detach().cpu().resolve_conj()
    if numpy_dtype(tensor.dtype) == BFLOAT16:
        return tensor.view(torch.int16).numpy().view(BFLOAT16)
    return tensor.numpy()
