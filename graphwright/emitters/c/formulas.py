"""Elementwise ops as C expressions, on single items and on vectors of float32.

In a formula, {0}, {1} and {2} are names, so they may appear more than once.
"""

from __future__ import annotations

import numpy as np

from graphwright.emitters.c.scalars import C_TYPES
from graphwright.emitters.integer_form.operands import BYTES
from graphwright.ir.graph import Node
from graphwright.ir.types import BOOL, FLOAT32, FLOAT64, HALVES, DType

_COMPARISONS = {
    "Equal": "{0} == {1}",
    "Less": "{0} < {1}",
    "Greater": "{0} > {1}",
    "LessOrEqual": "{0} <= {1}",
    "GreaterOrEqual": "{0} >= {1}",
}
_BITWISE = {"And": "{0} & {1}", "Or": "{0} | {1}", "Xor": "{0} ^ {1}"}
_ARITHMETIC = {
    "Add": "{0} + {1}",
    "Sub": "{0} - {1}",
    "Mul": "{0} * {1}",
    "Div": "{0} / {1}",
    "Neg": "-{0}",
    "Reciprocal": "1 / {0}",
}
_ANY = _COMPARISONS | {
    "Max": "GW_LARGER({0}, {1})",
    "Min": "GW_SMALLER({0}, {1})",
    "IsNaN": "{0} != {0}",
}
_LIBM = {"Abs": "fabs", "Round": "rint"} | {
    name: name.lower()
    for name in (
        *("Floor", "Ceil", "Sqrt", "Exp", "Log", "Erf", "Sin", "Cos", "Tan", "Asin", "Acos"),
        *("Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"),
    )
}
_FLOAT = (
    _ANY
    | _ARITHMETIC
    | {kind: name + "{f}({0})" for kind, name in _LIBM.items()}
    | {
        "Sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}",
        "Sigmoid": "1 / (1 + exp{f}(-{0}))",
        "IsInf": "fabs{f}({0}) == INFINITY",
    }
)
# Unsigned arithmetic wraps where signed arithmetic would be undefined.
_INTEGER = (
    _ANY
    | {f"Bitwise{kind}": formula for kind, formula in _BITWISE.items()}
    | dict.fromkeys(("Floor", "Ceil", "Round"), "{0}")
    | {
        "Add": "({u}){0} + ({u}){1}",
        "Sub": "({u}){0} - ({u}){1}",
        "Mul": "({u}){0} * ({u}){1}",
        "Neg": "-({u}){0}",
        "Abs": "{0} < 0 ? -({u}){0} : ({u}){0}",
        "Sign": "({0} > 0) - ({0} < 0)",
        "BitwiseNot": "~{0}",
    }
)
_SCALAR = {
    "f": _FLOAT,
    "i": _INTEGER | {"Div": "gw_div({0}, {1})"},
    "u": _INTEGER | {"Div": "{1} ? {0} / {1} : 0"},
    "b": _ANY | _BITWISE | {"Not": "!{0}", "Add": "{0} | {1}", "Mul": "{0} & {1}"},
}

COSTLY = {"Exp", "Log", "Tanh", "Erf", "Sigmoid", "Gelu"}
"""The ops that are many times faster on vectors than through libm."""

_VECTOR = {
    FLOAT32: _COMPARISONS
    | _ARITHMETIC
    | {k: f"gw_v{k.lower()}({{0}})" for k in (*COSTLY, "Abs", "Sqrt", "Round", "Floor")}
    | {
        "Ceil": "-gw_vfloor(-{0})",
        "Max": "gw_vmax({0}, {1})",
        "Min": "gw_vmin({0}, {1})",
        "IsNaN": "{0} != {0}",
    },
    BOOL: _BITWISE | {"Not": "~{0}"},
    **{x: {"Max": "gw_larger_lanes({0}, {1})", "Min": "gw_smaller_lanes({0}, {1})"} for x in BYTES},
}

KINDS = sorted(
    {"Where", "Cast", "Pow", "Mod", "BitShift", "c.Round"}.union(
        *_SCALAR.values(), *_VECTOR.values()
    )
)


