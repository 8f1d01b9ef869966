"""The switches for autograd. There is none here, so they leave every result as it is."""

from __future__ import annotations

from contextlib import ContextDecorator
from typing import Any

__all__ = ["inference_mode", "is_grad_enabled", "no_grad", "set_grad_enabled"]


class _WithoutAutograd(ContextDecorator):
    def __enter__(self) -> None:
        return None

    def __exit__(self, *_: object) -> None:
        return None


def no_grad(mode: Any = True) -> Any:
    """A context manager, or a decorator with or without brackets."""
    return mode if callable(mode) else _WithoutAutograd()


inference_mode = set_grad_enabled = no_grad


def is_grad_enabled() -> bool:
    return False
