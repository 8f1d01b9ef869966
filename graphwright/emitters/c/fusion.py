"""Which elementwise nodes share one loop."""

from __future__ import annotations

from dataclasses import dataclass, field

from graphwright.emitters.c.formulas import COSTLY, scalar_formula, vector_formula
from graphwright.emitters.c.scalars import is_native
from graphwright.emitters.c.spelling import find_spelling
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.ops.trees import tree_features

MAX_OPERANDS = 15
"""One less than GW_MAX_OPERANDS, which counts the result."""
MAX_NODES = 48


@dataclass
class Chain:
    """Nodes of one shape, in order, of which only the last has a result that is stored."""

    nodes: list[Node] = field(default_factory=list)

    @property
    def operands(self) -> list[Value]:
        inner = {node.output for node in self.nodes}
        read = (value for node in self.nodes for value in node.operands if value not in inner)
        return list(dict.fromkeys(read))

    @property
    def on_vectors(self) -> bool:
        return all(map(vector_formula, self.nodes))

    @property
    def is_sound(self) -> bool:
        """Whether the loop is within its limits, and loses no vector function to a scalar op."""
        vectors = filter(vector_formula, self.nodes)
        costly = any(node.kind in COSTLY or not scalar_formula(node) for node in vectors)
        small = len(self.nodes) <= MAX_NODES and len(self.operands) <= MAX_OPERANDS
        return small and (self.on_vectors or not costly)


def has_formula(node: Node) -> bool:
    return bool(vector_formula(node) or scalar_formula(node))


def reads_only_sizes(node: Node | Graph) -> bool:
    """Whether ``node`` needs none of its operands' memory, because every size has a variable."""
    return isinstance(node, Node) and node.kind in ("Dims", "Shape") and bool(find_spelling(node))


def find_chains(graph: Graph) -> dict[Node | Graph, Chain]:
    """The chain of every node of ``graph`` that has a formula."""
    chains: dict[Node | Graph, Chain] = {}
    exact = tree_features(graph)
    for node in reversed(graph.nodes):
        if not node.op.elementwise or not all(map(is_native, node.operands + node.outputs)):
            continue
        if len(node.outputs) != 1 or not has_formula(node):
            continue
        readers = [chains.get(user) for user in node.output.uses if not reads_only_sizes(user)]
        if node.kind == "Mul" and node.output in exact:
            readers = []  # A fused multiply-add could move a row across a threshold.
        chains[node] = _chain_to_join(node, readers) or Chain()
        chains[node].nodes.insert(0, node)
    return chains


def _chain_to_join(node: Node, readers: list[Chain | None]) -> Chain | None:
    """The one chain in which all the readers of ``node`` stand, if it has room for that too."""
    chain = readers[0] if readers else None
    if chain is None or any(reader is not chain for reader in readers):
        return None
    same_shape = node.output.shape == chain.nodes[-1].output.shape
    return chain if same_shape and Chain([node, *chain.nodes]).is_sound else None
