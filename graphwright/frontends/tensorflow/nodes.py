"""TensorFlow's nodes and functions with their edges parsed, and walks over them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from graphwright.errors import ModelError
from graphwright.frontends.tensorflow.protos import AttrValue, as_dict
from graphwright.frontends.tensorflow.tensors import attribute, code_of
from graphwright.ir.types import BOOL

ARGUMENT = "_Arg"
"""The op of a node whose value comes from outside. No node of a file can have it."""
CALLS = ("PartitionedCall", "StatefulPartitionedCall")
COPIES = ("Identity", "IdentityN", "RefIdentity")
VARIABLES = ("VarHandleOp", "Variable", "VariableV2")
WRITES = (
    *("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"),
    *("Assign", "AssignAdd", "AssignSub", "ResourceScatterUpdate", "ResourceScatterAdd"),
)
FUNCTION_ATTRS = {
    **dict.fromkeys(CALLS, ("f",)),
    **dict.fromkeys(("If", "StatelessIf"), ("then_branch", "else_branch")),
    **dict.fromkeys(("While", "StatelessWhile"), ("cond", "body")),
    **dict.fromkeys(("Case", "StatelessCase"), ("branches",)),
}
_NORMS = ("y", "batch_mean", "batch_variance", *(f"reserve_space_{i}" for i in (1, 2, 3)))
OUTPUTS = {
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2"), _NORMS[:5]),
    "FusedBatchNormV3": _NORMS,
    "CombinedNonMaxSuppression": (
        *("nmsed_boxes", "nmsed_scores", "nmsed_classes", "valid_detections"),
    ),
    "GRUBlockCell": ("r", "u", "c", "h"),
    "LSTMBlockCell": ("i", "cs", "f", "o", "ci", "co", "h"),
    "Merge": ("output", "value_index"),
    "NonMaxSuppressionV4": ("selected_indices", "valid_outputs"),
    "NonMaxSuppressionV5": ("selected_indices", "selected_scores", "valid_outputs"),
    "RefMerge": ("output", "value_index"),
    "RefSwitch": ("output_false", "output_true"),
    "Switch": ("output_false", "output_true"),
    "TensorArrayConcatV3": ("value", "lengths"),
    "TensorArrayV3": ("handle", "flow"),
    "TensorListConcatV2": ("tensor", "lengths"),
    "TensorListPopBack": ("output_handle", "tensor"),
    "TopKV2": ("values", "indices"),
    "Unique": ("y", "idx"),
    "UniqueWithCounts": ("y", "idx", "count"),
}
"""Inside a function, an edge names the output that it leaves. These ops have several."""


class Ref(NamedTuple):
    """One output of a node."""

    node: str
    port: int = 0

    @classmethod
    def parse(cls, text: str) -> Ref:
        match = re.fullmatch(r"(?s)(.*):([0-9]{1,9})", text)
        return cls(match[1], int(match[2])) if match else cls(text)

    def __str__(self) -> str:
        return f"{self.node}:{self.port}" if self.port else self.node


@dataclass(frozen=True)
class Node:
    """``after`` has the control edges. ``blocks`` are those of restructured control flow."""

    name: str
    op: str
    inputs: Sequence[Ref] = ()
    after: Sequence[str] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    blocks: Sequence[Block] = ()

    @property
    def needs(self) -> list[str]:
        return [*(ref.node for ref in self.inputs), *self.after]

    @property
    def functions(self) -> list[str]:
        """The names of those that it calls."""
        found = (self.attr(key) for key in FUNCTION_ATTRS.get(self.op, ()))
        return [name for x in found for name in (x if isinstance(x, tuple) else [x])]

    def attr(self, key: str, default: Any = None) -> Any:
        return attribute(self.attrs[key]) if key in self.attrs else default


Nodes: TypeAlias = dict[str, Node]


@dataclass(frozen=True)
class Block:
    """Nodes in an order in which they can run. They may read those of the block around them."""

    arguments: Sequence[str]
    nodes: Sequence[Node]
    results: Sequence[Ref]


@dataclass(frozen=True)
class Function:
    """Only the nodes that a call runs: those that the results and the ``effects`` need."""

    proto: Any
    nodes: Nodes
    arguments: Sequence[str]
    results: Sequence[Ref]
    effects: Sequence[str]
    edges: Mapping[Ref, str]
    """How the file writes each edge that leaves a node."""


class Library:
    """A graph's functions, each parsed when it is first needed."""

    def __init__(self, protos: Iterable[Any]) -> None:
        self._protos = {proto.signature.name: proto for proto in protos}
        self._parsed: dict[str, Function] = {}

    def __getitem__(self, name: str) -> Function:
        if name not in self._protos:
            raise ModelError(f"the function {name!r} is called, but the file does not define it")
        if name not in self._parsed:
            self._parsed[name] = self._function(self._protos[name])
        return self._parsed[name]

    def nodes(self, protos: Sequence[Any], edge: Callable[[str], Ref] = Ref.parse) -> Nodes:
        nodes = {proto.name: self._node(proto, edge) for proto in protos}
        if len(nodes) != len(protos):
            raise ModelError("two nodes have the same name")
        return nodes

    def _node(self, proto: Any, edge: Callable[[str], Ref]) -> Node:
        inputs = [edge(text) for text in proto.input if not text.startswith("^")]
        after = [text[1:] for text in proto.input if text.startswith("^")]
        op, attrs = proto.op, as_dict(proto.attr)
        if op in self._protos:
            signature = self._protos[op].signature
            attrs = {
                "f": AttrValue(func={"name": op}),
                "Tin": AttrValue(list={"type": [x.type for x in signature.input_arg]}),
                "Tout": AttrValue(list={"type": [x.type for x in signature.output_arg]}),
            }
            op = "StatefulPartitionedCall"
        elif op.startswith("_"):
            op = f"internal {op}"
        return _without_printing(Node(proto.name, op, inputs, after, attrs))

    def _function(self, proto: Any) -> Function:
        outputs = {node.name: self._output_names(node.op) for node in proto.node_def}
        edges: dict[Ref, str] = {}

        def edge(text: str) -> Ref:
            if ":" not in text:
                return Ref(text)
            name, output, index = text.split(":")
            if output not in outputs[name]:  # The op has one output, or is one that we lack.
                outputs[name].append(output)
            edges[ref := Ref(name, outputs[name].index(output) + abs(int(index)))] = text
            return ref

        arguments = [argument.name for argument in proto.signature.input_arg]
        nodes = {name: Node(name, ARGUMENT) for name in arguments}
        nodes |= self.nodes(proto.node_def, edge)
        if len(nodes) != len(arguments) + len(proto.node_def):
            raise ModelError(f"a name occurs twice in the function {proto.signature.name!r}")
        returned = as_dict(proto.ret)
        results = [edge(returned[output.name]) for output in proto.signature.output_arg]
        effects = [*as_dict(proto.control_ret).values()]
        effects += [x.name for x in nodes.values() if x.op in WRITES and x.name not in effects]
        needed = reach(nodes, [*arguments, *(ref.node for ref in results), *effects])
        return Function(proto, needed, arguments, results, effects, edges)

    def _output_names(self, op: str) -> list[str]:
        if op in self._protos:
            return [output.name for output in self._protos[op].signature.output_arg]
        return list(OUTPUTS.get(op, ()))


