"""The special functions that ``torch`` itself and tensors have, besides ``torch.special``."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast, widened
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import promote
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.pointwise.support import (
    elementwise,
    in_place,
    pointwise,
    real,
    require_float,
)

__all__ = ["digamma", "erfinv", "i0", "igamma", "igammac", "lgamma", "mvlgamma", "polygamma"]

lgamma = pointwise("lgamma")(lambda input: op.LogGamma(real(input)))
digamma = pointwise("digamma")(lambda input: op.Polygamma(real(input)))
erfinv = pointwise("erfinv")(lambda input: op.ErfInv(real(input)))
i0 = pointwise("i0")(lambda input: op.Bessel(real(input), kind="I", order=0))


@elementwise
def polygamma(n: int, input: Value) -> Value:
    return op.Polygamma(real(input), n=n)


@method("polygamma")
def _polygamma(self: Tensor, n: int) -> Any:
    return polygamma(n, self)


method("polygamma_")(in_place(_polygamma))


@pointwise()
def mvlgamma(input: Value, p: int) -> Value:
    if p < 1:
        raise TorchError(f"mvlgamma needs a p of 1 or more, not {p}")
    x = widened(real(input))
    total = functools.reduce(operator.add, (op.LogGamma(x - k / 2) for k in range(p)))
    return cast(total + p * (p - 1) * math.log(math.pi) / 4, real(input).dtype)


@pointwise()
def igamma(input: Value, other: Value) -> Value:
    return op.IncompleteGamma(*(require_float(x, "igamma") for x in promote(input, other)))


@pointwise()
def igammac(input: Value, other: Value) -> Value:
    operands = (require_float(x, "igammac") for x in promote(input, other))
    return op.IncompleteGamma(*operands, upper=True)
