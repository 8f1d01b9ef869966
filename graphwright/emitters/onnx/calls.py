"""The ONNX spelling of one node, and how adapters that change it are registered."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.ir import Node


@dataclass
class Call:
    """An ONNX node without its names. An input is a ``Value``, None, or another call."""

    kind: str
    inputs: list[Any]
    attrs: dict[str, Any] = field(default_factory=dict)
    message: str = ""
    """What it means if the node fails. It becomes the node's name, which runtimes report."""
    domain: str = ""
    """That of an operator outside the standard. Its call has no schema, and is written as it is."""
    version: int = 1
    """The opset of that domain."""


Rebuild = Callable[[], Any]
"""Builds, with ``op``, the values that replace a node's outputs."""

Adapter = Callable[[Node, Call, int], Rebuild | None]

ADAPTERS: dict[str, Adapter] = {}

NO_KERNEL = "ONNX Runtime has no kernel"


def adapter(*kinds: str) -> Callable[[Adapter], Adapter]:
    """Register ``function(node, call, opset)`` for ops that ONNX says differently.

    ``call`` starts as a copy of the node. The function edits it, or returns a ``Rebuild`` whose
    nodes are then spelled in their turn, or uses ``require`` to fall back on the decomposition.
    """

    def register(function: Adapter) -> Adapter:
        ADAPTERS.update(dict.fromkeys(kinds, function))
        return function

    return register


def require(condition: bool, reason: str) -> None:
    """Give up on spelling the node as it is, unless ``condition`` holds."""
    if not condition:
        raise UnsupportedError(reason)
