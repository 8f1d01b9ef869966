"""Cumulative sums of exponentials, norms, losses and matrices."""

from __future__ import annotations

import math

import numpy as np

from graphwright.emitters.program.context import on_floats
from graphwright.emitters.program.literals import from_end, unless
from graphwright.emitters.program.tree import Expr
from graphwright.emitters.pytorch.context import F, TorchContext, in_full_precision, torch
from graphwright.ir import Node, Role, Value
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.ops.rules import widen_halves
from graphwright.ir.types import INT64

_IGNORED = -100
"""The target that torch's losses skip unless they are told another."""


def _has_fixed_axes(node: Node) -> bool:
    return in_full_precision(node) and bool(reduced_axes(*node.inputs))


class Maths(TorchContext):
    supports_LogCumSumExp = staticmethod(in_full_precision)

    def emit_LogCumSumExp(self, x: Value, *, axis: int) -> Expr:
        return self.tensor(x).method("logcumsumexp", from_end(axis, x))

    supports_ReduceL1 = supports_ReduceL2 = supports_ReduceLogSumExp = staticmethod(_has_fixed_axes)
    supports_LpNormalization = staticmethod(in_full_precision)
    supports_NegativeLogLikelihoodLoss = staticmethod(in_full_precision)

    def _reduce_mapped(self, x: Value, axes: Value | None, *, keepdims: bool) -> Expr:
        gone = reduced_axes(x, axes) or []
        dim = from_end(gone[0], x) if len(gone) == 1 else tuple(gone)
        keepdim = unless(False, bool(keepdims))
        if self.node.kind == "ReduceLogSumExp":
            return self.tensor(x).method("logsumexp", dim, keepdim=keepdim)
        order = 1 if self.node.kind == "ReduceL1" else None
        norm = torch.linalg.attribute("vector_norm")
        return norm(self.tensor(x), ord=order, dim=dim, keepdim=keepdim)

    emit_ReduceL1 = emit_ReduceL2 = emit_ReduceLogSumExp = _reduce_mapped

    def emit_LpNormalization(self, x: Value, *, axis: int, p: int) -> Expr:
        """torch's default floor on the norm would leave small vectors short."""
        floor = 10.0 ** math.ceil(math.log10(np.finfo(x.dtype).tiny))
        return F.normalize(self.tensor(x), p=unless(2, p), dim=from_end(axis, x), eps=floor)

    def emit_NegativeLogLikelihoodLoss(
        self,
        x: Value,
        target: Value,
        weight: Value | None,
        *,
        ignore_index: int | None,
        reduction: str,
    ) -> Expr:
        """Cross-entropy ends up here too: ``F.cross_entropy`` rounds small losses to zero."""
        classes, weights = self.tensor(target), self.optional(weight)
        if weight is not None and weight.role in (None, Role.PARAMETER):
            weights = self.tensor(weight).method("detach")
        return F.nll_loss(
            self.tensor(x),
            classes if target.dtype == INT64 else classes.method("long"),
            weight=weights,
            ignore_index=unless(_IGNORED, ignore_index),
            reduction=unless("mean", reduction),
        )

    supports_Einsum = staticmethod(on_floats)
    supports_Det = staticmethod(in_full_precision)
    lower_Det = staticmethod(widen_halves)

    def emit_Det(self, x: Value) -> Expr:
        return torch.linalg.attribute("det")(self.tensor(x))

    def emit_Einsum(self, *operands: Value, equation: str) -> Expr:
        return torch.einsum(equation, *map(self.tensor, operands))

    def emit_Trilu(self, x: Value, k: Value | None, *, upper: bool) -> Expr:
        diagonal = [] if k is None or k.scalar == 0 else [self.item(k)]
        return self.tensor(x).method("triu" if upper else "tril", *diagonal)

    @staticmethod
    def supports_EyeLike(node: Node) -> bool:
        return node.attrs["k"] == 0 and node.output.dtype.kind != "u"

    def emit_EyeLike(self, x: Value, **_: object) -> Expr:
        return self.make(torch.eye, self.size(x, 0), self.size(x, 1), dtype=self.node.output.dtype)
