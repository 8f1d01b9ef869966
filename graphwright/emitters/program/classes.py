"""From a graph to classes that call each other."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from graphwright.emitters.half import stored
from graphwright.emitters.names import Namespace
from graphwright.emitters.program import hints, members, naming, unify
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.context import Context
from graphwright.emitters.program.input_checks import check_inputs
from graphwright.emitters.program.tidy import prune, tidy
from graphwright.emitters.structure import Block, recover
from graphwright.emitters.structure.blocks import reads
from graphwright.emitters.structure.weights import is_learned
from graphwright.ir import Graph, Node, Value
from graphwright.ir.types import Array, is_float

_FILE_LEVEL_NAMES = ("Model", "Path", "Tensor", "F", "INPUTS", "OUTPUTS")


@dataclass
class Instance:
    """How a block is constructed, and its weights by their keys inside it."""

    module: t.Class
    constructor: t.Expr
    weights: dict[str, Value]


class Program(NamedTuple):
    """A graph's classes, each after those that it uses, and its weights by key."""

    graph: Graph
    classes: list[t.Class]
    weights: dict[str, Value]
    ties: dict[str, str]
    """For each weight that is tied to a table, its key and that of the table."""

    def state(self, half: bool) -> dict[str, Array]:
        """The arrays to store, in which a tied table stands once."""
        return {key: stored(x, half) for key, x in self.weights.items() if key not in self.ties}


def build_program(graph: Graph, spellings: type[Context], *, flat: bool = False) -> Program:
    """``spellings`` must take every node of ``graph``. The last class is the model itself."""
    root = recover(graph, flat=flat)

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
        for block in by_height[height]:
            module = _BlockLowering(graph, block, instances, spellings).lower()
            key, numbers = unify.outline(module)
            groups[key].append((block, module, numbers))
        for group in groups.values():
            first, shared, _ = group[0]
            if first is root:
                shared.name = "Model"
            else:
                options = hints.class_names([block for block, _, _ in group])
                shared.name = names.claim(next(name for name in options if name not in names))
            for _, module, _ in group[1:]:
                for statement, twin in zip(t.walk(shared.body), t.walk(module.body)):
                    statement.covers += twin.nodes
            arguments = unify.generalize(shared, [numbers for _, _, numbers in group])
            shared.substitute(in_dialect)
            tidy(shared)
            for (block, module, _), given in zip(group, arguments):
                instances[block] = Instance(shared, t.ClassName(shared)(*given), _state(module))
    classes = {id(instances[block].module): instances[block].module for block in root.walk()}
    weights = instances[root].weights
    keys = {value: key for key, value in weights.items()}
    ties = {keys[twin]: keys[table] for twin, table in root.ties}
    return Program(graph, list(classes.values()), weights, ties)


def _state(module: t.Class) -> dict[str, Value]:
    return {
        f"{member.name}.{key}" if key else member.name: value
        for member in module.members
        for key, value in member.weights.items()
    }


class _BlockLowering:
    def __init__(
        self, graph: Graph, block: Block, instances: dict[Block, Instance], spellings: type[Context]
    ) -> None:
        self.graph = graph
        self.block = block
        self.instances = instances
        self.keys = members.Keys(block)
        self.lowering = spellings(self.keys.of_member)

    def lower(self) -> t.Class:
        block, lowering = self.block, self.lowering
        for value in block.inputs:
            if block.path:
                parameter = lowering.variable(value)
                if value is not block.inputs[0] or not is_float(value.dtype):
                    lowering.suggest(value, hints.parameter_name(value, block))
            else:
                wanted = naming.variable_name(value.name, "x")
                parameter = t.Variable("x" if wanted == "input" else wanted, value.type)
                lowering.alias(value, parameter)
            lowering.module.parameters.append(parameter)
        if not block.path:
            check_inputs(self.graph, lowering)
        checks = lowering.module.body[:]
        del lowering.module.body[:]
        for step in self._steps():
            if isinstance(step, Node):
                lowering.lower_nodes([step])
            elif len(step) == 1:
                self._call(step[0])
            else:
                self._repeat(step)
        results = tuple(lowering.result(value) for value in block.outputs)
        lowering.add(t.Return, results[0] if len(results) == 1 else results)
        lowering.define_placement(block.inputs)
        module = lowering.module
        module.body[:0] = checks
        module.results = [value.type for value in block.outputs]
        module.setup = members.construction(module, lowering.dialect)
        prune(module)
        return module

    def _steps(self) -> Iterator[Node | list[Block]]:
        """The items, with the blocks of a whole list together where each feeds the next."""

        def list_of(item: Node | Block) -> Hashable:
            if isinstance(item, Node):
                return item
            return self.keys.of_children[item].rpartition(".")[0] or item

        for name, group in itertools.groupby(self.block.items, list_of):
            items = list(group)
            blocks = [item for item in items if isinstance(item, Block)]
            if isinstance(name, str) and self._is_chain(name, blocks):
                yield blocks
            else:
                yield from (item if isinstance(item, Node) else [item] for item in items)

    def _is_chain(self, name: str, blocks: list[Block]) -> bool:
        keys = [self.keys.of_children[block] for block in blocks]
        if keys != [f"{name}.{index}" for index in range(len(blocks))]:
            return False
        prefix = blocks[0].path[:-1]
        needed = set(self.block.outputs)
        for item in set(self.block.items).difference(blocks):
            path = item.path if isinstance(item, Block) else self.block.paths.get(item, ())
            if path[: len(prefix)] == prefix and (isinstance(item, Block) or is_learned(item)):
                return False
            needed.update(reads(item))
        count = len(blocks[0].outputs)
        return all(
            block.inputs == before.outputs + blocks[0].inputs[count:]
            and len(block.outputs) == count
            and needed.isdisjoint(before.outputs)
            for before, block in itertools.pairwise(blocks)
        )

    def _arguments(self, child: Block) -> list[t.Expr]:
        for value, parameter in zip(child.inputs, self.instances[child].module.parameters):
            if parameter.name == "mask":
                self.lowering.suggest(value, parameter.name)
        return [self.lowering.tensor(value) for value in child.inputs]

    def _bind(self, call: t.Expr, targets: list[t.Variable]) -> None:
        self.lowering.add(t.Assign if len(targets) == 1 else t.Unpack, call, *targets)

    def _call(self, child: Block) -> None:
        instance = self.instances[child]
        member = self.lowering.add_member(
            self.keys.of_children[child], "layer", instance.constructor, instance.weights
        )
        call = member(*self._arguments(child))
        self._bind(call, [self.lowering.variable(value) for value in child.outputs])

    def _repeat(self, blocks: list[Block]) -> None:
        name = self.keys.merge(blocks)
        instances = [self.instances[block] for block in blocks]
        weights = {
            f"{index}.{key}": value
            for index, instance in enumerate(instances)
            for key, value in instance.weights.items()
        }
        arguments = self._arguments(blocks[0])
        carried = [self.lowering.variable(value) for value in blocks[-1].outputs]
        sequential = len(arguments) == 1 == len(carried)
        constructors = [instance.constructor for instance in instances]
        initial = members.listed(constructors, self.lowering.dialect, sequential=sequential)
        member = self.lowering.add_member(name, "layer", initial, weights)
        if sequential:
            return self._bind(member(*arguments), carried)
        for variable, first in zip(carried, arguments):
            self._bind(first, [variable])
        layer = t.Variable("layer")
        with self.lowering.nested() as body:
            self._bind(layer(*carried, *arguments[len(carried) :]), carried)
        self.lowering.add(t.For, member, layer, blocks=(body,))
