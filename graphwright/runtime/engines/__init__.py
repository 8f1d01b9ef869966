"""The engines, which run a graph. Each module has ``start(graph, options)``, giving a ``Runner``.

They take validated inputs from any number of threads, and give arrays that the caller owns.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

ENGINES = ("native", "numpy", "torch")


def load_engine(name: str) -> Any:
    return import_module(f"{__name__}.{name}")
