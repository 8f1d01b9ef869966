"""Ensembles of decision trees."""

from __future__ import annotations

import numpy as np

from graphwright.emitters.c.freestanding.spelling import spelling
from graphwright.emitters.c.freestanding.writer import Writer, scaled
from graphwright.emitters.c.scalars import C_TYPES
from graphwright.emitters.c.tree_tables import AGGREGATES, tree_tables
from graphwright.ir.graph import Node
from graphwright.ir.ops.trees import Trees


@spelling("Forest")
def emit_forest(c: Writer, node: Node) -> None:
    trees, aggregate = Trees.of(node), node.attrs["aggregate"]
    x, y = c.view(node.inputs[0]), c.allocate(node.output)
    slots = tree_tables(trees, None).slots
    name = f"gw_forest_{aggregate}_{x.dtype.name}"
    neutral, combined = AGGREGATES[aggregate]
    c.include(
        "forest.c",
        name=name,
        item=x.ctype,
        word=C_TYPES[slots.dtype],
        infinity=f"{int(np.array(np.inf, x.dtype).view(slots.dtype)):#x}u",
        neutral=neutral,
        combined=combined,
    )
    tables = c.weight(slots, f"{c.subject}_slots"), c.weight(trees.leaves, f"{c.subject}_leaves")
    sizes = trees.roots.size, trees.roots.shape[1], trees.leaves.shape[1]
    with c.loop(x.shape[0]) as row:
        rows = (c.pointer(view, scaled(row, view.shape[1])) for view in (x, y))
        c.call(name, *rows, *tables, *sizes)
