"""Random draws. Their distributions are the same on every target; their streams are not.

RandomUniform and RandomNormal take the shape as an operand, and give float32 or float64. Nodes
with the same ``seed`` draw from one stream, which goes on from run to run.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast, same_shape, widened
from graphwright.ir.ops.sizes import requested_shape
from graphwright.ir.registry import composite, primitive
from graphwright.ir.types import FLOAT32, INT32, Array, DType, Shape, is_float


def seed_bits(seed: float) -> int:
    """ONNX's seeds are floats, and generators want integers."""
    return int(np.float64(seed).view(np.uint64))


@cache
def _seeded_generator(seed: float) -> np.random.Generator:
    return np.random.default_rng(seed_bits(seed))


def _generator(seed: float | None) -> np.random.Generator:
    return np.random.default_rng() if seed is None else _seeded_generator(seed)


def _given_dtype(*_: Value, dtype: DType, **__: Any) -> DType:
    return dtype


def _float_dtype(*_: Value, dtype: DType, **__: Any) -> DType:
    if not is_float(np.dtype(dtype)):
        raise ShapeError(f"it draws floats, not {dtype}")
    return dtype


def _draw(name: str) -> Callable[..., Any]:
    rules = {"shape": lambda shape, **_: requested_shape(shape), "dtype": _float_dtype}
    return primitive(name, **rules, random=True, sizes=(0,))


@_draw("RandomUniform")
def random_uniform(
    shape: Array,
    *,
    dtype: DType = FLOAT32,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Array:
    return _generator(seed).random(shape.tolist(), dtype) * (high - low) + low


@_draw("RandomNormal")
def random_normal(
    shape: Array,
    *,
    dtype: DType = FLOAT32,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Array:
    return _generator(seed).standard_normal(shape.tolist(), dtype) * scale + mean


@composite("Bernoulli", shape=same_shape, random=True)
def bernoulli(chance: Value, *, seed: float | None = None) -> Value:
    wide = widened(chance)
    return cast(op.RandomUniform(op.Shape(wide), dtype=wide.dtype, seed=seed) < wide, chance.dtype)


def _multinomial_shape(logits: Value, *, sample_size: int, **_: Any) -> Shape:
    guards.same(logits.rank, 2, "the rank of the input")
    guards.no_less(logits.shape[1], 1, "the number of classes")
    return logits.shape[0], guards.no_less(sample_size, 1, "the sample size")


@composite("Multinomial", shape=_multinomial_shape, dtype=_given_dtype, random=True)
def multinomial(
    logits: Value, *, dtype: DType = INT32, sample_size: int = 1, seed: float | None = None
) -> Value:
    """Each sample is the number of running totals that a uniform draw reaches."""
    totals = op.Unsqueeze(op.CumSum(op.Softmax(widened(logits)), 1), [1])
    draws = op.RandomUniform([logits.shape[0], sample_size, 1], dtype=totals.dtype, seed=seed)
    reached = totals <= draws * op.Gather(totals, [-1], axis=2)
    return op.ReduceSum(cast(reached, dtype), [2], keepdims=False)


def drop_items(x: Value, ratio: Value, seed: float | None) -> list[Value]:
    """Dropout as in training: the result, and the mask of what was kept."""
    kept = op.RandomUniform(op.Shape(x), seed=seed) >= cast(ratio, FLOAT32)
    wide = cast(x, FLOAT32) if x.dtype.itemsize < FLOAT32.itemsize else x
    return [cast(op.Where(kept, wide / (1 - cast(ratio, wide.dtype)), 0), x.dtype), kept]


@composite("TrainingDropout", shape=same_shape, random=True)
def training_dropout(x: Value, ratio: Value, *, seed: float | None = None) -> Value:
    """Dropout that drops at inference too."""
    return drop_items(x, ratio, seed)[0]
