"""Dense layers, embeddings, masking, and the layers that act only in training."""

from __future__ import annotations

import numpy as np

from graphwright.frontends.common.tf_ops.reductions import reduce_any
from graphwright.frontends.keras.layers.activations import activate
from graphwright.frontends.keras.layers.support import in_ranks, layer
from graphwright.frontends.keras.registry import Call, Masked
from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT64, is_integer

_LORA = "lora_rank lora_alpha"
"""A .keras file holds the weight with its adapters merged in, and an .h5 file is refused."""


def optional_bias(call: Call, index: int, name: str = "bias") -> Value | None:
    return call.weight(index, name) if call.config.get("use_bias", True) else None


@layer("Dense", reads=f"units activation use_bias {_LORA}", keeps_mask=True)
def dense(call: Call) -> Value:
    x, weight = cast(call.input, call.dtype), call.weight(0, "weight", np.transpose)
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


@layer("Masking", reads="mask_value")
def masking(call: Call) -> Masked:
    x = call.input
    mask = reduce_any(~op.Equal(x, call.config.get("mask_value", 0)), [-1])
    return Masked(op.Where(op.Unsqueeze(mask, [-1]), x, 0), mask)


@layer("Dropout", reads="rate noise_shape", keeps_mask=True)
def dropout(call: Call) -> Value:
    return op.Dropout(call.input, ratio=float(call.config["rate"]))


@layer(
    *in_ranks("SpatialDropout{}"),
    *("AlphaDropout", "GaussianDropout", "GaussianNoise", "ActivityRegularization"),
    reads="rate noise_shape data_format stddev l1 l2",
    keeps_mask=True,
)
def noise(call: Call) -> Value:
    return call.input


@layer("Identity")
def identity(call: Call) -> list[Masked]:
    pairs = zip(call.inputs, call.masks)
    return [Masked(x, mask if call.version == 3 else None) for x, mask in pairs]
