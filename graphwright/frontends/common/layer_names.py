"""Names for weights in the form of a ``state_dict``'s keys, from TensorFlow's names for tensors."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from graphwright.emitters.names import Namespace
from graphwright.emitters.tensorflow_names import LONGEST_NAME, Path, layer_paths
from graphwright.ir import Graph, Node, Role, Value

_LARGEST_MODULE = 12
"""A module with more layers than this, and with most of them, is the model's backbone."""
_KEY = re.compile(r"\w+(\.\w+)*\.(weight|bias|running_mean|running_var)(_[a-z0-9_]+)?", re.ASCII)
_MODEL = re.compile(r"(model|sequential|functional)(_\d+)?")
_SLOTS: dict[str, tuple[str, ...]] = {
    "BatchNormalization": ("weight", "bias", "running_mean", "running_var"),
    **dict.fromkeys(["LSTM", "GRU", "RNN"], ("weight_ih", "weight_hh", "bias")),
}


class _Layer(NamedTuple):
    path: Path
    slots: dict[Value, str]
    is_module: bool
    """Whether PyTorch has a class for it. Other weights are members of the module around."""


def name_weights(graph: Graph) -> None:
    """Rename each layer's weights, as in ``conv2d_7.weight``. Those with such names keep them."""
    layers = list(_layers(graph))
    paths = _without_wrappers([layer.path for layer in layers])
    paths = _without_lone_layers(paths)
    modules = [path for path, layer in zip(paths, layers) if layer.is_module]
    holders = {path[:depth] for path in modules for depth in range(1, len(path))}
    kept = (value.name.rpartition(".")[0] for value in graph.constants if _is_key(value))
    names = Namespace(kept, expected=map(".".join, paths))
    for path, layer in zip(paths, layers):
        if path and layer.is_module:
            module = names.claim(".".join((*path, "layer") if path in holders else path))
        for value, slot in layer.slots.items():
            if not path:
                value.name = ""
            elif layer.is_module:
                value.name = f"{module}.{slot}"
            else:
                value.name = names.claim("_".join((*path, slot)))


def _is_key(value: Value) -> bool:
    return len(value.name) < LONGEST_NAME and bool(_KEY.fullmatch(value.name))


def _layers(graph: Graph) -> Iterator[_Layer]:
    seen: set[Value] = set()
    taken: set[Path] = set()
    for node in graph.walk():
        slots = {v: slot for v, slot in _slots(node) if v not in seen and not _is_key(v)}
        if slots:
            seen.update(slots)
            paths = layer_paths(node, [next(iter(slots)).name, node.origin.name])
            path = next((path for path in paths if path not in taken), paths[0] if paths else ())
            taken.add(path)
            yield _Layer(path, slots, _is_module(node))


def _is_module(node: Node) -> bool:
    return node.kind == "Gather" or (bool(node.op.weights) and node.kind != "Einsum")


def _slots(node: Node) -> Iterator[tuple[Value, str]]:
    """The weights that ``node`` computes with, and what PyTorch would call each."""
    if node.kind == "DequantizeLinear" or node.op.rearranges or node.kind == "Cast":
        return
    usual = ("bias",) if node.kind in ("Add", "Sub") else ("weight", "bias")
    weights = []
    for index, operand in enumerate(node.inputs):
        stored = operand and _stored(operand)
        is_layers = index in node.op.weights or node.kind == "BatchNormalization"
        if stored and (is_layers or stored.role is Role.PARAMETER):
            weights.append(stored)
    for index, stored in enumerate(weights):
        slots = _SLOTS.get(node.kind, usual)
        yield stored, slots[index] if index < len(slots) else f"weight_{index}"


def _stored(value: Value) -> Value | None:
    """The constant that ``value`` is, once it has been dequantised and rearranged."""
    while (node := value.producer) is not None:
        if not (node.op.rearranges or node.kind in ("DequantizeLinear", "Cast")):
            return None
        value = node.inputs[0]
    return value if value.role in (Role.PARAMETER, Role.BUFFER) else None


def _without_lone_layers(paths: list[Path]) -> list[Path]:
    """A module that holds just one layer is that layer."""
    sizes = Counter(path[:depth] for path in paths for depth in range(1, len(path) + 1))
    return [path[:-1] if sizes[path[:-1]] == 1 else path for path in paths]


def _without_wrappers(paths: list[Path]) -> list[Path]:
    """Drop the outer levels that hold most of the layers, such as the model's own name."""
    while firsts := Counter(path[0] for path in paths if len(path) > 1):
        first = next(filter(_MODEL.fullmatch, firsts), "") or firsts.most_common(1)[0][0]
        count = firsts[first]
        total = sum(map(bool, paths))
        is_backbone = 2 * count > total and count > _LARGEST_MODULE
        if not (count == total or is_backbone or _MODEL.fullmatch(first)):
            break
        paths = [path[1:] if len(path) > 1 and path[0] == first else path for path in paths]
    return paths
