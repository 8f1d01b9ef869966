"""Random draws, which have LiteRT's distributions but not its streams."""

from __future__ import annotations

from functools import partial

from graphwright.frontends.common.tf_ops.operands import fixed_int, int64
from graphwright.frontends.tflite.model import Operator
from graphwright.frontends.tflite.operators.elementwise import declared_dtype
from graphwright.frontends.tflite.operators.registry import converter
from graphwright.ir import Value, bind, op


def _seed(seed: int, seed2: int) -> float | None:
    """Two zeros ask for a new stream at each load."""
    return float((seed * 65537 + seed2) % 2**24) if seed or seed2 else None


def _draw(kind: str, shape: Value, *, seed: int = 0, seed2: int = 0) -> Value:
    return bind(kind, int64(shape), seed=_seed(seed, seed2))


converter("RANDOM_STANDARD_NORMAL")(partial(_draw, "RandomNormal"))
converter("RANDOM_UNIFORM")(partial(_draw, "RandomUniform"))


@converter("MULTINOMIAL")
def multinomial(
    logits: Value, count: Value, *, operator: Operator, seed: int = 0, seed2: int = 0
) -> Value:
    return op.Multinomial(
        logits,
        dtype=declared_dtype(operator),
        sample_size=fixed_int(count, "the number of samples"),
        seed=_seed(seed, seed2),
    )
