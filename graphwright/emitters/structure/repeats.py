"""Finding the stacked layers of a graph that has no names, such as those of a transformer.

The graph is cut wherever a single activation is live. Runs of segments that repeat back to back
are blocks, and so is any other long segment that has a twin, and then any stretch between blocks
that has one.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict

from graphwright.emitters.structure.layer_names import shared_layer_names
from graphwright.emitters.structure.motifs import has_matrix
from graphwright.emitters.structure.parts import CONVOLUTIONS, TRANSPOSED
from graphwright.emitters.structure.weights import Path, is_learned, learned_values, stored_by
from graphwright.ir import Graph, Node, Value

SUMMARIES = re.compile("^(Global|Reduce|Flatten)")
"""The ops that start a head, and so are no part of the block before them."""

_MATRIX_LAYERS = ("Linear", "QuantLinear", "QuantizedLinear", "MatMul", "Gemm")
_LONGEST_PERIOD = 16
_LONGEST_RESIDUAL = 48
"""A value that skips more nodes than this, as in a U-Net, runs past blocks and not inside one."""
_SMALLEST_BLOCK = 3
"""The fewest nodes that are worth a class."""
_DEEP_HEAD = 8
"""The fewest layers of a head that is searched for blocks by itself."""


def _runs_past_blocks(node: Node, between: list[Node], value: Value) -> bool:
    """Whether ``value`` comes to ``node`` past whole residual blocks, as it does to a head."""
    sums = [x for x in between if is_residual_sum(x) and any(v.made_by("Conv") for v in x.inputs)]
    is_tap = node.kind == "Conv" and any(value in other.inputs for other in between)
    return len(sums) > 1 or (is_tap and any(map(is_residual_sum, between)))


def is_residual_sum(node: Node) -> bool:
    if node.kind != "Add" or any(value.data is not None for value in node.operands):
        return False
    return node.inputs[0].type == node.inputs[1].type


def _branches(graph: Graph, learned: set[Value]) -> list[list[Node]]:
    """The activations' nodes: the trunk's, and then those of each deep head, if there are several.

    A converter may have left the layers of such heads in turns.
    """
    nodes = [node for node in graph.nodes if not learned.isdisjoint(node.outputs)]
    serves: dict[Value, int | None] = {value: index for index, value in enumerate(graph.outputs)}
    heads: dict[int | None, list[Node]] = defaultdict(list)
    for node in reversed(nodes):
        owners = {serves[value] for value in node.outputs if value in serves}
        owner = owners.pop() if len(owners) == 1 else None
        heads[owner].append(node)
        for value in node.reads:
            serves[value] = owner if serves.get(value, owner) == owner else None
    deep = [
        head[::-1]
        for owner, head in reversed(heads.items())
        if owner is not None and sum(map(is_learned, head)) >= _DEEP_HEAD
    ]
    apart = set(itertools.chain(*deep))
    return [[node for node in nodes if node not in apart], *deep] if len(deep) > 1 else [nodes]


def _segments(nodes: list[Node], learned: set[Value]) -> list[list[Node]]:
    """``nodes``, cut where one activation is live.

    A lone norm joins the layer before it, and a pad the layer after it.
    """
    made_at = {value: index for index, node in enumerate(nodes) for value in node.outputs}
    last_use = {
        value: node
        for index, node in enumerate(nodes)
        for value in node.reads
        if index - made_at.get(value, index) <= _LONGEST_RESIDUAL
        and not _runs_past_blocks(node, nodes[made_at.get(value, index) + 1 : index], value)
    }
    segments: list[list[Node]] = []
    segment: list[Node] = []
    live: set[Value] = set()
    for node in nodes:
        segment.append(node)
        live |= {value for value in node.reads if value in learned and value not in made_at}
        live -= {value for value in node.reads if last_use.get(value) is node}
        live |= {value for value in node.outputs if value in last_use}
        if (len(live) <= 1 and node.kind != "Pad") or node is nodes[-1]:
            is_minor = node.kind == "PRelu" or all(v.rank < 2 for v in stored_by(node))
            is_minor &= not SUMMARIES.search(node.kind)
            if segments and len(segment) == 1 and is_minor:
                segments[-1] += segment
            else:
                segments.append(segment)
            segment = []
    return segments


def _units(segments: list[list[Node]]) -> dict[int, int]:
    """The length of the block that starts at each segment where one does."""
    keys = [tuple(node.kind for node in segment) for segment in segments]
    units: dict[int, int] = {}
    free = [True] * len(keys)

    def claim(start: int, length: int) -> None:
        units[start] = length
        free[start : start + length] = [False] * length

    counts = Counter(keys)
    residual = {
        key
        for key, segment in zip(keys, segments)
        if key.count("Conv") > 1 and any(map(is_residual_sum, segment))
    }

    def is_block(unit: list[tuple[str, ...]], repeats: int) -> bool:
        """A residual block that also stands elsewhere is no part of a larger one."""
        spread = (counts[key] > repeats * unit.count(key) for key in residual.intersection(unit))
        return sum(map(len, unit)) >= _SMALLEST_BLOCK and not (len(unit) > 1 and any(spread))

    for period in range(1, _LONGEST_PERIOD + 1):
        # From the right: a layer ends with what the embedding ends with, and not the reverse.
        end = len(keys)
        while end >= 2 * period:
            unit, start = keys[end - period : end], end
            if sum(map(len, unit)) < _SMALLEST_BLOCK:
                end -= 1
                continue
            while start >= period and keys[start - period : start] == unit:
                if not all(free[start - period : start]):
                    break
                start -= period
            if end - start >= 2 * period and is_block(unit, (end - start) // period):
                for first in range(start, end, period):
                    claim(first, period)
                end = start
            else:
                end -= 1
    for index, key in enumerate(keys):
        if free[index] and counts[key] > 1 and len(key) >= _SMALLEST_BLOCK:
            claim(index, 1)
    gaps: dict[tuple[tuple[str, ...], ...], list[int]] = defaultdict(list)
    for is_free, run in itertools.groupby(range(len(keys)), free.__getitem__):
        if is_free:
            indices = list(run)
            gaps[tuple(keys[index] for index in indices)].append(indices[0])
    for gap, starts in gaps.items():
        if len(starts) > 1 and len(gap) >= _SMALLEST_BLOCK:
            for start in starts:
                claim(start, len(gap))
    return units


def _is_convolutional(nodes: list[Node]) -> bool:
    """Such blocks are left to ``mining``, which knows their kinds."""
    kinds = Counter(node.kind for node in nodes)
    convolutions = sum(kinds[kind] for kind in CONVOLUTIONS + TRANSPOSED)
    others = sum(kinds[kind] for kind in _MATRIX_LAYERS)
    is_gated = kinds["GlobalAveragePool"] or kinds["ReduceMean"]
    if is_gated and kinds["Mul"] and others <= 2:
        return True
    return convolutions > 0 and convolutions >= others and not kinds["ScaledDotProductAttention"]


def _is_plain_residual(nodes: list[Node]) -> bool:
    """Whether a block has a shortcut and one input, so that ``mining`` finds it too."""
    made = {value for node in nodes for value in node.outputs}
    read = {x for node in nodes for x in node.reads if x.data is None and not x.made_by("Dims")}
    return len(read - made) == 1 and any(map(is_residual_sum, nodes))


def _feeds_only(nodes: list[Node], following: list[Node]) -> bool:
    users = {user for value in nodes[-1].outputs for user in value.consumers}
    return bool(users) and all(user in following or user.kind == "Dims" for user in users)


def paths_from_repeats(graph: Graph) -> dict[Node, Path]:
    """Paths such as ``blocks.3``, with a list of its own for each unbroken run of blocks.

    A run ends at a block whose result is also needed further on, so that it can be a Sequential.
    """
    learned = learned_values(graph)
    segments = [part for nodes in _branches(graph, learned) for part in _segments(nodes, learned)]
    paths: dict[Node, Path] = dict.fromkeys(graph.nodes, ())
    runs: list[list[list[Node]]] = []
    end = None
    for start, length in sorted(_units(segments).items()):
        nodes = list(itertools.chain(*segments[start : start + length]))
        if _is_convolutional(nodes):
            continue
        if start != end or not _feeds_only(runs[-1][-1], nodes):
            runs.append([])
        end = start + length
        runs[-1].append(nodes)
    blocks: dict[Path, list[Node]] = {}
    for number, run in enumerate(runs, 1):
        if len(run) == 1 and (_is_plain_residual(run[0]) or not any(map(has_matrix, run[0]))):
            continue
        suffix = str(number) if len(runs) > 1 else ""
        for index, nodes in enumerate(run):
            path: Path = (f"blocks{suffix}", str(index)) if len(run) > 1 else (f"block{suffix}",)
            blocks[path] = nodes
    names = shared_layer_names(list(blocks.values()))
    for path, nodes in blocks.items():
        paths.update({node: (*path, names[node]) if node in names else path for node in nodes})
    return paths
