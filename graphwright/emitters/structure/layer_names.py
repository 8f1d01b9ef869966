"""What the layers of repeated blocks are called, where the model numbers its layers straight on."""

from __future__ import annotations

import re
from collections import defaultdict

from graphwright.emitters.names import Namespace
from graphwright.emitters.structure.weights import common, stored_by, weight_path
from graphwright.emitters.tensorflow_names import own_layer
from graphwright.ir import Node


def shared_layer_names(blocks: list[list[Node]]) -> dict[Node, str]:
    """Each layer's own name less what tells the blocks apart, if its twins are left with the same.

    So ``block_3_expand`` becomes ``expand``, and ``depthwise_conv2d_7`` ``depthwise_conv2d``.
    """
    twins: dict[tuple[str, ...], list[dict[Node, str]]] = defaultdict(list)
    for nodes in blocks:
        own = {node: name for node in nodes if (name := _own_name(node))}
        twins[tuple(node.kind for node in nodes if node.kind != "Pad")].append(own)
    found: dict[Node, str] = {}
    for group in twins.values():
        for shorten in (_without_block, _without_numbers):
            options = {shorten(list(own.values())) for own in group}
            if len(options) == 1 and all(map(str.isidentifier, names := options.pop())):
                for own in group:
                    namespace = Namespace()
                    found.update(zip(own, map(namespace.claim, names)))
                break
    return found


def _own_name(node: Node) -> str:
    path = next(filter(None, map(weight_path, stored_by(node))), ())
    if not path and node.op.weights and stored_by(node):
        return own_layer(node, stored_by(node))
    return path[0] if len(path) == 2 else ""


def _without_block(names: list[str]) -> tuple[str, ...]:
    """Without the words that they all start with, up to the last number among those."""
    words = [tuple(name.split("_")) for name in names]
    shared = common(own[:-1] for own in words)
    count = max((i for i, word in enumerate(shared, 1) if re.search(r"\d", word)), default=0)
    return tuple("_".join(own[count:]) for own in words)


def _without_numbers(names: list[str]) -> tuple[str, ...]:
    return tuple(re.sub(r"_?\d+(?=_|$)", "", name) for name in names)
