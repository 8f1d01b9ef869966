"""Devices. Every tensor is on the CPU; "meta" only tells layers not to initialise their weights."""

from __future__ import annotations

from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, Self

from graphwright.runtime.tensors.core.errors import unsupported

__all__ = ["cuda", "device", "get_default_device"]

_entered: ContextVar[tuple[device, ...]] = ContextVar("devices", default=())


class device:
    """The name of a device. Inside ``with device(...)``, it is the default one."""

    def __init__(self, type: Any, index: int | None = None) -> None:
        name, _, number = str(type).partition(":")
        if name not in ("cpu", "meta"):
            raise unsupported(f"graphwright's runtime runs on the CPU, and has no device {type!r}")
        self.type, self.index = name, int(number) if number else index

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _entered.set(_entered.get()[:-1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r})"


CPU = device("cpu")
cuda = SimpleNamespace(is_available=lambda: False, device_count=lambda: 0)


def get_default_device() -> device:
    return (CPU, *_entered.get())[-1]
