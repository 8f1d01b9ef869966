"""What each layer, its results and its weights are called, and the comment above its code."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from graphwright.emitters.c.fusion import Chain
from graphwright.emitters.c.modules import join_indices, module_of
from graphwright.emitters.c.scalars import comment, is_native
from graphwright.emitters.c.symbols import short_names, words
from graphwright.emitters.c.text import WIDTH
from graphwright.emitters.c.writer import Writer
from graphwright.emitters.names import Namespace
from graphwright.emitters.structure.weights import Path, stored_by, weight_path
from graphwright.ir.graph import Graph, Node, Role, Value

_EXPORTERS_NAME = re.compile(r"onnx::|.*/|_?(val|v|Constant)_\d|\d*$")
"""What exporters call a value that has no name in the model."""
_WEIGHT_SUFFIX = re.compile(r"_(weights?|kernel|bias|[wb]_\d+)$")
_COMMENT_WIDTH = WIDTH - len("    /*  */")


def name_layers(c: Writer, graph: Graph) -> None:
    """Name the modules, the nodes and the ports of ``graph``."""
    nodes = list(graph.walk())
    modules = c.unit.symbols.modules = short_names(map(module_of, nodes))
    weights = {node: found for node in nodes if (found := _weights(node))}
    owners = {node: _owner(found) for node, found in weights.items()}
    owner_names = short_names(owners.values())
    counts = Counter(map(module_of, weights))
    parents = {path[:-1] for path in modules}
    names = Namespace()
    for node in nodes:
        path, kind = module_of(node), words(_kind(node), "layer")
        if owners.get(node):
            name = owner_names[owners[node]]
        elif own := next(filter(None, map(_model_name, weights.get(node, ()))), ""):
            name = _WEIGHT_SUFFIX.sub("", words(own, kind))
        elif node in weights and path and path not in parents and counts[path] == 1:
            name = modules[path]
        elif path:
            name = f"{modules[path]}_{kind}"
        else:
            name = words(next(map(_model_name, node.outputs), ""), kind)
        c.layer_names[node] = names.claim(name)
    for value, name in zip(graph.outputs, graph.output_names):
        c.port_names[value] = words(name, "output")
    c.port_names.update((value, words(value.name, "input")) for value in graph.inputs)


def _weights(node: Node) -> list[Value]:
    """A layer's stored weights, compressed ones included."""
    if node.subgraphs or node.kind == "c.Decompress":
        return []
    compressed = [value for value in node.operands if value.made_by("c.Decompress")]
    return compressed + [value for value in stored_by(node) if value.scalar is None]


def _owner(weights: list[Value]) -> Path:
    """The module that the names of a layer's weights speak of, if they do."""
    return join_indices(next(filter(None, map(weight_path, weights)), ())[:-1])


def _model_name(value: Value) -> str:
    return "" if value.role is Role.LITERAL or _EXPORTERS_NAME.match(value.name) else value.name


def _kind(node: Node) -> str:
    return node.kind.rpartition(".")[2]


def name_weights(c: Writer, node: Node) -> None:
    """Say what the constants that ``node`` reads are called, should its code use them."""
    for slot, value in _slots(node):
        packed = value.made_by("c.Decompress")
        if (array := (packed.inputs[0] if packed else value).known) is not None:
            path = weight_path(value)
            role = path[-1] if path and slot != "bias" else slot
            c.weight_names.setdefault(id(array), (f"{c.layer}_{role}", _model_name(value)))


def _slots(node: Node) -> Iterator[tuple[str, Value]]:
    """The operands, each with the name that the op gives it if that is a word."""
    names = node.op.operands
    for index, value in enumerate(node.inputs):
        if value is not None:
            name = names[index] if index < len(names) else ""
            plain = "constant" if value.role is Role.LITERAL else "weight"
            yield name if len(name) > 1 and name not in ("data", "input") else plain, value


def describe(c: Writer, node: Node, chain: Chain | None) -> str:
    """The comment for a layer: its name in the source, its ops, and the type of its result."""
    kinds = [_kind(member) for member in (chain.nodes if chain else [node])]
    if any(slot == "residual" for slot, _ in _slots(node)):
        kinds.append("residual")
    if node.kind.startswith("c.") and (activation := node.attrs.get("activation")):
        kinds.append(activation.name.removeprefix("GW_").lower())
    text = ", ".join(kinds if len(kinds) <= 5 else [*kinds[:3], "...", kinds[-1]])
    if result := next(filter(is_native, node.outputs), None):
        text += f" -> {result.dtype}[{', '.join(map(c.size_text, result.shape))}]"
    # TFLite's converter joins the names of all that it has fused.
    source = "/".join(node.origin.name.partition(";")[0].strip("/").split("/")[-2:])
    if source and len(source) + len(": ") + len(text) <= _COMMENT_WIDTH:
        text = f"{source}: {text}"
    return comment(text if len(text) <= _COMMENT_WIDTH else f"{text[: _COMMENT_WIDTH - 3]}...")
