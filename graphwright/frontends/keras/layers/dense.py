"""Dense layers, embeddings, masking, and the layers that act only in training."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.frontends.common.tf_ops.reductions import reduce_any
from graphwright.frontends.keras.layers.activations import activate
from graphwright.frontends.keras.layers.support import channels_first, in_ranks, keras_layout, layer
from graphwright.frontends.keras.registry import Call, Masked
from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT64, Array, dtype_named, is_integer

_LORA = "lora_rank lora_alpha"
"""A .keras file holds the weight with its adapters merged in, and an .h5 file is refused."""


def optional_bias(call: Call, index: int, name: str = "bias") -> Value | None:
    return call.weight(index, name) if call.config.get("use_bias", True) else None


@layer("Dense", reads=f"units activation use_bias {_LORA}", keeps_mask=True)
def dense(call: Call) -> Value:
    x, weight = cast(call.input, call.dtype), call.weight(0, "weight", np.transpose)
    return activate(call, op.Linear(x, weight, optional_bias(call, 1)))


@layer("TernaryDense", reads="units threshold activation use_bias", keeps_mask=True)
def ternary_dense(call: Call) -> Value:
    """Without a threshold, the kernel's mean magnitude gives both one and a scale."""

    def rounded(kernel: Array) -> Array:
        sizes, threshold = np.abs(kernel), call.config.get("threshold")
        if threshold is None:
            return np.asarray(np.sign(kernel) * (sizes > sizes.mean() / 2) * sizes.mean()).T
        return np.asarray(np.sign(kernel) * (sizes > threshold)).T

    x, weight = cast(call.input, call.dtype), call.weight(0, "weight", rounded)
    return activate(call, op.Linear(x, weight, optional_bias(call, 1)))


@layer("EinsumDense", reads=f"equation output_shape bias_axes activation {_LORA}")
def einsum_dense(call: Call) -> Value:
    y = op.Einsum(call.input, call.weight(0, "weight"), equation=call.config["equation"])
    return activate(call, y + call.weight(1, "bias") if call.config.get("bias_axes") else y)


@layer("Embedding", reads=f"input_dim output_dim mask_zero input_length {_LORA}")
def embedding(call: Call) -> Masked:
    ids = call.input
    y = op.Gather(call.weight(0, "weight"), ids if is_integer(ids.dtype) else cast(ids, INT64))
    return Masked(y, ~op.Equal(ids, 0) if call.config.get("mask_zero") else None)


@layer(
    "ReversibleEmbedding",
    reads=f"input_dim output_dim mask_zero tie_weights reverse_dtype logit_soft_cap {_LORA}",
    takes="reverse",
)
def reversible_embedding(call: Call) -> Masked:
    """In reverse it gives a logit for each token."""
    if not call.kwargs.get("reverse"):
        return embedding(call)
    is_tied = call.config.get("tie_weights", True)
    weight = call.weight(0, "weight") if is_tied else call.weight(1, "reverse.weight", np.transpose)
    name, cap = call.config.get("reverse_dtype"), call.config.get("logit_soft_cap")
    dtype = dtype_named(name) if name else call.dtype
    logits = op.Linear(cast(call.input, dtype), cast(weight, dtype))
    return Masked(logits if cap is None else op.Tanh(logits / cap) * cap)


@layer("Masking", reads="mask_value")
def masking(call: Call) -> Masked:
    x = call.input
    mask = reduce_any(~op.Equal(x, call.config.get("mask_value", 0)), [-1])
    return Masked(op.Where(op.Unsqueeze(mask, [-1]), x, 0), mask)


@layer(
    *("Dropout", "AlphaDropout", "GaussianDropout", *in_ranks("SpatialDropout{}")),
    reads="rate noise_shape data_format",
    keeps_mask=True,
)
def dropout(call: Call) -> Value:
    ratio = float(call.config["rate"])
    if call.kind.startswith("Spatial"):
        return keras_layout(call, op.ChannelDropout(channels_first(call), ratio=ratio))
    return (op.AlphaDropout if call.kind == "AlphaDropout" else op.Dropout)(call.input, ratio=ratio)


def with_dropout(x: Value, settings: dict[str, Any]) -> Value:
    """``x`` after the ``dropout`` of a layer that has this among its settings."""
    return op.Dropout(x, ratio=float(settings["dropout"])) if settings.get("dropout") else x


@layer("GaussianNoise", "ActivityRegularization", reads="stddev l1 l2", keeps_mask=True)
def noise(call: Call) -> Value:
    return call.input


@layer("Identity")
def identity(call: Call) -> list[Masked]:
    pairs = zip(call.inputs, call.masks)
    return [Masked(x, mask if call.version == 3 else None) for x, mask in pairs]
