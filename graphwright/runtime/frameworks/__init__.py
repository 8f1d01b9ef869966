"""Other projects' runtimes, each behind a ``Runner``. They are oracles, and peers in benchmarks.

A peer's module has a ``NAME``, ``library()``, which imports it or says how to install it, and
``start(path, input_names, options)``. Those for ONNX import little, so that a process which
measures a peer's memory can use them.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

PEERS = {"onnxruntime": "onnx", "openvino": "onnx", "torch": "pytorch", "litert": "tflite"}
"""The frameworks that ``bench`` can time, each with the target whose output it runs."""
STARTED_BY_FORMAT = ("litert",)
"""Only the format's reader can tell these the order of a file's ports, and where its state is."""


def load_peer(name: str) -> Any:
    return import_module(f"{__name__}.{name}")
