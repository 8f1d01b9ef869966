"""Comparing the layers of two graphs directly, which shows what no input has reached.

Runs look up a few rows of an embedding table, and leave some channels and bounds idle. Where one
graph has a layer's twin but for some numbers, that difference is plain without any run.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np

from graphwright.ir import Graph, Node, Value
from graphwright.ir.mapped import pieces
from graphwright.ir.names import value_names
from graphwright.ir.passes.slim import slim
from graphwright.ir.types import Array, is_float
from graphwright.runtime.tolerances import TOLERANCE
from graphwright.text import one_line
from graphwright.verification.items import gaps

_HALF_TOLERANCE = 1e-3
_SAMPLE = 4096
_WITHOUT_EFFECT = ("dropout", "momentum", "seed")


def differing_twins(first: Graph, second: Graph, *, half: bool = False) -> list[str]:
    """A line for each layer of ``first`` whose twin has other numbers.

    If the two are built of other operators, they may rightly hold other numbers. A weight then
    counts only if it is mostly equal to one of the other graph. With ``half``, weights may be
    rounded to float16.
    """
    if first.opset and second.opset and _kinds(first) != _kinds(second):
        first, second = _slimmed(first), _slimmed(second)
    layers = [[node for node in graph.walk() if _computes(node)] for graph in (first, second)]
    is_alike = _kinds(first) == _kinds(second)
    digests: dict[int, Hashable] = {}
    own, others = _unmatched(*([(_key(node, digests), node) for node in side] for side in layers))
    candidates: dict[Hashable, list[Node]] = defaultdict(list)
    for node in others:
        candidates[_outline(node, is_alike)].append(node)
    names, lines = value_names(first) if own else {}, []
    for node in own:
        twins = candidates[_outline(node, is_alike)]
        found = [_difference(node, twin, is_alike, half) for twin in twins]
        if (text := min(found, default=None) if is_alike else max(found, default=None)) and text[1]:
            lines.append(one_line(f"{node.kind} {names[node.output]!r}: {text[1]}"))
    return lines


def _kinds(graph: Graph) -> Counter[str]:
    return Counter(node.kind for node in graph.walk() if _computes(node))


def _slimmed(graph: Graph) -> Graph:
    """One ONNX model may be the other slimmed, and a folded weight's twin is a folded weight."""
    graph = graph.copy()
    slim(graph)
    return graph


def differing_tables(first: Graph, second: Graph) -> list[str]:
    """A line for each table of ``first`` of which ``second`` has only a near copy."""
    lines = []
    for value in dict.fromkeys(x for node in first.walk() for x in _looked_up(node)):
        table = value.data
        assert table is not None
        copies = [
            other.data
            for other in second.constants
            if other.data is not None
            and (other.data.size, other.dtype) == (table.size, table.dtype)
        ]
        counts = [_count_differing(table, copy, TOLERANCE, is_alike=False) for copy in copies]
        if any(counts) and not any(np.array_equal(table.squeeze(), x.squeeze()) for x in copies):
            text = f"{min(filter(None, counts)):,} of {table.size:,} items differ"
            lines.append(one_line(f"the table {value.name!r}: {text}"))
    return lines


def _looked_up(node: Node) -> list[Value]:
    """The stored operands of a lookup's table, of which a run reads only some rows."""
    if node.kind != "Gather":
        return []
    maker = node.inputs[0].made_by("DequantizeLinear")
    return [x for x in (maker.operands if maker else node.inputs[:1]) if x.data is not None]


def _computes(node: Node) -> bool:
    """Whether it is a layer, as against a rearrangement or arithmetic on sizes."""
    is_lookup = node.op.selects and not node.op.rearranges and node.inputs[0].data is not None
    has_floats = any(is_float(value.dtype) for value in [*node.operands, *node.outputs])
    is_layer = not (node.op.moves_items or node.op.idle or node.kind in ("Cast", "Dims"))
    return (
        bool(node.outputs) and (is_lookup or is_layer) and (has_floats or bool(node.op.quantised))
    )


def _constants(node: Node) -> list[Array]:
    """Its constant operands that hold values, as against indices and sizes."""
    stored = (_stored(value) for value in node.operands)
    return [x for x in stored if x is not None and (is_float(x.dtype) or x.dtype.itemsize < 8)]


