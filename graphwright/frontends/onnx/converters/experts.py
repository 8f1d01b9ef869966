"""ONNX Runtime's mixtures of experts. Every expert is computed, and the chosen ones are mixed."""

from __future__ import annotations

from dataclasses import dataclass

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.onnx.converters.block_weights import expert_weights
from graphwright.frontends.onnx.converters.support import contrib, refuse
from graphwright.frontends.onnx.registry import Call
from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.rules import cast, widened

Layer = tuple[Value, Value | None]
"""A weight of (experts, outputs, inputs), and its bias."""


@dataclass(frozen=True)
class _Activation:
    kind: str
    fusion: int
    alpha: float
    beta: float
    limit: float | None

    def __call__(self, x: Value) -> Value:
        if self.kind == "swiglu":
            return self._swiglu(x)
        if self.kind == "gelu":
            return op.Gelu(x, approximate="tanh")
        if self.kind not in ("relu", "silu", "identity"):
            raise UnsupportedError(f"the activation {self.kind!r} is not supported")
        return op.Relu(x) if self.kind == "relu" else op.Swish(x) if self.kind == "silu" else x

    def _swiglu(self, x: Value) -> Value:
        if self.fusion != 1:
            raise UnsupportedError("swiglu is supported only with swiglu_fusion=1")
        gate, linear = (op.Slice(x, [start], [x.shape[-1]], [-1], [2]) for start in (0, 1))
        if self.limit is not None:
            gate, linear = op.Min(gate, self.limit), op.Clip(linear, -self.limit, self.limit)
        return op.Swish(gate, alpha=self.alpha) * (linear + self.beta)


def _project(x: Value, layer: Layer) -> Value:
    weight, bias = layer
    guards.same(weight.rank, 3, "the rank of the experts' weights")
    y = x @ swap_last_axes(weight)
    return y if bias is None else y + op.Unsqueeze(bias, [1])


def _mixed(
    x: Value, chosen: Value, shares: Value, up: Layer, down: Layer, activation: _Activation
) -> Value:
    """``chosen`` and ``shares`` have a row for each token."""
    tokens = op.Reshape(x, [dims.product(x.shape[:-1]), x.shape[-1]])
    results = op.Transpose(_project(activation(_project(tokens, up)), down), perm=(1, 0, 2))
    picked = op.GatherND(results, op.Unsqueeze(chosen, [2]), batch_dims=1)
    y = op.ReduceSum(picked * op.Unsqueeze(cast(shares, x.dtype), [2]), [1], keepdims=False)
    return op.Reshape(y, list(x.shape))


@contrib("MoE")
def mixture(
    _: Call,
    x: Value,
    logits: Value,
    up: Value,
    up_bias: Value | None = None,
    down: Value | None = None,
    down_bias: Value | None = None,
    third: Value | None = None,
    third_bias: Value | None = None,
    *,
    k: int = 1,
    normalize_routing_weights: bool = False,
    use_sparse_mixer: bool = False,
    activation_type: str = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_fusion: int = 0,
    swiglu_limit: float | None = None,
    swiglu_limit_after_activation: bool = False,
) -> Value:
    refuse(fc3_experts_weights=third, fc3_experts_bias=third_bias)
    refuse(use_sparse_mixer=use_sparse_mixer)
    refuse(swiglu_limit_after_activation=swiglu_limit_after_activation)
    if down is None:
        raise ModelError("it needs fc2_experts_weights")
    if normalize_routing_weights:
        best, chosen = op.TopK(widened(logits), [k])
        shares = op.Softmax(best)
    else:
        shares, chosen = op.TopK(op.Softmax(widened(logits)), [k])
    activation = _Activation(
        activation_type, swiglu_fusion, activation_alpha, activation_beta, swiglu_limit
    )
    return _mixed(x, chosen, shares, (up, up_bias), (down, down_bias), activation)


@contrib("QMoE")
def quantized_mixture(
    _: Call,
    x: Value,
    logits: Value,
    up: Value,
    up_scales: Value,
    up_bias: Value | None = None,
    down: Value | None = None,
    down_scales: Value | None = None,
    down_bias: Value | None = None,
    third: Value | None = None,
    third_scales: Value | None = None,
    third_bias: Value | None = None,
    up_zeros: Value | None = None,
    down_zeros: Value | None = None,
    third_zeros: Value | None = None,
    router_weights: Value | None = None,
    *,
    k: int = 1,
    expert_weight_bits: int = 4,
    block_size: int = 0,
    quant_type: str = "int",
    weights_prepacked: int = -1,
    accuracy_level: int = 0,
    normalize_routing_weights: bool = False,
    use_sparse_mixer: bool = False,
    activation_type: str = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_fusion: int = 0,
    swiglu_limit: float | None = None,
    swiglu_limit_after_activation: bool = False,
) -> Value:
    """As in the CPU kernel, shares that come from the logits always add up to 1."""
    refuse(fc3_experts_weights=third or third_scales or third_bias or third_zeros)
    refuse(use_sparse_mixer=use_sparse_mixer, weights_prepacked=weights_prepacked == 1)
    refuse(swiglu_limit_after_activation=swiglu_limit_after_activation)
    if quant_type != "int":
        raise UnsupportedError(f"the quant_type {quant_type!r} is not supported")
    if down is None or down_scales is None:
        raise ModelError("it needs fc2_experts_weights and fc2_scales")
    best, chosen = op.TopK(widened(logits), [k])
    if router_weights is None:
        shares = op.Softmax(best)
    else:
        shares = op.GatherElements(widened(router_weights), chosen, axis=1)
        if normalize_routing_weights:
            total = op.ReduceSum(shares, [1])
            shares = op.Where(op.Equal(total, 0), 0, shares / total)
    up, down = (
        cast(expert_weights(*operands, expert_weight_bits, block_size), x.dtype)
        for operands in ((up, up_scales, up_zeros), (down, down_scales, down_zeros))
    )
    activation = _Activation(
        activation_type, swiglu_fusion, activation_alpha, activation_beta, swiglu_limit
    )
    return _mixed(x, chosen, shares, (up, up_bias), (down, down_bias), activation)
