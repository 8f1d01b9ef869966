"""Turning what a user gives for a tensor into a dense array of the right dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir.types import STRING, Array, DType, iinfo, is_float, is_integer


def as_array(given: Any, dtype: DType, label: str) -> Array:
    """``given`` as an aligned, C-contiguous array of ``dtype``, copied only if it is not one."""
    if type(given) is np.ndarray and given.dtype == dtype and dtype != STRING:
        flags = given.flags
        return given if flags.c_contiguous and flags.aligned else given.copy()
    if given is None:
        raise InputError(f"{label} must be an array, not None")
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{label} is not an array: {error}") from None
    have, want = _kind(array.dtype), _kind(dtype)
    # Python's own numbers have no dtype: [1, 2] suits a float input, and [] suits any.
    is_literal = isinstance(given, list | tuple | range | int)
    suits = is_literal and (array.size == 0 or (have, want) == ("integer", "float"))
    if have != want and not suits:
        name = "strings" if dtype == STRING else dtype.name
        raise InputError(f"{label} must be {name}, not {array.dtype.name}")
    if dtype == STRING:
        return _strings(array, label)
    if want == "integer" and array.size:
        _check_range(array, dtype, label)
    with np.errstate(over="ignore"):
        cast = np.require(array, dtype, ["C", "A"])
    if want == "float" and dtype != array.dtype and not np.isfinite(cast).all():
        lost = array[np.isfinite(array) & ~np.isfinite(cast)]
        if lost.size:
            raise InputError(f"{label} holds {lost[0]}, which does not fit in {dtype.name}")
    return cast


def _kind(dtype: DType) -> str:
    if dtype.kind in "OSUT":
        return "string"
    if is_float(dtype):
        return "float"
    return "integer" if is_integer(dtype) else dtype.kind


def _check_range(array: Array, dtype: DType, label: str) -> None:
    limits = iinfo(dtype)
    for extreme in (int(array.min()), int(array.max())):
        if not limits.min <= extreme <= limits.max:
            raise InputError(f"{label} holds {extreme}, which does not fit in {dtype.name}")


def _strings(array: Array, label: str) -> Array:
    try:
        items = [x.decode() if isinstance(x, bytes) else x for x in array.ravel().tolist()]
    except UnicodeDecodeError:
        raise InputError(f"{label} holds bytes that are not UTF-8") from None
    for item in items:
        if not isinstance(item, str):
            raise InputError(f"{label} must hold strings, not {type(item).__name__}")
    return np.array(items, STRING).reshape(array.shape)