def vector_formula(node: Node) -> str | None:
    """The node on gw_vec, with gw_ivec for bytes and bool masks; None if it has no such form."""
    source, result = node.inputs[0].dtype, node.output.dtype
    if node.kind == "Where":
        return "gw_select({0}, {1}, {2})" if result == FLOAT32 else None
    if node.kind == "Cast":
        casts = {
            (FLOAT32, BOOL): "{0} != 0",
            (BOOL, FLOAT32): "gw_select({0}, gw_splat(1), gw_splat(0))",
            **{(x, FLOAT32): "__builtin_convertvector({0}, gw_vec)" for x in BYTES},
        }
        return casts.get((source, result))
    if node.kind == "c.Round":
        limits, zero_point = np.iinfo(result), node.attrs["zero_point"]
        codes = f"gw_round_lanes({{0}}, {zero_point}, {limits.min}, {limits.max})"
        return codes if node.attrs["is_finite"] else codes + " & ({0} == {0})"
    if node.kind == "Gelu" and node.attrs["approximate"] == "tanh" and source == FLOAT32:
        return "gw_vgelu_tanh({0})"
    return _VECTOR.get(source, {}).get(node.kind)


def scalar_formula(node: Node) -> str | None:
    """The node on single items; None if it has no such form. C converts the result's type."""
    source = node.inputs[0].dtype
    if node.kind == "Where":
        return "{0} ? {1} : {2}"
    if node.kind == "Cast":
        return cast_formula(source, node.output.dtype)
    if any(value.dtype in HALVES for value in node.operands):
        return None
    if node.kind == "Pow":
        return _power(source, node.inputs[1].dtype)
    if node.kind == "Mod":
        return _remainder(source, node.attrs["fmod"])
    if node.kind == "BitShift":
        return _shift(source, node.attrs["direction"])
    return basic_formula(node.kind, source)


def basic_formula(kind: str, dtype: DType) -> str | None:
    """An op without attributes on single items of ``dtype``."""
    formula = _SCALAR[dtype.kind].get(kind)
    unsigned = "uint64_t" if dtype.itemsize == 8 else "uint32_t"
    return formula and formula.replace("{f}", "f" * (dtype == FLOAT32)).replace("{u}", unsigned)


def cast_formula(source: DType, target: DType) -> str:
    item = "{0}"
    if source in HALVES:
        item, source = f"gw_from_{source.name}({item})", FLOAT32
    if target in HALVES:
        item = f"gw_round_to_odd({item})" if source == FLOAT64 else f"(float){item}"
        return f"gw_to_{target.name}({item})"
    if target == BOOL:
        return f"{item} != 0"
    if source.kind == "f" and target.kind != "f":
        wide = {"int64": "int64", "uint64": "uint64", "uint32": "int64"}
        item = f"gw_to_{wide.get(target.name, 'int32')}({item})"
    return f"({C_TYPES[target]}){item}"


def _power(base: DType, exponent: DType) -> str:
    if base.kind == "f":
        return "powf({0}, {1})" if base == exponent == FLOAT32 else "pow({0}, {1})"
    rounded = "(uint64_t)gw_to_int64(pow({0}, {1}))"
    return rounded if exponent.kind == "f" else "{1} >= 0 ? gw_power({0}, {1}) : " + rounded


def _remainder(dtype: DType, fmod: bool) -> str:
    if dtype.kind == "f":
        return "fmod({0}, {1})" if fmod else "gw_float_mod({0}, {1})"
    if dtype.kind == "i":
        return "gw_rem({0}, {1})" if fmod else "gw_floor_mod({0}, {1})"
    return "{1} ? {0} % {1} : 0"


def _shift(dtype: DType, direction: str) -> str:
    within = f"(uint64_t){{1}} < {8 * dtype.itemsize}"
    if direction == "LEFT":
        return within + " ? (uint64_t){0} << {1} : 0"
    return within + " ? {0} >> {1} : -({0} < 0)"
