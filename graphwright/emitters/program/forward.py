"""From one block to a class: its parameters, its calls of other classes, and its results."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from graphwright.emitters.program import hints, lists, members, naming
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.cache_inputs import CacheInputs, optional_lists
from graphwright.emitters.program.context import Context
from graphwright.emitters.program.input_checks import check_inputs
from graphwright.emitters.program.layer_loop import LayerLoop
from graphwright.emitters.program.sequential import fuse_chains
from graphwright.emitters.program.tidy import prune
from graphwright.emitters.structure import Block
from graphwright.emitters.structure.caches import Cache, PortList
from graphwright.emitters.structure.stacks import find_stack
from graphwright.emitters.structure.weights import is_learned
from graphwright.ir import Graph, Node, Value
from graphwright.ir.types import is_float

_PASSED_ON = ("mask", "attention_mask", "cos", "sin")
"""What a class calls an argument by one of these names, its caller calls so too."""


@dataclass
class Instance:
    """How a block is constructed, and its weights by their keys inside it."""

    module: t.Class
    constructor: t.Expr
    weights: dict[str, Value]


class BlockLowering:
    def __init__(
        self,
        graph: Graph,
        caches: Sequence[Cache],
        block: Block,
        instances: dict[Block, Instance],
        spellings: type[Context],
    ) -> None:
        self.graph = graph
        self.caches = caches
        self.block = block
        self.instances = instances
        self.keys = members.Keys(block)
        self.lowering = spellings(self.keys.of_member)
        self.lists: dict[PortList, t.Variable] = {}

    def lower(self) -> t.Class:
        block, lowering, module = self.block, self.lowering, self.lowering.module
        arguments = block.arguments
        module.parameters = [self._parameter(argument) for argument in arguments]
        tensors = [argument for argument in arguments if isinstance(argument, Value)]
        checks = []
        if not block.path:
            check_inputs(self.graph, lowering, set(tensors))
            checks = module.body[:]
            del module.body[:]
            self._open_caches()
        for name, group in itertools.groupby(block.items, self._list_of):
            items = list(group)
            blocks = [item for item in items if isinstance(item, Block)]
            if not (isinstance(name, str) and self._repeat(name, blocks)):
                for item in items:
                    self._step(item)
        results = tuple(map(self._result, block.results))
        lowering.add(t.Return, results[0] if len(results) == 1 else results)
        lowering.define_placement(tensors)
        module.body[:0] = checks
        module.results = [
            x.type if isinstance(x, Value) else lists.list_type(x) for x in block.results
        ]
        fuse_chains(module, lowering.dialect, shortest=1 if block.is_mined else 2)
        module.setup = members.construction(module, lowering.dialect)
        prune(module)
        return module

    def _parameter(self, argument: Value | PortList) -> t.Variable:
        block, lowering = self.block, self.lowering
        if isinstance(argument, PortList):
            parameter = self.lists[argument] = lists.list_variable(argument)
            lists.alias_items(lowering, argument, parameter, list(argument.places))
        elif block.path:
            parameter = lowering.variable(argument)
            if part := _part_of([cache.past for cache in self.caches], argument):
                lowering.suggest(argument, naming.variable_name(f"past_{part}", "past"))
            elif argument is not block.inputs[0] or not is_float(argument.dtype):
                lowering.suggest(argument, hints.parameter_name(argument, block))
        else:
            wanted = naming.variable_name(argument.name, "x")
            parameter = t.Variable("x" if wanted == "input" else wanted, argument.type)
            lowering.alias(argument, parameter)
        return parameter

    def _open_caches(self) -> None:
        inputs = CacheInputs(self.graph, self.lowering)
        for ports in optional_lists(self.graph, self.caches):
            self.lists[ports].type = replace(lists.list_type(ports), optional=True)
            inputs.start(ports, self.lists[ports])
        for ports in self.block.takes:
            if ports.columns:
                inputs.check(ports, self.lists[ports])
            elif all(len({x.shape for x in entry}) == 1 for entry in ports.entries):
                inputs.check_uneven(ports, self.lists[ports])
            else:
                check_inputs(self.graph, self.lowering, ports.places)

    def _result(self, result: Value | PortList) -> t.Expr:
        if isinstance(result, Value):
            return self.lowering.result(result)
        if result in self.lists:
            return self.lists[result]
        entries = lists.first_entries(self.lowering, result, len(result.entries))
        return self.lowering.let(entries, lists.list_variable(result).name)

    def _list_of(self, item: Node | Block) -> Hashable:
        if isinstance(item, Node):
            return item
        return self.keys.of_children[item].rpartition(".")[0] or item

    def _step(self, item: Node | Block) -> None:
        if isinstance(item, Node) and item.kind == "Identity":  # A weight that blocks are given.
            return self.lowering.alias(item.output, self.lowering.tensor(item.inputs[0]))
        if isinstance(item, Node):
            self.lowering.lower_nodes([item])
            return self._name_cached(item.outputs)
        instance = self.instances[item]
        key = self.keys.of_children[item]
        self._call(
            item, self.lowering.add_member(key, "layer", instance.constructor, instance.weights)
        )

    def _name_cached(self, values: Sequence[Value]) -> None:
        for value in values:
            if part := _part_of([cache.present for cache in self.caches], value):
                self.lowering.suggest(value, naming.variable_name(part, "state"))

    def _arguments(self, child: Block) -> list[t.Expr]:
        arguments = child.arguments
        for value, parameter in zip(arguments, self.instances[child].module.parameters):
            if isinstance(value, Value) and parameter.name in _PASSED_ON:
                self.lowering.suggest(value, parameter.name)
        tensor = self.lowering.tensor
        return [tensor(x) if isinstance(x, Value) else self.lists[x] for x in arguments]

    def _starred(self, child: Block, arguments: list[t.Expr]) -> list[t.Expr]:
        """``arguments``, with a whole entry of a cache at their end as one."""
        for ports in () if child.takes else self.block.takes:
            if place := ports.places.get(child.inputs[-1]):
                entry = ports.entries[place[0]]
                if len(entry) > 1 and tuple(child.inputs[-len(entry) :]) == entry:
                    return [*arguments[: -len(entry)], t.Starred(self.lists[ports][place[0]])]
        return arguments

    def _bind(self, call: t.Expr, targets: list[t.Variable]) -> None:
        self.lowering.add(t.Assign if len(targets) == 1 else t.Unpack, call, *targets)

    def _call(self, child: Block, callee: t.Expr) -> None:
        call = callee(*self._starred(child, self._arguments(child)))
        for ports in child.gives:
            self.lists[ports] = lists.list_variable(ports)
            lists.alias_items(self.lowering, ports, self.lists[ports], child.outputs)
        variable = self.lowering.variable
        targets = [variable(x) if isinstance(x, Value) else self.lists[x] for x in child.results]
        self._bind(call, targets)
        self._name_cached(child.outputs)

    def _is_whole_list(self, name: str, blocks: list[Block]) -> bool:
        keys = [self.keys.of_children[block] for block in blocks]
        if len(keys) < 2 or keys != [f"{name}.{index}" for index in range(len(blocks))]:
            return False
        prefix = blocks[0].path[:-1]
        for item in set(self.block.items).difference(blocks):
            path = item.path if isinstance(item, Block) else self.block.paths.get(item, ())
            if path[: len(prefix)] == prefix and (isinstance(item, Block) or is_learned(item)):
                return False
        return True

    def _repeat(self, name: str, blocks: list[Block]) -> bool:
        """Call a whole list of blocks in a loop, if one serves them, or all but the first."""
        if not self._is_whole_list(name, blocks):
            return False
        if (stack := find_stack(self.block, blocks)) is None:
            return False
        start = stack.start
        instances = [self.instances[block] for block in blocks]
        weights = {
            f"{index}.{key}": value
            for index, instance in enumerate(instances)
            for key, value in instance.weights.items()
        }
        sequential = stack.carried == 1 and not stack.arguments and not stack.results
        constructors = [instance.constructor for instance in instances]
        initial = members.listed(constructors, self.lowering.dialect, sequential=sequential)
        member = self.lowering.add_member(self.keys.merge(blocks), "layer", initial, weights)
        if start:
            self._call(blocks[0], member[0])
        firsts = self._arguments(blocks[start])[: stack.carried]
        carried = [self.lowering.variable(value) for value in blocks[-1].outputs[: stack.carried]]
        if sequential:
            self._bind(member(*firsts), carried)
        else:
            for variable, first in zip(carried, firsts):
                self._bind(first, [variable])
            for ports in stack.gives:
                self.lists[ports] = lists.list_variable(ports)
            parameters = self.instances[blocks[start]].module.parameters[stack.carried :]
            loop = LayerLoop(self.lowering, stack, self.lists)
            loop.write(member, carried, [parameter.name for parameter in parameters], self.caches)
        return True


def _part_of(candidates: Sequence[PortList], value: Value) -> str:
    """What ``value`` is in the entry that holds it, if any does."""
    for ports in candidates:
        if value in ports.places:
            entry, item = ports.places[value]
            return ports.parts[entry][item]
    return ""
