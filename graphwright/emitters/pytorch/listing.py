"""The text of ``model.py``, with the nodes of a graph that each line and each name stands for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from graphwright.emitters.program import printer
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.classes import Program
from graphwright.emitters.program.members import Keys
from graphwright.emitters.pytorch.declarations import Declaration, PrintedStatement
from graphwright.emitters.pytorch.origins import Origins
from graphwright.emitters.pytorch.source import model_source, torch_program
from graphwright.emitters.structure import Block
from graphwright.ir import Graph, Node, Value

Role = Literal["computed", "called", "declared"]


class Link(NamedTuple):
    """In the module at ``instance``, these lines, counted from 0, stand for these nodes."""

    role: Role
    lines: list[int]
    instance: str
    nodes: list[Node]


@dataclass
class Listing:
    """The names are those that ``named_modules`` and ``state_dict`` would give."""

    lines: list[str] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    modules: dict[str, list[Node]] = field(default_factory=dict)
    layers: dict[Node, str] = field(default_factory=dict)
    weights: dict[Value, str] = field(default_factory=dict)


def listing(graph: Graph) -> Listing:
    """What ``emit`` would write for ``graph``. No weight is written."""
    origins = Origins(graph)
    program = torch_program(origins.copy)
    originals: dict[Node, list[Node]] = defaultdict(list)
    for node, heirs in origins.heirs(program.graph).items():
        for heir in heirs:
            originals[heir].append(node)
    return _Linker(program, originals).listing


class _Linker:
    """Goes through the instances of each class. Its nodes are those of the program's graph."""

    def __init__(self, program: Program, originals: dict[Node, list[Node]]) -> None:
        self._program, self._originals = program, originals
        self.listing = Listing(model_source(program, {}).split("\n"))
        self._headers: dict[t.Class, int] = {}
        self._spans: dict[t.Statement, range] = {}
        self._printed: dict[t.Statement, PrintedStatement] = {}
        for module in program.classes:
            self._locate(module)
        self._statements: dict[Node, list[t.Statement]] = defaultdict(list)
        for statement in self._spans:
            for node in dict.fromkeys(statement.nodes):
                self._statements[node].append(statement)
        for key, value in program.weights.items():
            self._name_weight(key, value)
        self._visit(list(program.instances)[-1], "")

    def _locate(self, module: t.Class) -> None:
        """Note where each statement of ``module`` was printed, without its blocks."""
        lines, header = self.listing.lines, f"class {module.name}("
        end = self._headers[module] = next(i for i, x in enumerate(lines) if x.startswith(header))
        for statement, depth in t.with_depths(module.setup + module.body, printer.BODY_DEPTH):
            head = printer.head(statement, depth)
            start = lines.index(head[0], end)
            end = start + len(head)
            self._spans[statement] = range(start, end)
            if statement in module.setup:
                self._printed[statement] = PrintedStatement(statement, head, start)

    def _source_nodes(self, nodes: Iterable[Node]) -> list[Node]:
        return list(dict.fromkeys(x for node in nodes for x in self._originals.get(node, ())))

    def _link(self, role: Role, lines: Iterable[int], instance: str, nodes: Iterable[Node]) -> None:
        link = Link(role, list(lines), instance, self._source_nodes(nodes))
        if link.lines and link.nodes:
            self.listing.links.append(link)

    def _name_weight(self, key: str, weight: Value) -> None:
        """Lowering may have transposed or reshaped it, and then its size tells which it was."""
        assert weight.data is not None
        operands = (x for node in self._source_nodes(weight.consumers) for x in node.operands)
        constants = {x: x.data for x in operands if x.data is not None}
        same = [x for x, data in constants.items() if data is weight.data]
        alike = same or [x for x, data in constants.items() if data.size == weight.data.size > 1]
        if len(alike) == 1:
            self.listing.weights.setdefault(alike[0], key)

    def _visit(self, block: Block, path: str) -> None:
        module = self._program.instances[block].module
        own = dict.fromkeys(_with_inner(x for x in block.items if isinstance(x, Node)))
        children = {key: child for child, key in Keys(block).of_children.items()}
        held = {key: list(_with_inner(child.nodes())) for key, child in children.items()}
        if path:
            self.listing.modules[path] = self._source_nodes(_with_inner(block.nodes()))
            self._link("called", [self._headers[module]], path, _with_inner(block.nodes()))
        self._link_calls(module, path, held)
        declarations = list(self._declarations(block))
        layers = self._layers(block, declarations, own, held)
        for key, nodes in layers.items():
            for node in self._source_nodes(nodes):
                self.listing.layers.setdefault(node, _joined(path, key))
        parts = held | layers
        for declaration in declarations:
            self._link_declaration(declaration, path, path, parts)
        # Of the nodes on one line, the layers come first, and of those the outermost.
        in_layers = {node for nodes in layers.values() for node in nodes}
        for node in sorted(own, key=in_layers.__contains__)[::-1]:
            lines = (
                line for statement in self._statements[node] for line in self._spans[statement]
            )
            self._link("computed", lines, path, [node])
        for key, child in children.items():
            self._visit(child, _joined(path, key))

    def _declarations(self, block: Block) -> Iterator[Declaration]:
        instance = self._program.instances[block]
        given = instance.constructor.children[1:]
        names = (argument.name for argument in instance.module.arguments)
        arguments = instance.module.defaults | dict(
            (x.name, x.value) if isinstance(x, t.Keyword) else (name, x)
            for name, x in zip(names, given)
        )
        for statement in instance.module.setup:
            if declaration := self._printed[statement].declaration(arguments):
                yield declaration

    def _layers(
        self,
        block: Block,
        declarations: list[Declaration],
        own: dict[Node, None],
        held: dict[str, list[Node]],
    ) -> dict[str, list[Node]]:
        """The nodes of each layer and bare weight that ``block`` declares, by its key."""
        instance = self._program.instances[block]
        leaves = {x.key: x for whole in declarations for x in whole.walk() if not x.items}
        layers: dict[str, list[Node]] = defaultdict(list)
        for key, weight in instance.weights.items():
            owner = next((x for x in _prefixes(key) if x in leaves), None)
            if owner is not None and owner not in held:
                layers[owner] += [node for node in weight.consumers if node in own]
        # A layer without weights gets a node of the line that calls it.
        taken = {node for nodes in layers.values() for node in nodes}
        callers: dict[str, list[Node]] = defaultdict(list)
        for node in own:
            for member in (x for each in self._statements[node] for x in _members(each)):
                callers[member.name].append(node)
        for key in [key for key in leaves if key not in layers and key not in held]:
            free = [node for name in _prefixes(key) for node in callers[name] if node not in taken]
            constructor = printer.text(leaves[key].value).lower()
            layers[key] = ([x for x in free if x.kind.lower() in constructor] or free)[:1]
            taken.update(layers[key])
        return layers

    def _link_declaration(
        self, declaration: Declaration, path: str, instance: str, parts: dict[str, list[Node]]
    ) -> None:
        nodes = (node for inner in declaration.walk() for node in parts.get(inner.key, ()))
        self._link("declared", declaration.own_lines, instance, nodes)
        uses = Counter(id(item.value) for item in declaration.items)
        for item in declaration.items:
            # The items of a repeat share their lines, as the instances of a class do.
            inner = _joined(path, item.key) if uses[id(item.value)] > 1 else instance
            self._link_declaration(item, path, inner, parts)

    def _link_calls(self, module: t.Class, path: str, held: dict[str, list[Node]]) -> None:
        for statement in t.walk(module.body):
            loop = statement.blocks[0] if isinstance(statement, t.For) else []
            lines = [line for each in [statement, *t.walk(loop)] for line in self._spans[each]]
            for member in _members(statement):
                keys = [key for key in held if f"{key}.".startswith(f"{member.name}.")]
                for key in _chosen(member, statement, keys):
                    instance = path if key == member.name else _joined(path, key)
                    self._link("called", lines, instance, held[key])


def _chosen(member: t.Member, statement: t.Statement, keys: list[str]) -> list[str]:
    """Those of a list's ``keys`` that ``statement`` calls: all, unless it takes a subscript."""
    for part in statement.value.walk():
        match part:
            case t.Index(owner, (t.Literal(int(index)),)) if owner is member and keys:
                return [keys[index]]
            case t.Index(owner, (t.Slice(t.Literal(int(start))),)) if owner is member:
                return keys[start:]
    return keys


def _members(statement: t.Statement) -> list[t.Member]:
    return [part for part in statement.value.walk() if isinstance(part, t.Member)]


def _with_inner(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for subgraph in node.subgraphs:
            yield from subgraph.walk()


def _prefixes(key: str) -> list[str]:
    """``a`` and ``a.b`` for ``a.b``."""
    parts = key.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]


def _joined(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key
