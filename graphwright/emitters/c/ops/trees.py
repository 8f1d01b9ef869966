"""Ensembles of decision trees."""

from __future__ import annotations

from graphwright.emitters.c.layers.arguments import struct
from graphwright.emitters.c.scalars import C_TYPES
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.tree_tables import AGGREGATES, tree_tables
from graphwright.emitters.c.writer import Writer
from graphwright.ir.graph import Node
from graphwright.ir.ops.trees import Trees

_LANES = 8
"""The walks that go on side by side."""
_MOST_ROWS, _MOST_KEYS = 1024, 1 << 15
"""The size of a block of rows, whose keys should stay in the cache."""


@spelling("Forest")
def emit_forest(c: Writer, node: Node) -> None:
    x, trees = node.inputs[0], Trees.of(node)
    tables = tree_tables(trees, _LANES)
    neutral, combined = AGGREGATES[node.attrs["aggregate"]]
    c.include("sizes.c")
    name = c.instantiate(
        "forest",
        item=C_TYPES[x.dtype],
        word=C_TYPES[tables.slots.dtype],
        trees=trees.roots.size,
        groups=trees.roots.shape[1],
        leaves=trees.leaves.shape[0],
        width=trees.leaves.shape[1],
        slots=len(tables.slots),
        columns=tables.columns.size,
        least_stride=tables.columns[-1] + 1,
        block=min(_MOST_ROWS, _LANES * max(_MOST_KEYS // tables.columns.size // _LANES, 1)),
        neutral=neutral,
        combined=combined,
    )
    for part, table in tables._asdict().items():
        c.weight_names[id(table)] = f"{c.layer}_{part}", ""
    slots, steps, columns = map(c.weight, tables)
    is_sound = c.state("bool", f"(*$ = {name}_is_sound({slots}, {columns}), true)", "(void)$")
    c.require(f"*{is_sound}", "the trees are damaged: one has a cycle, or leads outside its tables")
    job = struct(
        f"{name}_job",
        x=c.dense(x),
        leaves=c.dense(node.inputs[5]),
        y=c.output(node.output),
        slots=slots,
        steps=steps,
        columns=columns,
        rows=c.dim(x.shape[0]),
        stride=c.dim(x.shape[1]),
        pool="pool",
    )
    c.call(name, job)
