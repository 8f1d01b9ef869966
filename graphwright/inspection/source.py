"""The PyTorch source that the page shows, and what it calls the parts of the model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from graphwright.emitters.pytorch.listing import Listing, listing
from graphwright.emitters.structure.weights import stored_by
from graphwright.errors import GraphwrightError
from graphwright.inspection.modules import is_shown
from graphwright.ir import Graph, Node


class Source:
    """``refusal`` says why the listing is empty, if it is."""

    def __init__(self, graph: Graph) -> None:
        try:
            self.listing, self.refusal = listing(graph), ""
        except GraphwrightError as error:
            self.listing, self.refusal = Listing(), str(error)
        parts: dict[str, list[Node]] = defaultdict(list, self.listing.modules)
        for node, name in self.listing.layers.items():
            parts[name].append(node)
        self._names = {frozenset(filter(is_shown, nodes)): name for name, nodes in parts.items()}

    def name_of(self, nodes: Sequence[Node]) -> str:
        """The module of just these nodes, or else the one layer that they start with."""
        layers = {self.listing.layers[node] for node in nodes if node in self.listing.layers}
        is_one_layer = len(layers) == 1 and (len(nodes) == 1 or bool(stored_by(nodes[0])))
        return self._names.get(frozenset(nodes)) or (layers.pop() if is_one_layer else "")
