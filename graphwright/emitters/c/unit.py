"""The parts of a translation unit that nodes share: library files, functions, weights and state."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from importlib import resources
from string import Template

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


@dataclass(frozen=True)
class State:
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
        self.size_count = 0
        self.slot_count = 0
        self._weight_indices: dict[int, int] = {}
        self._stems: Counter[str] = Counter()

    def include(self, name: str) -> None:
        if name not in self.files:
            text = _library_file(name)
            for needed in _LOCAL_INCLUDE.findall(text):
                self.include(needed)
            self.files[name] = _LOCAL_INCLUDE.sub("", text)

    def name(self, stem: str) -> str:
        """An identifier that nothing else has."""
        self._stems[stem] += 1
        return f"{stem}_{self._stems[stem]}"

    def function(self, stem: str, text: str) -> str:
        if text not in self.functions:
            self.functions[text] = self.name(stem)
        return self.functions[text]

    def weight(self, array: Array, *, bytewise: bool = False) -> int:
        """The number of a weight, which stays ``bytewise`` until some use of it is not."""
        if id(array) not in self._weight_indices:
            self._weight_indices[id(array)] = len(self.weights)
            self.bytewise.add(len(self.weights))
            self.weights.append(array)
        index = self._weight_indices[id(array)]
        if not bytewise:
            self.bytewise.discard(index)
        return index

    def function_texts(self) -> list[str]:
        return [Template(text).substitute(name=name) for text, name in self.functions.items()]