def _stored(value: Value) -> Array | None:
    while (node := value.producer) is not None and (node.op.rearranges or node.kind == "Cast"):
        value = node.inputs[0]
    return value.data


def _settings(node: Node) -> dict[str, float]:
    used = {key: x for key, x in node.attrs.items() if key not in _WITHOUT_EFFECT}
    return {key: float(np.float32(x)) for key, x in used.items() if isinstance(x, float)}


def _key(node: Node, digests: dict[int, Hashable]) -> Hashable:
    """What is equal for two layers with the same numbers, however those are laid out."""
    for array in _constants(node):
        if id(array) not in digests:
            digests[id(array)] = _digest(array)
    held = frozenset(Counter(digests[id(array)] for array in _constants(node)).items())
    return held, tuple(_settings(node).values())


def _digest(array: Array) -> Hashable:
    """The sum and the exclusive or of the items' bits, which no order changes."""
    total = mixed = 0
    for piece in pieces(array.transpose(np.argsort(array.strides)[::-1])):
        bits = piece.view(f"u{piece.itemsize}") if piece.itemsize <= 8 else piece.real.view("u8")
        total += int(bits.sum(dtype=np.uint64))
        mixed ^= int(np.bitwise_xor.reduce(bits, axis=None, initial=0))
    return array.size, total % 2**64, mixed


def _unmatched(*sides: list[tuple[Hashable, Node]]) -> list[list[Node]]:
    """For each side, the layers that are left once equal ones have cancelled."""
    counts = [Counter(key for key, _ in side) for side in sides]
    left = []
    for side, surplus in zip(sides, (counts[0] - counts[1], counts[1] - counts[0])):
        left.append([node for key, node in side if surplus[key] > 0])
    return left


def _outline(node: Node, is_alike: bool) -> Hashable:
    sizes = [array.size for array in _constants(node)]
    return (node.kind, *sizes) if is_alike else max(sizes, default=0)


def _difference(a: Node, b: Node, is_alike: bool, half: bool) -> tuple[float, str]:
    """How many numbers differ between two layers, as a share, and how."""
    tolerance = _HALF_TOLERANCE if half else TOLERANCE
    if not is_alike:
        pairs = (
            [(max(x, key=np.size), max(y, key=np.size))]
            if (x := _constants(a)) and (y := _constants(b))
            else []
        )
    else:
        pairs = list(zip(_constants(a), _constants(b)))
        for key, value in _settings(a).items():
            other = _settings(b).get(key, value)
            if abs(value - other) > TOLERANCE * abs(value):
                return 1, f"its {key} is {value:g} in the first and {other:g} in the second"
    for first, second in pairs:
        count = _count_differing(first, second, tolerance, is_alike)
        if count and first.size == 1:
            return (
                1,
                f"a constant is {first.item():g} in the first and {second.item():g} in the second",
            )
        if count:
            return count / first.size, f"{count:,} of {first.size:,} items of a weight differ"
    return 0, ""


def _count_differing(a: Array, b: Array, tolerance: float, is_alike: bool) -> int:
    """Under the layout that suits best. Unless ``is_alike``, 0 if the two are not mostly equal."""
    a, b = a.squeeze(), b.squeeze()
    layouts = [x for x in (b, b.T) if x.shape == a.shape and is_float(a.dtype) == is_float(b.dtype)]
    counts = []
    for other in layouts:
        places = np.unique(np.linspace(0, a.size - 1, _SAMPLE).astype(np.int64))
        share = _differ(a.flat[places], other.flat[places], tolerance).mean()
        if is_alike or (share < 0.5 and len(np.unique(a.flat[places])) > len(places) / 32 + 1):
            counts.append(
                sum(int(_differ(*x, tolerance).sum()) for x in zip(pieces(a), pieces(other)))
            )
    return min(counts, default=0)


def _differ(a: Any, b: Any, tolerance: float) -> Array:
    if not is_float(a.dtype):
        return np.asarray(a != b)
    wide = np.abs(a.astype(np.float64))
    floor = wide[np.isfinite(wide)].mean() / 100 if np.isfinite(wide).any() else 0
    return np.asarray(
        gaps(a, b.astype(a.dtype)) > tolerance * np.maximum(np.nan_to_num(wide, posinf=0), floor)
    )
