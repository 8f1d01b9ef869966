"""The clean-up that every graph gets between its frontend and anything else."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from graphwright.ir.graph import Graph
from graphwright.ir.passes.canonicalize import canonicalize
from graphwright.ir.passes.common_subexpressions import merge_common_subexpressions
from graphwright.ir.passes.fold_branches import fold_branches
from graphwright.ir.passes.fold_constants import fold_constants
from graphwright.ir.passes.fold_sequences import fold_sequences
from graphwright.ir.passes.fold_shapes import fold_shapes
from graphwright.ir.passes.quantized_weights import fold_quantized_weights
from graphwright.ir.passes.quantizers import raise_quantizers
from graphwright.ir.passes.sink_into_branches import sink_into_branches
from graphwright.ir.passes.stabilize import stabilize
from graphwright.ir.rewrite import remove_dead_code

_MAX_ROUNDS = 8


def simplify(
    graph: Graph, *, weights: bool = False, after_pass: Callable[[Graph], None] | None = None
) -> None:
    """Run the passes until none changes anything. ``weights`` lets folding swallow parameters."""
    passes: list[Callable[[Graph], bool]] = [
        raise_quantizers,
        fold_branches,
        fold_sequences,
        fold_shapes,
        canonicalize,
        stabilize,
        partial(fold_constants, weights=weights),
        fold_quantized_weights,
        merge_common_subexpressions,
        sink_into_branches,
    ]
    remove_dead_code(graph)
    for _ in range(_MAX_ROUNDS):
        changed = False
        for run_pass in passes:
            changed |= run_pass(graph)
            if after_pass is not None:
                after_pass(graph)
        if not changed:
            return
