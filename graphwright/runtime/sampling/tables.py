"""Drawing the inputs of a tabular model: known categories, words and missing values.

Each column has categories of its own, so the items are followed one by one to their encoders.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError
from graphwright.ir import Graph, Node, Value
from graphwright.ir.evaluate import run_kernel
from graphwright.ir.types import FLOAT32, FLOAT64, INT32, INT64, STRING, Array, is_float

_MOST_FOLLOWED = 1 << 16
_HOLD_PLACES = (FLOAT32, FLOAT64, INT32, INT64, STRING)
_COUNTING = ("And", "Cast", "ReduceSum", "Sub", "Less")
_UNKNOWN_SHARE = 0.2
_MISSING_SHARE = 0.5
_WORDS_IN_TEXT = 12


def fill_columns(graph: Graph, inputs: Mapping[str, Any], seed: int) -> None:
    """Change drawn ``inputs`` in place, so that encoders find their categories in them."""
    random = np.random.default_rng(seed)
    words = [word for node in graph.nodes for word in node.attrs.get("pool_strings", ())]
    if not (words or any(_categories(n) is not None or _imputes(n) for n in graph.nodes)):
        return
    for x in graph.inputs:
        array = inputs[x.name]
        if not isinstance(array, np.ndarray) or array.size > _MOST_FOLLOWED:
            continue
        if words and array.dtype == STRING:
            for place in range(array.size):
                chosen = random.integers(len(words), size=_WORDS_IN_TEXT)
                array.flat[place] = " ".join([*(words[i] for i in chosen), array.flat[place]])
        for node, places in _readers(graph, x, np.arange(array.size).reshape(array.shape)):
            if (table := _categories(node)) is not None:
                if (table.dtype == STRING) == (array.dtype == STRING):
                    kept = places[_is_checked(node) | (random.random(len(places)) > _UNKNOWN_SHARE)]
                    array.flat[kept] = random.choice(table, len(kept))
            elif _imputes(node) and is_float(array.dtype) and seed % 2:
                array.flat[places[random.random(len(places)) < _MISSING_SHARE]] = np.nan


def _categories(node: Node) -> Array | None:
    """What a one-hot encoder looks for, unless plain drawing serves: it finds numbers by chance."""
    table = node.inputs[1].known if node.kind == "Equal" else None
    if (
        table is None
        or table.ndim != 1
        or not table.size
        or not node.inputs[0].made_by("Unsqueeze")
    ):
        return None
    return table if table.dtype == STRING or _is_checked(node) else None


def _is_checked(test: Node) -> bool:
    """Whether the matches that ``test`` finds are counted, for a Check that none is missing."""
    reached = [test]
    while reached := [user for node in reached for user in node.output.consumers]:
        if any(node.kind == "Check" for node in reached):
            return True
        reached = [node for node in dict.fromkeys(reached) if node.kind in _COUNTING]
    return False


def _imputes(node: Node) -> bool:
    """Whether ``node`` finds the NaNs that are then given a stored value for their column."""
    choice = node.output.only_consumer if node.kind == "IsNaN" else None
    values = choice.inputs[1].known if choice is not None and choice.kind == "Where" else None
    return values is not None and values.size > 1


def _readers(graph: Graph, x: Value, places: Array) -> Iterator[tuple[Node, Array]]:
    """Each node whose first operand holds items of ``x``, with their places in ``x``."""
    held = {x: places}
    for node in graph.nodes:
        first, *others = node.inputs or [None]
        if node.kind == "Where":  # An imputer, or a guard against NaN.
            first = next((side for side in others if side in held), None)
        if first not in held:
            continue
        yield node, np.unique(held[first])
        if node.outputs and node.output.dtype not in _HOLD_PLACES:
            continue
        if node.kind in ("Cast", "Where"):
            if node.output.type == replace(first.type, dtype=node.output.dtype):
                held[node.output] = held[first]
            continue
        if node.kind == "Concat" and all(value in held for value in others):
            operands = [held[value] for value in node.inputs]
        elif node.op.selects and all(v is None or v.known is not None for v in others):
            operands = [held[first], *(value and value.known for value in others)]
        else:
            continue
        with suppress(GraphwrightError, ValueError, IndexError):  # The model rejects these sizes.
            results = run_kernel(node, operands)  # They come in the dtypes of the outputs.
            held |= {y: moved.astype(INT64) for y, moved in zip(node.outputs, results)}
