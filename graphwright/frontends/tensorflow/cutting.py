"""Choosing a model's ports, and the part between them, before anything is converted."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from graphwright.errors import InputError
from graphwright.frontends.tensorflow.files import Model
from graphwright.frontends.tensorflow.inlining import inline
from graphwright.frontends.tensorflow.nodes import (
    ARGUMENT,
    OUTPUTS,
    VARIABLES,
    WRITES,
    Node,
    Nodes,
    Ref,
    reach,
    source_of,
)
from graphwright.frontends.tensorflow.survey import survey
from graphwright.ir.names import unused_name

PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
_LEARNING_PHASE = re.compile(r"(.*/)?keras_learning_phase")
"""Keras adds this input to every graph, and its default means inference."""
_NO_RESULTS = (
    *(*PLACEHOLDERS, *VARIABLES, *WRITES, "Const", "NoOp", "Assert", "Switch", "SaveV2"),
    *("ScalarSummary", "HistogramSummary", "ImageSummary", "MergeSummary"),
)


@dataclass(frozen=True)
class Part:
    """The nodes that run, among which each input is an argument.

    ``inputs`` has the argument for each port, and ``fed`` the tensor that it stands for.
    """

    nodes: Nodes
    inputs: dict[str, str]
    fed: dict[str, Ref]
    outputs: dict[str, Ref]
    effects: Sequence[str]


class Whole:
    """A model with its own ports. Its calls are inlined if one of ``names`` may be inside one."""

    def __init__(self, model: Model, names: Iterable[str]) -> None:
        self.model, self.nodes = model, model.nodes
        self.inputs = {key: Ref.parse(info.name) for key, info in model.inputs.items()}
        self.outputs = model.outputs or _leaves(model.nodes)
        if not model.outputs:
            defaults = (x for x in self.nodes.values() if x.op == "PlaceholderWithDefault")
            named = (x.name for x in defaults if not _LEARNING_PHASE.fullmatch(x.name))
            self.inputs |= {name: Ref(name) for name in named}
        if any(self.find(name) is None for name in names):
            used = reach(self.nodes, [ref.node for ref in self.outputs.values()])
            survey(used, model.library)
            self.nodes = inline(self.nodes, model.library, used)

    def find(self, name: str, *, is_output: bool = False) -> Ref | None:
        """A port, or a tensor as ``node`` or ``node:1``."""
        tables = (self.outputs, self.inputs) if is_output else (self.inputs, self.outputs)
        ref = tables[0].get(name) or tables[1].get(name) or Ref.parse(name)
        return ref if ref.node in self.nodes else None

    def part(self, starts: Mapping[str, Ref], ends: Mapping[str, Ref]) -> Part:
        """From ``starts`` and whichever own inputs are still needed, to ``ends`` or the outputs."""
        if not (ends or self.outputs):
            raise InputError(f"{self.model.title} marks no outputs. Name them with --output")
        if len(set(starts.values())) < len(starts):
            raise InputError("two names that --input is given are one tensor")
        plain = {x.name: Ref(x.name) for x in self.nodes.values() if x.op in PLACEHOLDERS[:2]}
        own = (
            self.inputs | plain if self.model.outputs else self._in_file_order(self.inputs | plain)
        )
        labels = {ref: label for label, ref in reversed([*starts.items(), *own.items()])}
        fed = {k: ref for k, ref in [*starts.items(), *own.items()] if labels[ref] == k}
        is_inner = not set(starts.values()) <= set(own.values())
        nodes, arguments = _fed(self.nodes, fed.values(), drops_checks=is_inner)
        outputs = {
            label: Ref(arguments[ref]) if ref in arguments else ref
            for label, ref in (ends or self.outputs).items()
        }
        roots = [ref.node for ref in outputs.values()]
        effects = self._writers(nodes, roots) if (ends or is_inner) and self.model.outputs else []
        is_cut = bool(ends or is_inner)
        kept = [] if is_cut else [arguments[Ref.parse(x.name)] for x in self.model.inputs.values()]
        nodes = reach(nodes, [*roots, *effects, *kept])
        fed = {label: ref for label, ref in fed.items() if arguments[ref] in nodes}
        return Part(nodes, {k: arguments[ref] for k, ref in fed.items()}, fed, outputs, effects)

    def _in_file_order(self, inputs: Mapping[str, Ref]) -> dict[str, Ref]:
        return {name: inputs[name] for name in self.nodes if name in inputs}

    def _writers(self, nodes: Nodes, roots: Sequence[str]) -> list[str]:
        """The nodes of the whole model that assign to the variables which a part of it reads."""
        used = reach(self.nodes, [ref.node for ref in self.outputs.values()])
        found = survey(used, self.model.library)
        written = {}
        for node in filter(found.writes, used.values()):
            sources = (source_of(used, ref).node for ref in node.inputs)
            written[node.name] = {name for name in sources if used[name].op in VARIABLES}
        writers: list[str] = []
        while True:
            needed = reach(nodes, [*roots, *writers]).keys()
            if (more := [x for x, variables in written.items() if variables & needed]) == writers:
                return writers
            writers = more


def _fed(nodes: Nodes, refs: Collection[Ref], drops_checks: bool) -> tuple[Nodes, dict[Ref, str]]:
    """``nodes`` with an argument in the place of each tensor, and the names of those arguments.

    The edges that only wait for checks would lead back to what is cut off.
    """
    taken, arguments = set(nodes), {}
    for ref in refs:
        is_plain = nodes[ref.node].op in PLACEHOLDERS and not ref.port
        arguments[ref] = ref.node if is_plain else unused_name(f"{ref.node}/fed", taken)
    waited = {ref.node: name for ref, name in arguments.items()}
    checks = {x.name for x in nodes.values() if drops_checks and x.op in ("NoOp", "Assert")}

    def rewired(node: Node) -> Node:
        inputs = [Ref(arguments[ref]) if ref in arguments else ref for ref in node.inputs]
        after = [waited.get(name, name) for name in node.after if name not in checks]
        return replace(node, inputs=inputs, after=after)

    new = {name: Node(name, ARGUMENT) for name in arguments.values()}
    return {name: rewired(node) for name, node in nodes.items()} | new, arguments


def _leaves(nodes: Nodes) -> dict[str, Ref]:
    """A frozen graph marks no outputs, so they are the tensors that no node reads."""
    read = {name for node in nodes.values() for name in node.needs}
    leaves = [x for x in nodes.values() if x.name not in read and x.op not in _NO_RESULTS]

    def is_left_over(node: Node) -> bool:
        source = nodes.get(source_of(nodes, Ref(node.name)).node, node)
        return source.op == "Switch" or (source.op == "Const" and node.name.endswith("/read"))

    leaves = [node for node in leaves if not is_left_over(node)]
    leaves = [node for node in leaves if node.op != "Exit"] or leaves
    refs = (Ref(node.name, port) for node in leaves for port in range(_result_count(node)))
    return {str(ref): ref for ref in refs}


def _result_count(node: Node) -> int:
    if node.op in OUTPUTS:
        return 1 if node.op.startswith(("FusedBatchNorm", "Merge")) else len(OUTPUTS[node.op])
    if node.op in ("Split", "SplitV", "Unpack"):
        return min(int(node.attr("num" if node.op == "Unpack" else "num_split", 1)), 1 << 16)
    listed = node.attr("T" if node.op == "IdentityN" else "Tout")
    return len(listed) if isinstance(listed, tuple) else 1
