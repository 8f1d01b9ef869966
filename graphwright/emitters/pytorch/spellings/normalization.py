"""Normalisation layers."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.emitters.program.literals import number, unless
from graphwright.emitters.program.tree import Expr, Global
from graphwright.emitters.pytorch.context import F, TorchContext, nn
from graphwright.ir import Node, Value, constant
from graphwright.ir.dims import at_least, product


def _one_dtype(node: Node) -> bool:
    return len({value.dtype for value in node.operands}) == 1


def _spans_trailing_axes(node: Node) -> bool:
    x, *affine = node.operands
    return _one_dtype(node) and all(v.shape == x.shape[node.attrs["axis"] :] for v in affine)


def _eps(epsilon: float) -> float | None:
    return unless(1e-5, number(epsilon))


class Normalization(TorchContext):
    supports_LayerNormalization = supports_RMSNormalization = staticmethod(_spans_trailing_axes)
    supports_BatchNormalization = supports_GroupNormalization = staticmethod(_one_dtype)

    def _affine(self, scale: Value | None, bias: Value | None = None) -> dict[str, Any]:
        return {"weight": self.optional(scale), "bias": self.optional(bias)}

    def emit_BatchNormalization(
        self, x: Value, *vectors: Value, epsilon: float, momentum: float
    ) -> Expr:
        scale, bias, mean, variance = vectors
        if x.has_rank and x.rank <= 5 and scale.data is not None:
            constructor = Global("nn", f"BatchNorm{max(x.rank - 2, 1)}d")(
                scale.shape[0], eps=_eps(epsilon), momentum=unless(0.1, round(1 - momentum, 6))
            )
            statistics = {"running_mean": mean, "running_var": variance}
            statistics["num_batches_tracked"] = constant(np.int64(0))
            if layer := self.layer(constructor, {"weight": scale, "bias": bias}, statistics):
                return layer(self.tensor(x))
        # torch refuses statistics that want a gradient.
        fixed = (self.tensor(vector).method("detach") for vector in (mean, variance))
        affine = map(self.tensor, (scale, bias))
        return F.batch_norm(self.tensor(x), *fixed, *affine, eps=_eps(epsilon))

    def _trailing_norm(self, x: Value, *affine: Value | None, axis: int, epsilon: float) -> Expr:
        sizes = [self.size(x, index) for index in range(axis, x.rank)]
        weights = dict(zip(("weight", "bias"), affine))
        if self.node.kind == "RMSNormalization":
            kind, function, eps, bias = nn.RMSNorm, F.rms_norm, number(epsilon), None
        else:
            kind, function, eps = nn.LayerNorm, F.layer_norm, _eps(epsilon)
            bias = unless(True, weights["bias"] is not None)
        if weights["weight"] is not None:
            constructor = kind(sizes if len(sizes) > 1 else sizes[0], eps=eps, bias=bias)
            if layer := self.layer(constructor, weights):
                return layer(self.tensor(x))
        return function(self.tensor(x), sizes, **self._affine(*affine), eps=eps)

    emit_LayerNormalization = emit_RMSNormalization = _trailing_norm

    @staticmethod
    def supports_InstanceNormalization(node: Node) -> bool:
        """torch refuses a single position."""
        return _one_dtype(node) and not at_least(1, product(node.inputs[0].shape[2:]))

    def emit_InstanceNormalization(
        self, x: Value, scale: Value | None, bias: Value | None, *, epsilon: float
    ) -> Expr:
        if scale is not None and bias is not None and x.rank <= 5:
            kind = Global("nn", f"InstanceNorm{x.rank - 2}d")
            constructor = kind(scale.shape[0], eps=_eps(epsilon), affine=True)
            if layer := self.layer(constructor, {"weight": scale, "bias": bias}):
                return layer(self.tensor(x))
        return F.instance_norm(self.tensor(x), **self._affine(scale, bias), eps=_eps(epsilon))

    def emit_GroupNormalization(
        self, x: Value, scale: Value | None, bias: Value | None, *, num_groups: int, epsilon: float
    ) -> Expr:
        if scale is not None and bias is not None:
            constructor = nn.GroupNorm(num_groups, scale.shape[0], eps=_eps(epsilon))
            if layer := self.layer(constructor, {"weight": scale, "bias": bias}):
                return layer(self.tensor(x))
        affine = self._affine(scale, bias)
        return F.group_norm(self.tensor(x), num_groups, **affine, eps=_eps(epsilon))
