"""Having torch decompose the ops that have no lowering. It is slow, so it is done only at need."""

from __future__ import annotations

from typing import Any

import torch

from graphwright.frontends.torch.aten.dropout import keeping_dropout
from graphwright.frontends.torch.aten.registry import find, op_name
from graphwright.frontends.torch.export.interpreter import refusal

_ROUNDS = 3


def _unmapped(program: Any) -> dict[Any, Any]:
    """Each op that has no lowering, with a node that calls it."""
    return {
        node.target: node
        for module in program.graph_module.modules()
        if isinstance(module, torch.fx.GraphModule)
        for node in module.graph.nodes
        if node.op == "call_function" and find(node.target) is None
    }


def with_known_ops(program: Any, gaps: bool = False) -> Any:
    """``program``, or an equal one, in which every op has a lowering, unless ``gaps`` may stay."""
    original = missing = _unmapped(program)
    if not missing:
        return program
    core = torch.export.default_decompositions()
    table = {target: core[target] for target in core.keys() if find(target) is None}  # noqa: SIM118
    for _ in range(_ROUNDS):
        ops = [target for target in missing if isinstance(target, torch._ops.OpOverload)]
        table = torch._decomp.get_decompositions(ops) | table
        try:
            with keeping_dropout(program):
                program = program.run_decompositions(dict(table))
        except Exception as error:
            if gaps:
                return program
            raise refusal(missing) from error
        before, missing = missing, _unmapped(program)
        if not missing:
            return program
        if missing.keys() == before.keys():
            break
    if gaps:
        return program
    # Primitives come from decompositions, and mean nothing to the model's author.
    is_internal = any(op_name(target).startswith("prims.") for target in missing)
    raise refusal(original if is_internal else missing)
