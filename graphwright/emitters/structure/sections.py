"""Keeping a class small: plain chains become Sequentials, and a large model falls into sections."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import replace

from graphwright.emitters.structure.motifs import LAYER, NORMS
from graphwright.emitters.structure.parts import SEQUENTIAL, Part, Wiring, is_padded_unevenly
from graphwright.emitters.structure.weights import stored_by
from graphwright.ir import Value

MOST_MEMBERS = 20
"""A class with more members than this is hard to read."""

SHARED = "shared"
"""The kind of a section in which the same weights are applied again and again."""

_LONGEST_CHAIN = 16
"""A chain that takes more lines than this is cut into stages."""
_SHORTEST_STAGE = 4
_STAGE_MEMBERS = range(8, 17)


def count_members(part: Part) -> int:
    """How many attributes ``part`` gives to the class that calls it."""
    if part.kind or part.op == "Dropout":
        return 1
    if part.layers and (part.convolutions or part.op in NORMS or part.op.endswith("Linear")):
        return 1
    tables = (x for node in part.nodes for x in node.operands if x.data is not None)
    floats = {x for x in tables if x.dtype.kind == "f" and x.scalar is None}
    return len(floats.union(*map(stored_by, part.nodes)))


def is_crowded(parts: list[Part]) -> bool:
    pinned = {_weights(part) for part in parts if part.is_pinned}
    passed = {x for p in parts if p.shares_weights and p.kind != SHARED for x in _weights(p)}
    passed.difference_update(*pinned)
    own = sum(count_members(part) for part in parts if not part.is_pinned)
    return len(pinned) + len(passed) + own > MOST_MEMBERS


def _weights(part: Part) -> tuple[Value, ...]:
    return tuple(value for node in part.nodes for value in stored_by(node))


def is_plain_layer(part: Part) -> bool:
    """Whether a step is the call of one of the framework's own layers."""
    is_layer = bool(part.convolutions) or part.op in ("BatchNormalization", "Linear")
    is_layer &= not is_padded_unevenly(part.nodes[-1])
    return is_layer and not part.kind and len(part.nodes) == 1


def merge_chains(wiring: Wiring, *, twins_only: bool) -> None:
    """Make a Sequential of each chain of modules, or with ``twins_only`` of equal blocks.

    A single layer keeps the name that it has, unless the class has too many members. One at the
    end of a chain keeps it longest.
    """
    takes_layers = is_crowded(list(wiring))

    def is_link(part: Part) -> bool:
        is_module = bool(part.children) or (takes_layers and is_plain_layer(part))
        is_module &= part.kind != "Head" and not (twins_only and part.kind in ("", LAYER))
        return is_module and len(part.inputs) == len(part.outputs) == 1 and not part.is_pinned

    chains, seen = [], set[Part]()
    for part in wiring.in_order():
        if part in seen or not is_link(part):
            continue
        chain = [part]
        while (following := wiring.after(chain[-1])) and is_link(following):
            if twins_only and following.signature != part.signature:
                break
            chain.append(following)
        seen.update(chain)
        chains += _stages(chain)
    trimmed = [_without_end_layers(chain) for chain in chains]
    hidden = {link for chain in trimmed for link in chain[1:]}
    if is_crowded([part for part in wiring if part not in hidden]):
        trimmed = [chain for chain in chains if len(chain) > 2 or any(x.kind for x in chain)]
    for chain in trimmed:
        if len(chain) > 1:
            wiring.merge(chain, SEQUENTIAL)


def _without_end_layers(chain: list[Part]) -> list[Part]:
    places = [index for index, link in enumerate(chain) if link.kind]
    return chain[places[0] : places[-1] + 1] if places else []


def list_lone_blocks(root: Part) -> None:
    """Give a CSP layer with one bottleneck a list of them, if others have several."""
    layers = [part for part in root.walk() if part.kind == "CSPLayer"]
    if any(child.kind == SEQUENTIAL for layer in layers for child in layer.children):
        for layer in layers:
            blocks = [x for x in layer.children if x.kind not in ("", LAYER)]
            if len(blocks) == 1 and blocks[0].kind != SEQUENTIAL:
                chain = replace(blocks[0], kind=SEQUENTIAL, children=blocks)
                layer.children[layer.children.index(blocks[0])] = chain


def _lines(chain: list[Part]) -> int:
    """A run of equal modules is written once."""
    shapes = ((x.signature, [w.shape for n in x.layers for w in stored_by(n)]) for x in chain)
    return len(list(itertools.groupby(shapes)))


