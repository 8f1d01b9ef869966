"""The figures of a model: parameters, multiply-adds and memory, for any part of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from graphwright.inspection.modules import is_shown, module_tree, taken_by
from graphwright.inspection.parameters import parameter_counts
from graphwright.ir import Graph, Node, TensorType, Value
from graphwright.ir.names import value_names
from graphwright.ir.tally import Estimate, Observation, tally_on
from graphwright.runtime.inputs import Signature
from graphwright.runtime.sampling.typical import typical_sizes
from graphwright.runtime.sizes import input_symbols
from graphwright.text import count_of, one_line


@dataclass(frozen=True)
class Figures:
    """What some nodes cost. A count that is not ``whole`` lacks what depends on data."""

    parameters: int
    macs: int
    activation_bytes: int
    whole_macs: bool
    whole_activations: bool


class Survey:
    """A graph with its names, its modules, and its counts on ``data`` or at typical sizes."""

    def __init__(self, title: str, graph: Graph, data: Mapping[str, Any] | None = None) -> None:
        self.title, self.graph = title, graph
        self.names = value_names(graph)
        self.root = module_tree(graph, self.names)
        self.has_data = data is not None
        self.tally = (
            Estimate(graph, typical_sizes(graph))
            if data is None
            else tally_on(graph, Signature(graph).by_name(data))
        )
        known = self.tally.sizes
        self.sizes = {name: known[name] for name in input_symbols(graph) if name in known}
        self.parameters = parameter_counts(graph)
        self._order = {node: index for index, node in enumerate(graph.walk())}
        self._owned = self._first_users()
        self.activations = self._find_activations()
        # A weight that is only returned belongs to no node.
        whole = self.figures(self.root.nodes)
        self.totals = replace(whole, parameters=sum(self.parameters.values()))

    def _first_users(self) -> Counter[Node]:
        """A tied weight counts once, for the first node that reads it."""
        owned, uncounted = Counter[Node](), dict(self.parameters)
        for node in filter(is_shown, self.graph.walk()):
            owned[node] = sum(uncounted.pop(value, 0) for value in taken_by(node))
        return owned

    def _find_activations(self) -> set[Value]:
        """The results that differ from run to run, unlike a weight that is only transposed."""
        varying = set(self.graph.inputs)
        for node in self.graph.walk():
            if node.subgraphs or node.op.random or not varying.isdisjoint(node.operands):
                varying.update(node.outputs, *(subgraph.inputs for subgraph in node.subgraphs))
        return varying

    def figures(self, nodes: Sequence[Node]) -> Figures:
        """The sums over ``nodes``. Memory is that of one trip of a loop."""
        sizes = [self.tally.bytes_of(value) for value in self._written(nodes)]
        return Figures(
            sum(self._owned[node] for node in nodes),
            sum(self.tally.multiply_adds[node] for node in nodes),
            sum(size or 0 for size in sizes),
            self.tally.unknown.isdisjoint(nodes),
            None not in sizes,
        )

    def _written(self, nodes: Iterable[Node]) -> list[Value]:
        results = (v for n in nodes if self.tally.runs[n] and is_shown(n) for v in n.outputs)
        return [v for v in results if v in self.activations and isinstance(v.type, TensorType)]

    def result(self, nodes: Sequence[Node]) -> Value | None:
        """The last value that ``nodes`` make for others, and a real tensor rather than its size."""
        inside = set(nodes)
        leaving = [
            value
            for node in sorted(nodes, key=self._order.__getitem__)
            for value in reversed(node.outputs)
            if any(x not in inside and is_shown(x) for x in value.consumers)
            or any(isinstance(x, Graph) and x.owner not in inside for x in value.uses)
        ]
        best = [value for value in leaving if value in self.activations] or leaving
        return best[-1] if best else None

    @property
    def weight_bytes(self) -> int:
        """The size of all constants: parameters, buffers, scales and literals."""
        return sum(value.data.nbytes for value in self.graph.constants if value.data is not None)

    def peak_bytes(self, graph: Graph | None = None) -> int:
        """The most memory that is live at once, if the nodes run in order and share nothing."""
        graph = graph or self.graph
        last_use = {value: node for node in graph.nodes for value in node.outputs + node.reads}
        returned = set(graph.outputs)
        live = {value: self.tally.bytes_of(value) or 0 for value in graph.inputs}
        peak = total = sum(live.values())
        for node in graph.nodes:
            if self.tally.runs[node]:
                peak = max(peak, total + max(map(self.peak_bytes, node.subgraphs), default=0))
            for value in self._written([node]):
                live[value] = self.tally.bytes_of(value) or 0
                total += live[value]
            peak = max(peak, total)
            for value in node.outputs + node.reads:
                if last_use[value] is node and value not in returned:
                    total -= live.pop(value, 0)
        return peak

    def basis(self) -> str:
        """Which sizes the figures are for."""
        sizes = ", ".join(f"{one_line(name)}={size}" for name, size in self.sizes.items())
        if self.has_data:
            how = "one run on --data" if isinstance(self.tally, Observation) else "--data"
            return f"Figures are for {how}{f', with {sizes}' if sizes else ''}."
        if not sizes:
            return ""
        return f"Figures are for {sizes}. Choose other sizes with --shape or --data."

    def caveats(self) -> list[str]:
        """What the figures leave out or assume."""
        kinds = Counter(node.kind for node in self.tally.guessed)
        notes = []
        if not (self.totals.whole_macs and self.totals.whole_activations):
            written = self._written(self.graph.walk())
            first = next((v for v in written if self.tally.bytes_of(v) is None), None)
            where = "" if first is None else f", first in {one_line(self.names[first])}"
            lost = count_of(len(self.tally.unknown), "layer")
            what = f" and the multiply-adds of {lost}" if self.tally.unknown else ""
            notes.append(
                f"Some sizes are known only at run time{where}. Their memory{what} "
                f"{'are' if what else 'is'} left out."
            )
        if kinds["If"]:
            notes.append(f"Only the costlier branch is counted, for {count_of(kinds['If'], 'If')}.")
        if kinds["Loop"]:
            loops = count_of(kinds["Loop"], "Loop")
            notes.append(f"One trip is counted, for {loops} whose end depends on data.")
        if notes and not self.has_data:
            notes.append("With --data, the model is run once and counted exactly.")
        return notes
