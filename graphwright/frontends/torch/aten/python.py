"""Keeping what Python sees of a traced size or array the same as in a real call."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.registry import around_export
from graphwright.ir.types import Array

_AWARE = ("torch", "graphwright", "sympy", "numpy", *sys.stdlib_module_names)
"""The packages that are told what a symbolic number really is."""


def _passing_for(plain: type) -> Callable[[Any, str], Any]:
    """``isinstance`` asks for ``__class__`` where the type itself does not match."""

    def attribute(number: Any, name: str) -> Any:
        if name == "__class__":
            frame: Any = sys._getframe(1)
            while frame.f_globals.get("__name__") == "abc":
                frame = frame.f_back
            if str(frame.f_globals.get("__name__")).partition(".")[0] not in _AWARE:
                return plain
        return object.__getattribute__(number, name)

    return attribute


@around_export
@contextmanager
def _sizes_are_numbers(_: Any) -> Iterator[None]:
    with (
        mock.patch.object(torch.SymInt, "__getattribute__", _passing_for(int)),
        mock.patch.object(torch.SymFloat, "__getattribute__", _passing_for(float)),
    ):
        yield


@around_export
@contextmanager
def _arrays_stay(_: Any) -> Iterator[None]:
    """Refuse a write to an array that shares its memory with a tensor, which no tracer sees."""
    shared: list[tuple[Array, Array]] = []

    def watching(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            shared.extend((x, x.copy()) for x in args if isinstance(x, np.ndarray))
            return result

        return call

    with mock.patch.multiple(
        torch, from_numpy=watching(torch.from_numpy), as_tensor=watching(torch.as_tensor)
    ):
        yield
    if any(array.tobytes() != before.tobytes() for array, before in shared):
        raise UnsupportedError(
            "the model writes to a NumPy array after making a tensor of it. Use torch.tensor(array)"
        )