def _stages(chain: list[Part]) -> list[list[Part]]:
    """A long chain, cut where the scale changes."""
    if len(chain) <= _LONGEST_CHAIN or _lines(chain) <= _LONGEST_CHAIN:
        return [chain]
    stages: list[list[Part]] = [[]]
    for part in chain:
        if (part.downsamples or part.upsamples) and len(stages[-1]) >= _SHORTEST_STAGE:
            stages.append([])
        stages[-1].append(part)
    return stages


def split_sections(wiring: Wiring, *, is_model: bool) -> None:
    """Move parts into classes of their own until few enough members are left."""
    sections = (_sharing(wiring) or _backbone_neck_and_head(wiring)) if is_model else {}
    for kind, parts in sorted(sections.items(), key=lambda x: -sum(map(count_members, x[1]))):
        if is_crowded(list(wiring)) and sum(map(count_members, parts)) > 2:
            section = wiring.merge(parts, kind)
            inner = Wiring(section.children, section.outputs)
            split_sections(inner, is_model=False)
            section.children = inner.in_order()
    while is_crowded(parts := wiring.in_order()):
        cuts = (itertools.groupby(run, lambda x: x.is_pinned) for run in _cut(wiring, parts))
        runs = (list(run) for cut in cuts for is_pinned, run in cut if not is_pinned)
        stages = [run for run in runs if sum(map(count_members, run)) > 2]
        if not stages:
            return
        for stage in stages:
            wiring.merge(stage, "Stage")


def _sharing(wiring: Wiring) -> dict[str, list[Part]]:
    """All from the first part that shares its weights to the last, and what joins their results."""
    parts = wiring.in_order()
    places = [index for index, part in enumerate(parts) if part.shares_weights]
    if not places:
        return {}
    start = places[0]
    while start and not parts[start - 1].layers and wiring.after(parts[start - 1]) is parts[start]:
        start -= 1
    span = parts[start : places[-1] + 1]
    made = {value for part in span for value in part.outputs}
    for part in parts[places[-1] + 1 :]:
        if part.op == "Concat" and made.issuperset(part.inputs):
            span.append(part)
    return {SHARED: span} if len(span) < len(parts) else {}


def _backbone_neck_and_head(wiring: Wiring) -> dict[str, list[Part]]:
    """The neck starts where a scale is first raised. After the head's layers no scales meet."""
    parts = wiring.in_order()
    first = next((part for part in parts if part.upsamples), None)
    if first is None or any(part.is_pinned for part in parts):
        return {}
    backbone = set(wiring.sources(first))
    for part in reversed(parts):
        if part in backbone:
            backbone.update(wiring.sources(part))
    for part in reversed(parts):
        is_lateral = part.kind in ("", LAYER) or len(part.layers) < 4
        if is_lateral and not part.downsamples and backbone.isdisjoint(wiring.readers(part)):
            backbone.discard(part)
    feeding: set[Part] = set()
    neck: set[Part] = set()
    for part in reversed(parts):
        if part.convolutions or part in feeding:
            feeding.update(wiring.sources(part))
        is_fusion = len(part.inputs) > 1 and (part in feeding or bool(part.convolutions))
        if part not in backbone and (is_fusion or part in neck):
            neck.update([part, *(x for x in wiring.sources(part) if x not in backbone)])
    sections: dict[str, list[Part]] = {"Backbone": [], "Neck": [], "Head": []}
    for part in parts:
        sections["Backbone" if part in backbone else "Neck" if part in neck else "Head"].append(
            part
        )
    return sections


def _cut(wiring: Wiring, parts: list[Part]) -> list[list[Part]]:
    """``parts`` in runs of a fair size, each ending where the fewest tensors are live."""
    unread = Counter(value for part in parts for value in part.inputs)
    live, widths = 0, []
    for part in parts:
        unread.subtract(part.inputs)
        live -= sum(not unread[value] and value in wiring.maker for value in part.inputs)
        live += sum(unread[value] > 0 for value in part.outputs)
        widths.append(live)
    totals = [0, *itertools.accumulate(map(count_members, parts))]
    runs, start = [], 0
    while start < len(parts):
        end = best = start + 1
        while end <= len(parts) and totals[end] - totals[start] < _STAGE_MEMBERS.stop:
            is_short = totals[best] - totals[start] < _STAGE_MEMBERS.start
            if is_short or widths[end - 1] <= widths[best - 1]:
                best = end
            end += 1
        runs.append(parts[start:best])
        start = best
    return runs
