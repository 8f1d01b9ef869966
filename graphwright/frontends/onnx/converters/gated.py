"""ONNX Runtime's operators for gated linear attention, and the layers around it."""

from __future__ import annotations

from graphwright.errors import ModelError
from graphwright.frontends.onnx.converters.support import contrib, refuse
from graphwright.frontends.onnx.registry import Call
from graphwright.ir import guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast, widened


@contrib("GatedRMSNorm")
def gated_rms_norm(
    _: Call, x: Value, scale: Value, gate: Value, *, epsilon: float = 1e-5, activation: str = "silu"
) -> Value:
    """Each run of features that is as long as the scale is normalised by itself."""
    if activation not in ("silu", "swish", "sigmoid"):
        raise ModelError(f"there is no activation {activation!r}")
    guards.same(scale.rank, 1, "the rank of the scale")
    heads = op.Reshape(widened(x), [*x.shape[:-1], x.shape[-1] // scale.shape[0], scale.shape[0]])
    y = op.Reshape(op.RMSNormalization(heads, widened(scale), epsilon=epsilon), list(x.shape))
    opening = op.Sigmoid(widened(gate)) if activation == "sigmoid" else op.Swish(widened(gate))
    return cast(y * opening, x.dtype)


@contrib("GatedAdd")
def gated_add(_: Call, x: Value, y: Value, gate: Value, weight: Value | None = None) -> Value:
    refuse(gate_weight=weight)
    return x + y * gate


@contrib("LinearAttentionGate")
def linear_attention_gate(
    _: Call, a: Value, bias: Value, scale: Value, b: Value | None = None
) -> list[Value | None]:
    return [cast(op.Softplus(widened(a) + bias) * scale, a.dtype), b and op.Sigmoid(b)]


@contrib("LinearAttention")
def linear_attention(
    call: Call,
    *operands: Value | None,
    q_num_heads: int,
    kv_num_heads: int,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,
    state_window: int = 0,
) -> list[Value]:
    """``chunk_size`` does not change the result."""
    refuse(state_window=state_window)
    heads = {"q_num_heads": q_num_heads, "kv_num_heads": kv_num_heads}
    return call.as_standard(*operands, update_rule=update_rule, scale=scale, **heads)


@contrib("CausalConvWithState")
def causal_conv(
    call: Call,
    *operands: Value | None,
    activation: str = "none",
    dilation: int = 1,
    ndim: int = 1,
    channels_last: bool = False,
    state_window: int = 0,
) -> list[Value]:
    refuse(ndim=ndim != 1, channels_last=channels_last, state_window=state_window)
    spacing = {} if dilation == 1 else {"dilation": dilation}
    return call.as_standard(*operands, activation=activation, **spacing)
