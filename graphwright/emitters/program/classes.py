"""From a graph to classes that call each other."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from graphwright.emitters.half import stored
from graphwright.emitters.names import Namespace
from graphwright.emitters.program import naming, unify
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.activations import share_activations
from graphwright.emitters.program.class_names import class_names, tell_apart
from graphwright.emitters.program.context import Context
from graphwright.emitters.program.forward import BlockLowering, Instance
from graphwright.emitters.program.options import derive_residual, share_options
from graphwright.emitters.program.quantizers import store_scales
from graphwright.emitters.program.tidy import tidy
from graphwright.emitters.program.widths import name_widths
from graphwright.emitters.structure import Block, recover
from graphwright.emitters.structure.caches import Cache, find_caches
from graphwright.emitters.structure.weights import weight_path
from graphwright.ir import Graph, Value
from graphwright.ir.types import Array

_FILE_LEVEL_NAMES = ("Model", "Path", "Tensor", "F", "INPUTS", "OUTPUTS", "LISTS")


class Program(NamedTuple):
    """A graph's classes, each after those that it uses, and its weights by key."""

    graph: Graph
    classes: list[t.Class]
    weights: dict[str, Value]
    ties: dict[str, str]
    """For each weight that is tied to a table, its key and that of the table."""
    caches: Sequence[Cache]
    instances: dict[Block, Instance]
    """How each block is constructed. The last is the whole model."""

    def state(self, half: bool) -> dict[str, Array]:
        """The arrays to store, in which a tied table stands once."""
        return {key: stored(x, half) for key, x in self.weights.items() if key not in self.ties}


def build_program(
    graph: Graph,
    spellings: type[Context],
    *,
    flat: bool = False,
    lists: bool = True,
    numbered: bool = False,
) -> Program:
    """``spellings`` must take every node of ``graph``. The last class is the model itself.

    Without ``lists``, each tensor of a cache and each number of a list is an argument of its own.
    With ``numbered``, a model that was a Sequential keeps keys such as ``0.weight``.
    """
    caches = find_caches(graph) if lists else []
    root = recover(graph, caches, flat=flat)
    if numbered and not (flat or root.ties):
        root.is_numbered = any(x[0].isdecimal() for x in map(weight_path, graph.constants) if x)

    def in_dialect(expr: t.Expr) -> t.Expr:
        return (
            t.Literal(expr.value, spellings.dialect.arrays) if isinstance(expr, t.Literal) else expr
        )

    by_height: dict[int, list[Block]] = defaultdict(list)
    for block in root.walk():
        by_height[block.height].append(block)
    instances: dict[Block, Instance] = {}
    names = Namespace([*_FILE_LEVEL_NAMES, *naming.reserved_locals()])
    for height in sorted(by_height):
        groups: dict[Hashable, list[tuple[Block, t.Class, list[t.Expr]]]] = defaultdict(list)
        blocks = by_height[height]
        _align_inputs(blocks)
        modules = [BlockLowering(graph, caches, x, instances, spellings).lower() for x in blocks]
        for module in modules if lists else ():
            unify.join_lists(module)
        if len(modules) > 1:
            share_activations(
                modules, spellings.activation_layer, spellings.dialect.layers.Identity()
            )
            mined = [module for block, module in zip(blocks, modules) if lists and block.is_mined]
            share_options(mined, spellings.dialect.layers.Identity())
        for block, module in zip(blocks, modules):
            key, numbers = unify.outline(module)
            groups[key].append((block, module, numbers))
        for group in groups.values():
            if len(group) > 1 and store_scales([module for _, module, _ in group]):
                group[:] = [(x, module, unify.outline(module)[1]) for x, module, _ in group]
            first, shared, _ = group[0]
            if first is root:
                shared.name = "Model"
            else:
                options = class_names([block for block, _, _ in group])
                shared.name = names.claim(next(name for name in options if name not in names))
            for _, module, _ in group[1:]:
                for statement, twin in zip(t.walk(shared.body), t.walk(module.body)):
                    statement.covers += twin.nodes
            arguments = unify.generalize(shared, [numbers for _, _, numbers in group])
            if first.is_mined:
                inner = "squeeze_channels" if first.class_name == "SqueezeExcite" else "width"
                arguments = name_widths(shared, arguments, inner)
                arguments = derive_residual(shared, arguments)
            shared.substitute(in_dialect)
            tidy(shared)
            for (block, module, _), given in zip(group, arguments):
                instances[block] = Instance(shared, t.ClassName(shared)(*given), _state(module))
    classes: dict[t.Class, list[Block]] = defaultdict(list)
    for block in root.walk():
        classes[instances[block].module].append(block)
    tell_apart(classes, names)
    weights = instances[root].weights
    keys = {value: key for key, value in weights.items()}
    ties = {keys[twin]: keys[table] for twin, table in root.ties}
    return Program(graph, _used_first(classes), weights, ties, caches, instances)


def _used_first(classes: Iterable[t.Class]) -> list[t.Class]:
    """Each class after those that it constructs, which its first instance may have left out."""
    ordered: dict[t.Class, None] = {}

    def add(module: t.Class) -> None:
        for part in (x for statement in module.setup for x in statement.value.walk()):
            if isinstance(part, t.ClassName) and part.module not in ordered:
                add(part.module)
        ordered[module] = None

    for module in classes:
        add(module)
    return list(ordered)


def _align_inputs(blocks: Sequence[Block]) -> None:
    """Let blocks that take the same steps take their inputs in one order, the commonest."""
    groups: dict[Hashable, dict[Block, list[Value]]] = defaultdict(dict)
    for block in blocks:
        if block.path and not block.takes:
            steps = [node for node in block.nodes() if node.kind != "Dims"]
            read = dict.fromkeys([*(x for node in steps for x in node.reads), *block.inputs])
            key = tuple(node.kind for node in steps), len(block.inputs)
            groups[key][block] = list(filter(set(block.inputs).__contains__, read))
    for group in groups.values():
        orders = Counter(tuple(map(read.index, x.inputs)) for x, read in group.items())
        for block, inputs in group.items():
            block.inputs = [inputs[index] for index in orders.most_common(1)[0][0]]


def _state(module: t.Class) -> dict[str, Value]:
    return {
        f"{member.name}.{key}" if key else member.name: value
        for member in module.members
        for key, value in member.weights.items()
    }
