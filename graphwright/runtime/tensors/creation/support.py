"""The arguments that all of torch's factories share."""

from __future__ import annotations

from typing import Any

from graphwright.ir.types import Array, DType
from graphwright.runtime.tensors.basics.devices import device, get_default_device
from graphwright.runtime.tensors.core.dtypes import numpy_dtype
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.layout import Layout
from graphwright.runtime.tensors.core.numbers import Symbolic, as_dim
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.pointwise.support import ordered_like

_HARMLESS = {"device", "requires_grad", "pin_memory", "layout"}


def chosen_dtype(options: dict[str, Any], default: DType) -> DType:
    """The dtype that a factory's keywords ask for. The others change no number."""
    device(options.get("device") or "cpu")
    for name in options.keys() - _HARMLESS - {"dtype"}:
        if options[name] is not None:
            raise unsupported(f"graphwright's runtime has no {name}= for new tensors")
    return numpy_dtype(options.get("dtype"), default)


def is_meta(options: dict[str, Any]) -> bool:
    """Whether a new tensor is only a placeholder, for which nothing need be drawn."""
    return device(options.get("device") or get_default_device()).type == "meta"


def sizes_of(size: Any, options: dict[str, Any]) -> list[Any]:
    """A shape that is given as several numbers, as one sequence, or by keyword."""
    size = options.pop("size", size)
    if len(size) == 1 and isinstance(size[0], list | tuple):
        size = size[0]
    sizes = [item.item() if isinstance(item, Tensor) else item for item in size]
    for item in sizes:
        known = as_dim(item)
        if (known is None and not isinstance(item, Symbolic)) or (
            isinstance(known, int) and known < 0
        ):
            raise TorchError(f"a size must be an integer of at least 0, not {item!r}")
    return sizes


def dense(array: Array) -> Tensor:
    """A tensor on a new array."""
    return Tensor.on(array.reshape(-1), Layout.dense(array.shape))


def like(factory: Any, input: Tensor, *arguments: Any, **options: Any) -> Tensor:
    """Call a factory for a tensor with the shape, dtype and stride order of ``input``."""
    memory_format = options.pop("memory_format", None)
    options["dtype"] = options.get("dtype") or input.dtype
    result = ordered_like(factory(input.shape, *arguments, **options), [input])
    return result if memory_format is None else result.clone(memory_format=memory_format)
