"""The values that a SavedModel's variables have once it is loaded.

A checkpoint's keys need not be the names of nodes. The graph's restore op pairs them, so it is
followed, but never run.
"""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.tensorflow.bundle import Bundle
from graphwright.frontends.tensorflow.files import Model
from graphwright.frontends.tensorflow.inlining import inline
from graphwright.frontends.tensorflow.nodes import WRITES, Node, Nodes, reach, source_of
from graphwright.frontends.tensorflow.survey import survey
from graphwright.ir.types import Array


def identity_of(variable: Node) -> str:
    """Two nodes with the same shared name are one variable."""
    return variable.attr("shared_name") or variable.name


class Variables:
    """Each is read from the checkpoint when it is first asked for."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._bundle: Bundle | None = None
        self._read: dict[str, Array] = {}

    @property
    def files(self) -> list[Path]:
        return self._bundle.files if self._bundle else []

    def value(self, variable: Node) -> Array:
        name = identity_of(variable)
        if name not in self._read:
            key = self.key(variable)
            self._bundle = self._bundle or Bundle(self._model.checkpoint)
            self._read[name] = self._bundle.read(*key)
        return self._read[name]

    def key(self, variable: Node) -> tuple[str, str]:
        """Its key in the checkpoint, and the slice if it is a piece of a partitioned variable."""
        name, title = identity_of(variable), self._model.title
        if not self._model.restore:
            raise ModelError(
                f"{title} is not frozen: it holds no value for the variable {variable.name!r}. "
                "Give the SavedModel's folder, or freeze the graph with its checkpoint"
            )
        if name not in self._keys or name in self._initialised:
            raise UnsupportedError(
                f"the variable {variable.name!r} does not get its value from the checkpoint"
            )
        return self._keys[name]

    @cached_property
    def _keys(self) -> dict[str, tuple[str, str]]:
        nodes, keys = self._run_by([self._model.restore]), {}
        lists: dict[str, list[Array]] = {}
        for node in nodes.values():
            if node.op in ("Assign", "AssignVariableOp"):
                variable, value = (source_of(nodes, ref) for ref in node.inputs)
                if (restore := nodes[value.node]).op == "RestoreV2":
                    if restore.name not in lists:
                        texts = (nodes[source_of(nodes, x).node] for x in restore.inputs[1:])
                        lists[restore.name] = [x.attr("value").ravel() for x in texts]
                    key, part = (x[value.port] for x in lists[restore.name])
                    keys[identity_of(nodes[variable.node])] = key, part
        return keys

    @cached_property
    def _initialised(self) -> set[str]:
        nodes = self._run_by(list(self._model.initialisers))
        written = (source_of(nodes, x.inputs[0]) for x in nodes.values() if x.op in WRITES)
        return {identity_of(nodes[ref.node]) for ref in written}

    def _run_by(self, roots: list[str]) -> Nodes:
        nodes = reach(self._model.nodes, roots)
        survey(nodes, self._model.library)
        return inline(nodes, self._model.library, nodes)
