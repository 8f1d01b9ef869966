"""GELU, SiLU and hard-swish: ``x`` times a gate of ``x``, multiplied in any order."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict

from graphwright.ir.builder import op
from graphwright.ir.graph import Node, Value
from graphwright.ir.passes.raising.inspection import is_close, number, unscaled
from graphwright.ir.pattern import P, Rule

Polynomial = dict[int, float]

_GELU_TANH = {1: math.sqrt(2 / math.pi), 3: 0.044715 * math.sqrt(2 / math.pi)}
_POLYNOMIAL_DEPTH = 6


def _polynomial(value: Value, x: Value, depth: int = _POLYNOMIAL_DEPTH) -> Polynomial | None:
    """The coefficient of each power of ``x``, if ``value`` is a polynomial in it."""
    if value is x:
        return {1: 1.0}
    if (fixed := number(value)) is not None:
        return {0: fixed}
    if depth and (negation := value.made_by("Neg")):
        inner = _polynomial(negation.inputs[0], x, depth - 1)
        return inner and {power: -factor for power, factor in inner.items()}
    if not depth or (node := value.made_by("Add", "Mul", "Div", "Pow")) is None:
        return None
    a, b = (_polynomial(operand, x, depth - 1) for operand in node.inputs)
    if a is None or b is None:
        return None
    if node.kind == "Add":
        return {power: a.get(power, 0) + b.get(power, 0) for power in a | b}
    if node.kind == "Pow":
        return {int(b[0]): 1.0} if a == {1: 1.0} and b in ({0: 2.0}, {0: 3.0}) else None
    if node.kind == "Div":
        return {p: c / b[0] for p, c in a.items()} if b.keys() == {0} and b[0] else None
    product: Polynomial = defaultdict(float)
    for (p, c), (q, d) in itertools.product(a.items(), b.items()):
        product[p + q] += c * d
    return dict(product)


def _computes(node: Node | None, x: Value, wanted: Polynomial) -> bool:
    """Whether there is a node, and its first operand is this polynomial in ``x``."""
    found = None if node is None else _polynomial(node.inputs[0], x)
    if found is None or found.keys() != wanted.keys():
        return False
    return all(is_close(found[power], wanted[power], x) for power in wanted)


def _plus_one(value: Value) -> Value | None:
    if add := value.made_by("Add"):
        for a, b in (add.inputs, add.inputs[::-1]):
            if number(b) == 1:
                return a
    return None


def _gated(x: Value, gate: Value, scale: float) -> Value | None:
    if (curve := _plus_one(gate)) is not None and is_close(scale, 0.5, x):
        if _computes(curve.made_by("Erf"), x, {1: math.sqrt(0.5)}):
            return op.Gelu(x)
        if _computes(curve.made_by("Tanh"), x, _GELU_TANH):
            return op.Gelu(x, approximate="tanh")
    if is_close(scale, 0.5, x) and _computes(gate.made_by("Erfc"), x, {1: -math.sqrt(0.5)}):
        return op.Gelu(x)
    if scale == 1 and _computes(gate.made_by("Sigmoid"), x, {1: 1.0}):
        return op.Swish(x)
    hard = gate.made_by("HardSigmoid")
    if scale == 1 and hard and hard.inputs[0] is x and hard.attrs["beta"] == 0.5:
        return op.HardSwish(x) if is_close(hard.attrs["alpha"], 1 / 6, x) else None
    clip = gate.made_by("Clip")
    if clip and [number(bound) for bound in clip.inputs[1:]] == [0, 6]:
        fits = is_close(scale, 1 / 6, x) and _computes(clip, x, {0: 3.0, 1: 1.0})
        return op.HardSwish(x) if fits else None
    return None


def _readings(factor: Value) -> list[tuple[Value, float]]:
    """``factor`` as it stands, with its last fixed factor split off, and with them all."""
    bare, scale = unscaled(factor)
    readings = [(factor, 1.0)]
    if bare is not factor and factor.producer is not None:
        a, b = factor.producer.inputs
        inner = b if number(b) is None else a
        readings += [(inner, scale / unscaled(inner)[1]), (bare, scale)]
    return readings


def _activation(node: Node) -> Value | None:
    product, outer = unscaled(node.output)
    if (mul := product.made_by("Mul")) is None:
        return None
    for a, b in (mul.inputs, mul.inputs[::-1]):
        gate, gate_scale = unscaled(b)
        for x, scale in _readings(a):
            if (result := _gated(x, gate, outer * gate_scale * scale)) is not None:
                return result
    return None


RULES: list[Rule] = [(P.Mul(name="node"), _activation), (P.Div(name="node"), _activation)]
