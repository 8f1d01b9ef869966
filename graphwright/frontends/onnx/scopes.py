"""Recovering the module that each node came from, out of what PyTorch's exporters record.

A scope has one level for each part of the module's dotted path, so ``layer.0`` is two.
"""

from __future__ import annotations

import re
from collections import defaultdict

from graphwright.frontends.onnx.blocks import Block, Step
from graphwright.ir.graph import Scope
from graphwright.ir.names import scope_along

_PATHS_KEY = "pkg.torch.onnx.name_scopes"
_CLASSES_KEY = "pkg.torch.onnx.class_hierarchy"
_CALLS_KEY = "pkg.graphwright.calls"
_QUOTED = re.compile(r"'([^']*)'")
_REPEAT = re.compile(r"(.+)_([1-9][0-9]{0,5})")
_MAX_LEVELS = 64


class Scopes:
    """The scopes of one model's nodes."""

    def __init__(self, block: Block) -> None:
        weights = set(block.initializers)
        self._weights: dict[str, set[str]] = defaultdict(set)
        for step in block.walk():
            if step.op_type == "Identity" and weights.intersection(step.inputs):
                weights.update(step.outputs)
            read, folder = weights.intersection(step.inputs), _folder(step)
            while folder and (read or folder not in self._weights):
                self._weights[folder] |= read
                folder = folder.rpartition("/")[0]
        self._parsed: dict[str, tuple[Scope, ...]] = {"": ()}

    def of(self, step: Step) -> tuple[Scope, ...]:
        """The modules around a node, from the outermost in; none if it does not say."""
        metadata = {entry.key: str(entry.value) for entry in step.proto.metadata_props}
        if _PATHS_KEY in metadata:
            return _from_metadata(step, metadata)
        return self._from_folder(_folder(step))

    def _from_folder(self, folder: str) -> tuple[Scope, ...]:
        """TorchScript names a child of a Sequential after it: ``/stage/stage.0/stage.0.0``."""
        if folder not in self._parsed:
            parent, _, segment = folder.rpartition("/")
            outer = self._from_folder(parent)
            segment, call = self._split_call(parent, segment)
            container = parent.rpartition("/")[2]
            parts = [part for part in segment.removeprefix(f"{container}.").split(".") if part]
            levels = [Scope(part) for part in parts[:-1]] + [
                Scope(p, call=call) for p in parts[-1:]
            ]
            self._parsed[folder] = (*outer, *levels)
        return self._parsed[folder]

    def _split_call(self, parent: str, segment: str) -> tuple[str, int]:
        """``act_1`` is a second call of its sibling ``act``, unless it has weights of its own."""
        if match := _REPEAT.fullmatch(segment):
            first = self._weights.get(f"{parent}/{match[1]}")
            if first is not None and self._weights[f"{parent}/{segment}"] <= first:
                return match[1], int(match[2])
        return segment, 0


def _folder(step: Step) -> str:
    """The part of a TorchScript name, ``/encoder/layer.0/Add``, that names modules.

    A node that ONNX Runtime fused loses that name, but its result keeps the one that it had.
    """
    name = step.name if step.condition is None else ""
    if step.domain == "com.microsoft" and not name.startswith("/"):
        name = "".join(step.outputs[:1])
    scoped = name.startswith("/") and name.count("/") <= _MAX_LEVELS
    return name.rpartition("/")[0] if scoped else ""


def _from_metadata(step: Step, metadata: dict[str, str]) -> tuple[Scope, ...]:
    """The dynamo exporter lists whole paths and classes, and last the traced call itself."""
    paths = _QUOTED.findall(metadata[_PATHS_KEY])[:-1]
    names = _QUOTED.findall(metadata.get(_CLASSES_KEY, ""))
    classes = {path: name.rpartition(".")[2] for path, name in zip(paths, names)}
    path = paths[-1] if paths else ""
    if "Conv" in step.op_type and classes.get(path, "").startswith("BatchNorm"):
        # A convolution that absorbed a BatchNorm is credited to it, but keeps its weight's name.
        weight = "".join(step.inputs[1:2])
        path = weight.removesuffix(".weight") if weight.endswith(".weight") else path
    parts = path.split(".")[:_MAX_LEVELS] if path else []
    calls = dict(zip(paths[1:], map(int, re.findall("[0-9]{1,9}", metadata.get(_CALLS_KEY, "")))))
    return scope_along(parts, classes, calls)
