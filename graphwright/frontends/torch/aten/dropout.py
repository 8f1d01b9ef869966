"""Stand-ins that keep the rate of a dropout which torch would lose in eval mode."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.nn import functional

from graphwright.frontends.torch.aten.layers import DROPOUTS
from graphwright.frontends.torch.aten.registry import lowers
from graphwright.frontends.torch.aten.rerouting import STAND_INS
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.nn.functional.dense import attend, attention_dropout
from graphwright.runtime.tensors.nn.functional.dropping import idle_dropout
from graphwright.runtime.tensors.training_rates import rate_in_training

_usual_attention = functional.scaled_dot_product_attention
_usual_dropout = functional.dropout
_usual_multi_head = functional.multi_head_attention_forward

lowers("graphwright::attention")(lowered(attend))
torch.library.define(
    "graphwright::attention",
    "(Tensor query, Tensor key, Tensor value, Tensor? mask, float dropout, bool is_causal,"
    " float? scale, bool enable_gqa) -> Tensor",
)
lowers("graphwright::dropout")(lambda x, p, kind: idle_dropout(kind, x, p))
torch.library.define("graphwright::dropout", "(Tensor x, float p, str kind) -> Tensor")
torch.library.register_fake("graphwright::dropout", lambda x, p, kind: torch.empty_like(x))


@torch.library.register_fake("graphwright::attention")
def _without_dropout(
    query: Any,
    key: Any,
    value: Any,
    mask: Any,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Any:
    options = {"scale": scale, "enable_gqa": enable_gqa}
    return _usual_attention(query, key, value, mask, 0.0, is_causal, **options)  # type: ignore[arg-type]


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    is_idle: bool = False,
) -> Any:
    """With ``is_idle``, ``dropout_p`` is the rate in training."""
    operands = query, key, value, attn_mask
    if is_idle or dropout_p == 0:
        rate = dropout_p or attention_dropout()
        if rate and isinstance(scale, int | float | None):
            return torch.ops.graphwright.attention(*operands, rate, is_causal, scale, enable_gqa)
        dropout_p = 0.0
    return _usual_attention(*operands, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa)


def _dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    if not training and p == 0:
        p = rate_in_training("dropout", 1, "p")
    return _usual_dropout(input, p, training, inplace)


def _multi_head_attention(*arguments: Any, **keywords: Any) -> Any:
    """torch's own code is run as in training, around two dropouts that do nothing."""
    bound = inspect.signature(_usual_multi_head).bind(*arguments, **keywords)
    if bound.arguments.get("training", True) or not bound.arguments["dropout_p"]:
        return _usual_multi_head(*arguments, **keywords)
    bound.arguments["training"] = True
    with patch.multiple(
        functional,
        dropout=partial(_usual_dropout, training=False),
        scaled_dot_product_attention=partial(_attention, is_idle=True),
    ):
        return _usual_multi_head(*bound.args, **bound.kwargs)


def _idle_kind(node: Any) -> str | None:
    """The op for an FX node that is a dropout in eval mode, if a copy may stand for its result."""
    if not isinstance(node.target, torch._ops.OpOverload) or node.args[2:] != (False,):
        return None
    name, source = node.target._schema.name.removeprefix("aten::"), node.args[0]
    if name.endswith("_") and (len(source.users) > 1 or getattr(source.target, "is_view", True)):
        return None
    return DROPOUTS.get(name.removesuffix("_"))


@contextmanager
def keeping_dropout(program: Any) -> Iterator[None]:
    """Hide an exported program's dropout from torch, which decomposes it into a copy."""
    kinds = {node: kind for node in program.graph.nodes if (kind := _idle_kind(node))}
    before = {node: (node.target, node.args) for node in kinds}
    try:
        for node, kind in kinds.items():
            node.target, node.args = torch.ops.graphwright.dropout.default, (*node.args[:2], kind)
        program.graph_module.recompile()
        yield
    finally:
        for node, (target, arguments) in before.items():
            node.target, node.args = target, arguments
        program.graph_module.recompile()


STAND_INS[_usual_attention] = _attention
STAND_INS[_usual_dropout] = _dropout
STAND_INS[_usual_multi_head] = _multi_head_attention
