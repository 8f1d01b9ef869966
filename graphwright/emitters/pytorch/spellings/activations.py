"""Activation functions and dropout."""

from __future__ import annotations

import math

from graphwright.emitters.program.context import on_floats
from graphwright.emitters.program.literals import from_end, number, unless
from graphwright.emitters.program.tree import Expr, Global, helpers
from graphwright.emitters.pytorch.context import F, TorchContext, computed_in, torch
from graphwright.ir import Node, Value
from graphwright.ir.ops.exponentials import SELU_ALPHA, SELU_GAMMA
from graphwright.ir.types import FLOAT32, FLOAT64, HALVES


class Activations(TorchContext):
    supports_LeakyRelu = supports_HardSwish = staticmethod(on_floats)

    def _activation(self, x: Value, **_: float) -> Expr:
        name = "silu" if self.node.kind == "Swish" else self.node.kind.lower()
        return Global("F", name)(self.tensor(x))

    emit_Relu = emit_HardSwish = emit_Swish = emit_Softsign = emit_Mish = emit_Selu = _activation

    def emit_Elu(self, x: Value, *, alpha: float) -> Expr:
        function = Global("F", self.node.kind.lower())
        return function(self.tensor(x), alpha=unless(1, number(alpha, x.dtype)))

    emit_Celu = emit_Elu

    @staticmethod
    def supports_Selu(node: Node) -> bool:
        pairs = (node.attrs["alpha"], SELU_ALPHA), (node.attrs["gamma"], SELU_GAMMA)
        return all(math.isclose(*pair, rel_tol=1e-7) for pair in pairs)

    def emit_LeakyRelu(self, x: Value, *, alpha: float) -> Expr:
        return F.leaky_relu(self.tensor(x), negative_slope=unless(0.01, number(alpha, x.dtype)))

    @staticmethod
    def supports_PRelu(node: Node) -> bool:
        """torch's slope is one number, or runs along the channels."""
        x, slope = node.inputs
        aligned = (1,) * (x.rank - slope.rank) + slope.shape
        along_channels = all(size == 1 for axis, size in enumerate(aligned) if axis != 1)
        return on_floats(node) and along_channels and node.output.shape == x.shape

    def emit_PRelu(self, x: Value, slope: Value) -> Expr:
        weight = self.tensor(slope)
        return F.prelu(self.tensor(x), weight if slope.rank == 1 else weight.method("flatten"))

    def emit_HardSigmoid(self, x: Value, *, alpha: float, beta: float) -> Expr:
        if math.isclose(alpha, 1 / 6, rel_tol=1e-7) and beta == 0.5:
            return F.hardsigmoid(self.tensor(x))
        return torch.clamp(self.tensor(x) * number(alpha, x.dtype) + number(beta, x.dtype), 0, 1)

    @staticmethod
    def supports_Swish(node: Node) -> bool:
        return node.attrs["alpha"] == 1

    def emit_Gelu(self, x: Value, *, approximate: str) -> Expr:
        return F.gelu(self.tensor(x), approximate=unless("none", approximate))

    def emit_ThresholdedRelu(self, x: Value, *, alpha: float) -> Expr:
        return F.threshold(self.tensor(x), number(alpha, x.dtype), 0.0)

    @staticmethod
    def supports_Shrink(node: Node) -> bool:
        bias, lambd = node.attrs["bias"], node.attrs["lambd"]
        return node.output.dtype == FLOAT32 and lambd >= 0 and bias in (0, lambd)

    def emit_Shrink(self, x: Value, *, bias: float, lambd: float) -> Expr:
        return (F.softshrink if bias else F.hardshrink)(self.tensor(x), number(lambd))

    def emit_Softplus(self, x: Value) -> Expr:
        """Past the threshold torch returns ``x``, and float64 can tell at the default of 20."""
        return F.softplus(self.tensor(x), threshold=40 if x.dtype == FLOAT64 else None)

    def emit_Dropout(self, x: Value, *, ratio: float) -> Expr:
        kind = self.node.kind
        name = f"Dropout{x.rank - 2}d" if kind == "ChannelDropout" else kind
        layer = self.layer(Global("nn", name)(number(ratio)), {})
        assert layer is not None
        return layer(self.tensor(x))

    emit_AlphaDropout = emit_ChannelDropout = emit_Dropout

    def emit_Softmax(self, x: Value, *, axis: int) -> Expr:
        return self.tensor(x).method("softmax", from_end(axis, x))

    @staticmethod
    def supports_LogSoftmax(node: Node) -> bool:
        return node.output.dtype not in HALVES

    lower_LogSoftmax = staticmethod(computed_in(FLOAT32))

    def emit_LogSoftmax(self, x: Value, *, axis: int) -> Expr:
        return helpers.log_softmax(self.tensor(x), from_end(axis, x))
