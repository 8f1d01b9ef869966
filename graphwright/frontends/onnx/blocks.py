"""The structure of ONNX graphs: which nodes are needed, in what order, and what they read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
)

from graphwright.errors import ModelError

MAX_NESTING = 16
"""How deeply subgraphs and function calls may nest."""


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise ModelError(f"subgraphs or functions are nested more than {MAX_NESTING} deep")


def domain_name(domain: str) -> str:
    """The default domain has two spellings."""
    return "" if domain == "ai.onnx" else domain


def check_text(*texts: object) -> None:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    for text in texts:
        if not isinstance(text, str):
            raise ModelError(f"the model is damaged: {text!r:.80} is not UTF-8 text")


class Step:
    """A node, with its subgraphs as blocks. ``reads`` includes what those capture.

    ``condition`` is set on a node that is there only to fail unless that value is true.
    """

    __slots__ = (
        "blocks",
        "condition",
        "domain",
        "inputs",
        "name",
        "op_type",
        "outputs",
        "proto",
        "reads",
    )

    def __init__(self, proto: NodeProto, depth: int) -> None:
        self.proto = proto
        self.name, self.op_type, self.domain = proto.name, proto.op_type, domain_name(proto.domain)
        self.inputs: list[str] = proto.input[:]
        self.outputs: list[str] = proto.output[:]
        check_text(self.name, self.op_type, self.domain, *self.outputs)
        self.blocks = {
            attribute.name: graph_block(attribute.g, depth + 1)
            for attribute in proto.attribute
            if attribute.type == AttributeProto.GRAPH and not attribute.ref_attr_name
        }
        self.reads = [name for name in self.inputs if name]
        for block in self.blocks.values():
            self.reads += block.free
        self.condition: str | None = None

    @property
    def checks(self) -> list[Step]:
        """The steps with a ``condition``, among this one and those of its subgraphs."""
        inner = (step for block in self.blocks.values() for step in block.walk())
        return [step for step in (self, *inner) if step.condition is not None]

    @property
    def message(self) -> str:
        """What it means if this check fails."""
        check_text(self.proto.doc_string)
        return self.proto.doc_string or self.title

    @property
    def operator(self) -> str:
        """The op's name, with its domain unless that is the default one."""
        return f"{self.domain}::{self.op_type}" if self.domain else self.op_type

    @property
    def title(self) -> str:
        """The node's name, or else that of its first output."""
        return self.name or next(iter(self.outputs), "")

    @property
    def label(self) -> str:
        return f"{self.operator} node {self.title!r}"


@dataclass
class Block:
    """A graph or a function's body, with only its checks and what they or its outputs need.

    ``read`` holds every name that is used, and ``free`` those that are defined outside.
    """

    inputs: list[str]
    outputs: list[str]
    initializers: dict[str, TensorProto | SparseTensorProto]
    steps: list[Step]
    read: set[str]
    free: list[str]

    def walk(self) -> Iterator[Step]:
        """Every step, each before those of its subgraphs."""
        for step in self.steps:
            yield step
            for block in step.blocks.values():
                yield from block.walk()


def graph_block(graph: GraphProto, depth: int = 0) -> Block:
    """An input with an initializer is only a constant."""
    names = [tensor.name for tensor in graph.initializer]
    _check_distinct(names + [tensor.values.name for tensor in graph.sparse_initializer])
    initializers: dict[str, TensorProto | SparseTensorProto] = dict(zip(names, graph.initializer))
    initializers.update((tensor.values.name, tensor) for tensor in graph.sparse_initializer)
    inputs = [info.name for info in graph.input if info.name not in initializers]
    outputs = [info.name for info in graph.output]
    return _block(graph.node, inputs, outputs, initializers, depth)


def function_block(function: FunctionProto) -> Block:
    block = _block(function.node, list(function.input), list(function.output), {}, 0)
    check_closed(block)
    return block


def check_closed(block: Block) -> None:
    """Refuse a block that uses a name which nothing defines."""
    for name in block.free:
        users = [step.label for step in block.walk() if name in step.inputs]
        user = f"{users[0]} reads" if users else "the graph returns"
        raise ModelError(f"{user} {name!r}, which is not an input, an initializer or a result")


def _block(
    nodes: Iterable[NodeProto],
    inputs: list[str],
    outputs: list[str],
    initializers: dict[str, TensorProto | SparseTensorProto],
    depth: int,
) -> Block:
    check_nesting(depth)
    check_text(*inputs, *outputs, *initializers)
    steps = [Step(node, depth) for node in nodes]
    names = [*inputs, *initializers, *(name for step in steps for name in step.outputs if name)]
    _check_distinct(names)
    defined = set(names)
    read = dict.fromkeys(outputs)
    needed = []
    _find_checks(steps, outputs)
    for step in reversed(_in_order(steps)):
        if any(name in read for name in step.outputs) or step.checks:
            needed.append(step)
            read.update(dict.fromkeys(step.reads))
    free = [name for name in read if name not in defined]
    used = {name: tensor for name, tensor in initializers.items() if name in read}
    return Block(inputs, outputs, used, needed[::-1], set(read), free)


def _find_checks(steps: Collection[Step], outputs: Iterable[str]) -> None:
    """ONNX has no assertion. Ours is an unused ``Gather(table, Cast(Not(condition)))``."""
    read = {name for step in steps for name in step.reads}.union(outputs)
    producers = {name: step for step in steps for name in step.outputs if name}

    def operand(name: str, operator: str) -> str:
        step = producers.get(name)
        return "".join(step.inputs[:1]) if step and step.operator == operator else ""

    for step in steps:
        if step.operator == "Gather" and len(step.inputs) == 2 and read.isdisjoint(step.outputs):
            table, index = step.inputs
            if table and (condition := operand(operand(index, "Cast"), "Not")):
                step.condition, step.reads = condition, [table, condition]


def _check_distinct(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ModelError(f"the value {name!r} is defined {count} times")


def _in_order(steps: Collection[Step]) -> list[Step]:
    """The source's order, except that each step is preceded by those that it reads from."""
    producers = {name: step for step in steps for name in step.outputs}
    placed: dict[Step, None] = {}
    for root in steps:
        path = {} if root in placed else {root: iter(root.reads)}
        while path:
            step = next(reversed(path))
            for name in path[step]:
                producer = producers.get(name)
                if producer in path:
                    raise ModelError(f"the graph has a cycle: {name!r} depends on itself")
                if producer is not None and producer not in placed:
                    path[producer] = iter(producer.reads)
                    break
            else:
                placed[path.popitem()[0]] = None
    return list(placed)
