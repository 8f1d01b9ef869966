"""The tree of modules that a report shows, with the graph's nodes as its leaves."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import networkx as nx

from graphwright.emitters.structure.paths import Paths, common, find_modules
from graphwright.emitters.structure.weights import Path, stored_by
from graphwright.ir import Graph, Node, Value

T = TypeVar("T")


@dataclass(eq=False)
class Module:
    """A module of the model, an If or a Loop, or one of their subgraphs.

    ``path`` is its whole name, and ``label`` the part that its parent's lacks.
    """

    path: str
    label: str
    kind: str = ""
    items: list[Node | Module] = field(default_factory=list)
    inputs: list[Value] = field(default_factory=list)
    """Those of the graph, if it is one."""

    @cached_property
    def nodes(self) -> list[Node]:
        """All the nodes inside it."""
        return [n for x in self.items for n in (x.nodes if isinstance(x, Module) else [x])]


def taken_by(node: Node) -> list[Value]:
    """The operands of ``node``, and what its subgraphs return to it."""
    return node.operands + [value for graph in node.subgraphs for value in graph.outputs]


def is_shown(node: Node) -> bool:
    """A list of known sizes is shown in place, as an operand of its users, and not as a node."""
    is_sizes = node.kind == "Dims" and node.output.dims is not None
    return not is_sizes or any(isinstance(user, Graph) for user in node.output.uses)


def module_tree(graph: Graph, names: Mapping[Value, str]) -> Module:
    """The modules as the model names them, else as its weights' names or its repeats suggest."""
    root = Module("", "")
    _fill(root, graph, names)
    return root


def _fill(root: Module, graph: Graph, names: Mapping[Value, str]) -> None:
    root.inputs = graph.inputs
    found = find_modules(graph)
    if found.mined and graph.owner is None:
        from graphwright.emitters.pytorch.origins import as_emitted  # It is slow to import.

        found = as_emitted(graph, found)
    paths, class_names = found.paths, found.class_names
    nodes = _in_order_of_use(list(filter(is_shown, graph.nodes)))
    _follow_weights(nodes, paths)
    _adopt_strays(nodes, paths)
    # What the modules of a subgraph have in common is where its owner stands.
    skipped = len(common(filter(None, paths.values()))) if graph.owner else 0
    modules: dict[Path, Module] = {}

    def module_at(path: Path) -> Module:
        if len(path) <= skipped:
            return root
        if path not in modules:
            modules[path] = Module(".".join(path), path[-1], class_names.get(path, ""))
            module_at(path[:-1]).items.append(modules[path])
        return modules[path]

    for node in nodes:
        if node.subgraphs:
            # Its path may be guessed from its first weight, which is just one of those inside.
            scope = tuple(level.name for level in node.origin.scope)
            module_at(common([paths[node], scope])).items.append(_control(node, names))
        else:
            module_at(paths[node]).items.append(node)
    for module in modules.values():
        _join_only_children(module)


def _in_order_of_use(nodes: list[Node]) -> list[Node]:
    """Quantising tools decode all weights first, in any order. Move each to its first reader."""
    places = {node: index for index, node in enumerate(nodes)}

    def place(node: Node) -> int:
        if node.kind != "DequantizeLinear" or node.inputs[0].data is None:
            return places[node]
        return min((places.get(user, places[node]) for user in node.output.consumers), default=0)

    return sorted(nodes, key=place)


def _follow_weights(nodes: list[Node], paths: Paths) -> None:
    """Put an unscoped layer whose weights are rearranged first in the module that owns those.

    Exporters slice and join an LSTM's weights, to reorder its gates.
    """
    owners: dict[Value, Path] = {}
    for node in nodes:
        found = [owners[value] for value in node.operands if value in owners]
        home = common([*found, paths[node]] if stored_by(node) else found)
        if len(home) > len(paths[node]) and not (node.origin.scope or node.subgraphs):
            paths[node] = home
        if home and all(value in owners or value.data is not None for value in node.operands):
            owners.update(dict.fromkeys(node.outputs, home))


def _adopt_strays(nodes: list[Node], paths: Paths) -> None:
    """Put unscoped nodes in the one call of a module that surrounds them, if there is one.

    A scripted function loses its scope on export. What stands between the items of a list is not
    the list's, though.
    """
    strays = nx.Graph()
    strays.add_nodes_from(node for node in nodes if not paths[node] and not node.origin.scope)
    strays.add_edges_from(
        [(node, v.producer) for node in strays for v in node.operands if v.producer in strays]
    )
    for group in nx.connected_components(strays):
        makers = {v.producer for node in group for v in node.operands if v.producer} - group
        users = {user for node in group for v in node.outputs for user in v.consumers} - group
        around = [node for node in makers | users if is_shown(node)]
        path = common(paths.get(node, ()) for node in around)
        scopes = [node.origin.scope for node in around]
        is_one_call = all(scopes) and len({scope[: len(path)] for scope in scopes}) == 1
        inner = [level.name for scope in scopes for level in scope[len(path) :][:1]]
        if makers and users and is_one_call and not any(map(str.isdecimal, inner)):
            paths.update(dict.fromkeys(group, path))


def _join_only_children(module: Module) -> None:
    """``encoder`` with nothing in it but ``layer`` is one level, ``encoder.layer``."""
    while len(module.items) == 1 and isinstance(only := module.items[0], Module):
        if only.path != f"{module.path}.{only.label}":
            return
        module.path, module.label = only.path, f"{module.label}.{only.label}"
        module.kind, module.items = only.kind or module.kind, only.items


def _control(node: Node, names: Mapping[Value, str]) -> Module:
    """An If or a Loop: its subgraphs, and then the node itself, which gives their results."""
    name = names[node.output] if node.outputs else node.kind
    control = Module(name, name, node.kind)
    for key, subgraph in node.attrs.items():
        if isinstance(subgraph, Graph) and any(map(is_shown, subgraph.nodes)):
            control.items.append(inner := Module(f"{name}/{key}", key))
            _fill(inner, subgraph, names)
    control.items.append(node)
    return control


def in_parts(items: list[T], most: int) -> list[list[T]]:
    """``items`` in at most ``most`` runs of about equal length."""
    step = math.ceil(len(items) / most) or 1
    return [items[start : start + step] for start in range(0, len(items), step)]
