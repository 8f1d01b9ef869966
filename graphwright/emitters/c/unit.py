"""The parts of a translation unit that nodes share: library files, functions, weights and state."""

from __future__ import annotations

import re
from functools import cache
from importlib import resources
from typing import NamedTuple

from graphwright.emitters.c.symbols import Symbols
from graphwright.emitters.names import Namespace
from graphwright.ir.graph import Node
from graphwright.ir.types import Array

_LOCAL_INCLUDE = re.compile(r'^#include "([\w.]+)"\n', re.MULTILINE)


@cache
def read_template(*path: str) -> str:
    """The text of a file under ``templates/c``."""
    return resources.files("graphwright").joinpath("templates", "c", *path).read_text("utf-8")


@cache
def _library_file(name: str) -> str:
    try:
        return read_template("runtime", name)
    except FileNotFoundError:
        return read_template("kernels", name)


class State(NamedTuple):
    """A member of the model, and the code that fills and empties it. ``$`` is its address."""

    ctype: str
    create: str
    destroy: str


class Unit:
    """Collects each shared part once, in an order in which C accepts them."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        self.functions: dict[str, str] = {}
        self.steps: list[str] = []
        self.states: dict[State, str] = {}
        self.weights: list[Array] = []
        self.bytewise: set[int] = set()
        self.hosted: list[Node] = []
        self.timed: list[Node] | None = None
        """In a build for profiling, the nodes by the number of their timer."""
        self.weight_indices: dict[int, tuple[int, str]] = {}
        """The index and identifier of each weight, by the identity of its array."""
        self.symbols = Symbols()
        self.names = Namespace()

    def include(self, name: str) -> None:
        if name not in self.files:
            text = _library_file(name)
            for needed in _LOCAL_INCLUDE.findall(text):
                self.include(needed)
            self.files[name] = _LOCAL_INCLUDE.sub("", text)
