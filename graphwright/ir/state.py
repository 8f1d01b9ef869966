"""State: outputs that are the next call's inputs. The graph itself stays a pure function."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphwright.errors import ModelError
from graphwright.ir.types import STRING, Array, TensorType, Type, dtype_named, is_float, is_integer

METADATA_KEY = "graphwright.state"
"""The key under which a format without state, such as ONNX, keeps what ``to_json`` gives."""


class State(NamedTuple):
    """The output named ``output`` is the next call's ``input``.

    ``first`` is what the first call gets. None stands for zeros, where a free size that no other
    input has is 0: an empty cache. An array has the input's dtype and rank, and is broadcast along
    a free size that another input has, such as the batch.
    """

    output: str
    input: str
    first: Array | None = None


def fault(
    state: Sequence[State], inputs: Mapping[str, Type], outputs: Mapping[str, Type]
) -> str | None:
    """Why a model with these ports cannot have this state, if it cannot."""
    for side, types in (("output", outputs), ("input", inputs)):
        names = [getattr(pair, side) for pair in state]
        for name in names:
            if name not in types:
                listed = ", ".join(map(repr, types)) or "none"
                return f"the model has no {side} {name!r}. Its {side}s are {listed}"
            if names.count(name) > 1:
                return f"the {side} {name!r} is in two pairs"
    for output, name, first in state:
        given, taken = outputs[output], inputs[name]
        if not isinstance(taken, TensorType) or taken.dtype == STRING:
            return f"only a tensor of numbers can be state, and {name!r} is a {taken}"
        if taken.shape is None:
            return f"the shape of {name!r} is not known. Give it with --shape"
        if not _may_fit(given, taken):
            return f"the output {output!r} is a {given}, but the input {name!r} takes a {taken}"
        if first is not None and not _may_fit(TensorType(first.dtype, first.shape), taken):
            return f"the first value of {name!r} is not a {taken}"
    return None


def _may_fit(given: Type, taken: TensorType) -> bool:
    if not isinstance(given, TensorType) or given.dtype != taken.dtype:
        return False
    if given.shape is None or taken.shape is None:
        return True
    return len(given.shape) == len(taken.shape) and all(
        a == b or not (isinstance(a, int) and isinstance(b, int))
        for a, b in zip(given.shape, taken.shape)
    )


def to_json(state: Sequence[State]) -> str:
    """A list of the pairs, one to a line. A first value has its items in row-major order."""
    rows = []
    for output, name, first in state:
        row: dict[str, Any] = {"output": output, "input": name}
        if first is not None:
            row["first"] = {"dtype": first.dtype.name, "shape": first.shape, "items": _items(first)}
        rows.append(json.dumps(row))
    return "[\n  " + ",\n  ".join(rows) + "\n]\n"


def _items(array: Array) -> list[Any]:
    """JSON has no infinity and no NaN, so those are texts. A complex number is two items."""
    flat = np.ascontiguousarray(array).ravel()
    if flat.dtype.kind == "c":
        flat = flat.view(flat.real.dtype)
    if is_float(flat.dtype):
        return [x if math.isfinite(x) else str(x) for x in flat.astype(np.float64).tolist()]
    return list(flat.tolist())


def from_json(text: str | bytes, label: str) -> list[State]:
    """The state that ``to_json`` was given. ``label`` says where the text is from."""
    try:
        state = [State(x["output"], x["input"], _array(x.get("first"))) for x in json.loads(text)]
        if not all(isinstance(name, str) for pair in state for name in pair[:2]):
            raise TypeError("a name is not text")
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ModelError(f"{label} is damaged: {type(error).__name__}: {error}") from None
    return state


def _array(record: Mapping[str, Any] | None) -> Array | None:
    if record is None:
        return None
    dtype, items = dtype_named(str(record["dtype"])), record["items"]
    if dtype.kind == "c":
        flat = np.array(items, np.float64).view(np.complex128)
    elif is_float(dtype):
        flat = np.array(items, np.float64)
    elif is_integer(dtype) or dtype.kind == "b":
        flat = np.array(items, dtype)
    else:
        raise TypeError(f"{dtype} is not a type of number")
    return flat.astype(dtype).reshape(record["shape"])
