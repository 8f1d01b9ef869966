"""Ensembles of decision trees."""

from __future__ import annotations

from graphwright.emitters.program.tree import Expr, helpers
from graphwright.emitters.pytorch.context import TorchContext, torch
from graphwright.ir import Value
from graphwright.ir.ops.trees import Trees

_COMBINE = {"sum": None, "min": torch.minimum, "max": torch.maximum}


class DecisionTrees(TorchContext):
    def emit_Forest(self, x: Value, *tables: Value, aggregate: str) -> Expr:
        trees = Trees.of(self.node)
        depth = int(trees.heights()[trees.roots].max())
        reached = helpers.find_leaves(self.tensor(x), *map(self.tensor, tables[:-1]), depth=depth)
        leaves = self.tensor(tables[-1])
        return helpers.combine_leaves(
            leaves, self.let(reached, "reached"), combine=_COMBINE[aggregate]
        )
