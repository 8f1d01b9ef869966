"""Read each size from the earliest tensor that has it.

A Dims node counts as a user of the tensors that it measures. Left on a layer's result it would
keep that layer from being fused, or keep a transpose alive that nothing else needs.
"""

from __future__ import annotations

from collections import defaultdict

from graphwright.ir import dims
from graphwright.ir.builder import building, sizes
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.rewrite import rewrite


def anchor_sizes_early(graph: Graph, *, formulas: bool = True) -> bool:
    """Rebuild every Dims node on the tensors in which its symbols first appear.

    Without ``formulas``, those stay that would have to compute a size which they can now read.
    """
    sources: dict[Graph, dict[str, Value]] = defaultdict(dict)

    def note(scope: Graph, values: list[Value]) -> None:
        for value in values:
            for size in value.shape if value.has_rank else ():
                if isinstance(size, dims.Sym) and size.name is not None:
                    sources[scope].setdefault(size.name, value)

    def in_reach(scope: Graph | None) -> dict[str, Value]:
        if scope is None:
            return {}
        note(scope, scope.inputs)
        return sources[scope] | in_reach(scope.parent)

    def anchor(node: Node) -> Value | None:
        known = in_reach(node.graph)
        note(node.graph, node.outputs)
        if node.kind != "Dims" or (items := node.output.dims) is None:
            return None
        names = sorted({name for item in items for name in dims.symbols(item)})
        if not names or not known.keys() >= set(names):
            return None
        if not formulas and any(isinstance(n, dims.Sym) and n.name is None for n in items):
            return None
        assert node.output.contents is not None
        with building(node.graph, node.origin, [known[name] for name in names]):
            return sizes(node.output.contents, node.output.dtype)

    return rewrite(graph, anchor, revisit=False)
