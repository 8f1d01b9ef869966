"""How C spells element types, numbers and text."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.ir.graph import Value
from graphwright.ir.types import (
    FLOAT32,
    HALVES,
    DType,
    DTypeTable,
)

MAX_RANK = 16
"""GW_MAX_RANK in the generated header."""

C_TYPES = DTypeTable(
    {
        "bool": "uint8_t",
        "float16": "uint16_t",
        "bfloat16": "uint16_t",
        "float32": "float",
        "float64": "double",
        **{f"{u}int{n}": f"{u}int{n}_t" for u in ("", "u") for n in (8, 16, 32, 64)},
    }
)


def is_native(value: Value) -> bool:
    """Whether C can hold ``value``. Any other stays with the host."""
    return value.has_rank and value.rank <= MAX_RANK and value.dtype in C_TYPES


def literal(number: Any, dtype: DType = FLOAT32) -> str:
    """``number`` as a C constant of ``dtype``. Half-precision numbers are their bits."""
    with np.errstate(over="ignore"):
        item = np.asarray(number).astype(dtype).reshape(())
    if dtype in HALVES:
        return hex(item.view(np.uint16).item())
    if dtype.kind != "f":
        whole = int(item)
        return "INT64_MIN" if whole == -(2**63) else f"{whole}{'u' * (whole >= 2**63)}"
    if math.isfinite(item):
        return str(item[()]) + "f" * (dtype == FLOAT32)
    return "NAN" if math.isnan(item) else "-" * bool(item < 0) + "INFINITY"


def string(text: str) -> str:
    """A string literal. Whatever could end it, or form a trigraph, is escaped."""
    plain = set(range(32, 127)) - set(b'"\\?')
    data = text.encode(errors="replace")
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in data) + '"'


def comment(text: str) -> str:
    """A one-line comment that no text can break out of."""
    safe = (x if " " <= x <= "~" and x not in "*\\?" else "_" for x in text[:160])
    return f"/* {''.join(safe)} */"
