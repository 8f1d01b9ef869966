"""A compiler for trained neural networks.

The functions are imported on first use, so that ``import graphwright`` costs nothing.
"""

import time
from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphwright.errors import GraphwrightError, MismatchError

if TYPE_CHECKING:
    from graphwright.api.compilation import compile as compile
    from graphwright.api.conversion import convert as convert
    from graphwright.api.conversion import emit as emit
    from graphwright.api.quantizing import quantize as quantize
    from graphwright.api.sources import load as load
    from graphwright.api.verifying import verify as verify
    from graphwright.frontends.common.plugins import custom_op as custom_op
    from graphwright.frontends.torch.live import trace as trace

_IMPORTED_NS = time.time_ns()
"""Source files that are newer than this may not be the code that runs."""

_HOMES = {
    "compile": "api.compilation",
    "convert": "api.conversion",
    "custom_op": "frontends.common.plugins",
    "emit": "api.conversion",
    "load": "api.sources",
    "quantize": "api.quantizing",
    "trace": "frontends.torch.live",
    "verify": "api.verifying",
}
__all__ = ["GraphwrightError", "MismatchError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"graphwright.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
