"""Ops that pass a value on, check it, or draw one."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.frontends.common.tf_ops.operands import int64
from graphwright.frontends.common.tf_ops.reductions import reduce_all
from graphwright.frontends.tensorflow.registry import Opaque, converter, register
from graphwright.frontends.tensorflow.tensors import Sizes
from graphwright.ir import Value, constant, guards, op
from graphwright.ir.builder import current
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, HALVES, DType

register({"_Place0": lambda: constant(np.int32(0)), "_Place1": lambda: constant(np.int32(1))})


@converter(
    *("Identity", "IdentityN", "StopGradient", "PreventGradient", "DebugGradientIdentity"),
    *("PlaceholderWithDefault", "GuaranteeConst", "RefIdentity"),
    tensors_only=False,
)
def identity(*items: Any) -> list[Any]:
    """That of a TensorFlow 1 variable shares its memory, and so sees later assignments."""
    return list(items)


@converter("Snapshot", "DeepCopy")
def copy(x: Value) -> Value:
    return x


@converter("Switch", tensors_only=False)
def switch(item: Any, _: Value) -> list[Any]:
    """``structuring`` has put the users of each side in a branch of their own."""
    return [item, item]


@converter("NoOp", "DisableCopyOnRead", "TensorArrayCloseV3", tensors_only=False)
def nothing(*_: Any) -> list[Any]:
    return []


@converter("OptionalFromValue", "OptionalNone", tensors_only=False)
def optional(*_: Any) -> Opaque:
    """Branches give these for the gradient's sake."""
    return Opaque("an optional value")


@converter("Assert")
def assertion(condition: Value, *_: Value) -> list[Value]:
    if not condition.scalar:
        op.Check(condition, message=f"the assertion {current().origin.name} failed")
    return []


@converter("CheckNumerics", "CheckNumericsV2")
def check_numerics(x: Value) -> Value:
    is_finite = reduce_all(op.Abs(x) < np.inf, list(range(x.rank)))
    op.Check(is_finite, message=f"{current().origin.name} is not finite")
    return x


@converter("EnsureShape")
def ensure_shape(x: Value, *, shape: Sizes) -> Value:
    if shape is None or not x.has_rank:
        return x
    guards.same(x.rank, len(shape), "the rank")
    wanted = [old if new is None else new for old, new in zip(x.shape, shape)]
    if wanted == list(x.shape):
        return x
    fits = reduce_all(op.Equal(op.Shape(x), wanted), [0])
    op.Check(fits, message=f"{current().origin.name} needs the shape {list(shape)}")
    return op.Reshape(x, wanted)


@converter("RandomUniform")
def random_uniform(shape: Value, *, dtype: DType) -> Value:
    return cast(op.RandomUniform(int64(shape), dtype=FLOAT32 if dtype in HALVES else dtype), dtype)


@converter("RandomStandardNormal")
def random_normal(shape: Value, *, dtype: DType) -> Value:
    return cast(op.RandomNormal(int64(shape), dtype=FLOAT32 if dtype in HALVES else dtype), dtype)
