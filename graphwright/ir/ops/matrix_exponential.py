"""The matrix exponential, by scaling and squaring.

Taylor's polynomial of degree 18 takes five products in the scheme of Bader, Blanes and Casas.
PyTorch uses it too, and like PyTorch this computes in the operand's own precision.
"""

from __future__ import annotations

import functools
import math
import operator

from graphwright.ir.builder import as_value, op
from graphwright.ir.graph import Value
from graphwright.ir.ops.control import loop
from graphwright.ir.ops.matrices import identity, square_shape, total
from graphwright.ir.ops.rules import anywhere, cast, widened
from graphwright.ir.registry import composite
from graphwright.ir.types import FLOAT64

_WEIGHTS = (
    (0, -1.0036558103014462e-1, -8.029246482411570e-3, -8.921384980457300e-4, 0),
    (0, 3.978497494996451e-1, 1.3678377846041172, 4.982896225253827e-1, -6.378981945947233e-4),
    (-10.967639605296206, 1.680158138789062, 5.717798464788655e-2, -6.982101224880521e-3,
     3.349750170860705e-5),
    (-9.043168323908106e-2, -6.764045190713819e-2, 6.759613017704597e-2, 2.955525704293155e-2,
     -1.3918025751606069e-5),
    (0, 0, -9.233646193671186e-2, -1.6936493900208172e-2, -1.400867981820361e-5),
)  # fmt: skip
"""Five sums of the powers 0, 1, 2, 3 and 6."""
_REACH_SINGLE, _REACH_DOUBLE = 3.01, 1.09
"""The 1-norms up to which the polynomial is exact in float32 and in float64."""


def _taylor(x: Value) -> Value:
    square = x @ x
    cube = x @ square
    powers = identity(x.shape[-1], x.shape[-1], x), x, square, cube, cube @ cube
    a, b, c, d, e = (
        functools.reduce(operator.add, (power * w for power, w in zip(powers, weights) if w))
        for weights in _WEIGHTS
    )
    ninth = a @ e + d
    return b + (c + ninth) @ ninth


@composite("MatrixExp", shape=square_shape)
def matrix_exp(x: Value) -> Value:
    if 0 in x.shape:
        return x
    wide = widened(x)
    norm = op.ReduceMax(total(op.Abs(wide), -2), [x.rank - 1])
    excess = norm / (_REACH_DOUBLE if x.dtype == FLOAT64 else _REACH_SINGLE)
    is_finite = total(op.Abs(wide), -2, -1) < math.inf
    halvings = op.Ceil(op.Log(op.Where(is_finite & (excess > 1), excess, 1)) / math.log(2))
    small = op.Where(is_finite, wide * op.Pow(as_value(0.5, wide.dtype), halvings), math.nan)

    def square(turn: Value, _: Value, y: Value) -> list[Value]:
        left = halvings - op.Cast(turn, to=wide.dtype)
        return [anywhere(left > 1), op.Where(left > 0, y @ y, y)]

    y = loop(None, True, [_taylor(small)], square)[0]
    # The polynomial's constant term is a sum, which rounding leaves a little off 1.
    is_zero = is_finite & op.Equal(norm, 0)
    return cast(op.Where(is_zero, identity(x.shape[-1], x.shape[-1], wide), y), x.dtype)