def _without_printing(node: Node) -> Node:
    """Printing changes no result, and can go to a file."""
    if node.op == "PrintV2":
        return Node(node.name, "NoOp", after=node.after)
    if node.op == "Print":
        return replace(node, op="Identity", inputs=node.inputs[:1], attrs={"T": node.attrs["T"]})
    if node.op == "Assert":
        types = AttrValue(list={"type": [code_of(BOOL)]})
        return replace(node, inputs=[*node.inputs[:1]] * 2, attrs={"T": types})
    return node


def reach(nodes: Nodes, roots: Iterable[str]) -> Nodes:
    """The roots and all that they need, in the file's order."""
    seen: set[str] = set()
    pending = list(roots)
    while pending:
        if (name := pending.pop()) not in seen:
            if name not in nodes:
                raise ModelError(f"the node {name!r} is needed, but the graph does not have it")
            seen.add(name)
            pending += nodes[name].needs
    return {name: node for name, node in nodes.items() if name in seen}


def in_order(nodes: Nodes) -> list[Node]:
    """Each node after those that it needs, and otherwise in the file's order."""
    done: Nodes = {}
    entered: set[str] = set()
    pending = [(name, False) for name in reversed(nodes)]
    while pending:
        name, is_ready = pending.pop()
        if is_ready:
            done[name] = nodes[name]
        elif name in nodes and name not in done:
            if name in entered:
                raise ModelError(f"the node {name!r} depends on its own result")
            entered.add(name)
            pending += [(name, True), *((x, False) for x in reversed(nodes[name].needs))]
    return list(done.values())


def source_of(nodes: Mapping[str, Node], ref: Ref) -> Ref:
    """The tensor that ``ref`` is a copy of."""
    for _ in nodes:
        node = nodes.get(ref.node)
        if node is None or node.op not in COPIES or ref.port >= len(node.inputs):
            break
        ref = node.inputs[ref.port]
    return ref


def folder_of(name: str) -> str:
    """A name up to and with its last slash. It is the prefix of the nodes that a call runs."""
    return name[: name.rfind("/") + 1]
