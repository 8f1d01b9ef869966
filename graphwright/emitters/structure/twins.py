"""Mining the subgraphs that repeat, and dissolving the modules that are not worth a class.

The commonest pair of neighbours is merged again and again, as Re-Pair does with text.
"""

from __future__ import annotations

from collections import Counter, defaultdict

from graphwright.emitters.structure.motifs import FORMULA, LAYER, NORMS, REGION, has_matrix
from graphwright.emitters.structure.parts import Part, Wiring

TWIN = "twin"
"""A subgraph of no known kind that stands in several places."""

_MOST_ROUNDS = 48
_LARGEST_TWIN = 32
_PLAIN = ("", LAYER, FORMULA, REGION)
_CHAINS = ("InvertedBottleneck", "SeparableConv", "DoubleConv")
_FEWEST_LINES_SAVED = 5
_LONG_REGION = 12
"""A region of this many nodes is a class even if it stands alone."""


def merge_heads(wiring: Wiring) -> None:
    """Merge all that follows from a part, where that is several outputs and has a twin."""
    cones: dict[Part, list[Part]] = {}
    for part in reversed(wiring.in_order()):
        readers = wiring.readers(part)
        if len(part.inputs) == 1 and not part.is_pinned and all(x in cones for x in readers):
            cone = [part, *(inner for reader in readers for inner in cones[reader])]
            if len(cone) <= _LARGEST_TWIN:
                cones[part] = cone
    twins = defaultdict(list)
    for cone in cones.values():
        is_forked = sum(not wiring.exits.isdisjoint(part.outputs) for part in cone) > 1
        if is_forked and sum(len(part.layers) for part in cone) > 2:
            twins[tuple(part.signature for part in cone)].append(cone)
    for group in sorted(twins.values(), key=lambda group: -len(group[0])):
        free = [cone for cone in group if all(part in wiring for part in cone)]
        for cone in free if len(free) > 1 else ():
            wiring.merge(cone, "Head")


def merge_twins(wiring: Wiring) -> None:
    for _ in range(_MOST_ROUNDS):
        pairs = defaultdict(list)
        for part in wiring:
            if (reader := wiring.only_reader(part)) and _belong_together(part, reader):
                slots = (i for i, value in enumerate(reader.inputs) if value in part.outputs)
                pairs[part.signature, reader.signature, *slots].append((part, reader))
        ranked = sorted((x for x in pairs.items() if len(x[1]) > 1), key=lambda x: -len(x[1]))
        if not ranked:
            return
        changed: set[int] = set()
        for key, found in ranked:
            if changed.isdisjoint(key[:2]):
                for pair in found:
                    steps = [x for part in pair for x in _opened(wiring, part)]
                    wiring.merge(steps, TWIN)
            changed.update(key[:2])


def _opened(wiring: Wiring, part: Part) -> list[Part]:
    return wiring.dissolve(part) if part.kind in (TWIN, REGION, FORMULA) else [part]


def _steps(part: Part) -> list[Part]:
    return part.children if part.kind in (TWIN, REGION) else [part]


def _belong_together(part: Part, reader: Part) -> bool:
    """A block starts where the scale changes, and holds at most one that has a name."""
    steps = _steps(part) + _steps(reader)
    if part.signature == reader.signature or len(steps) > _LARGEST_TWIN:
        return False
    start = next(x for x in _steps(reader) if not set(x.inputs).isdisjoint(part.outputs))
    if (start.upsamples or start.downsamples) and part.layers and len(start.inputs) == 1:
        return False
    return sum(step.kind not in _PLAIN for step in steps) < 2


def dissolve_unworthy(root: Part, is_large: bool) -> None:
    """Write out each module for which a class would not pay, from the outside in.

    In a model that ``is_large``, a known block has a class even if it stands alone.
    """
    heights: dict[Part, int] = {}
    for part in reversed(list(root.walk())):
        heights[part] = 1 + max((heights[child] for child in part.children), default=0)
    groups: dict[int, list[Part]] = defaultdict(list)
    for part in heights:
        if part.children and part is not root:
            groups[part.signature].append(part)
    written = Counter(child.signature for child in root.children)
    dissolved: set[Part] = set()
    for signature, group in sorted(groups.items(), key=lambda x: -heights[x[1][0]]):
        is_kept = _is_worthy(group[0], len(group), written[signature], is_large)
        dissolved.update(() if is_kept else group)
        for child in group[0].children:
            written[child.signature] += 1 if is_kept else written[signature]
    for part in [*heights]:
        part.children = [
            x
            for child in part.children
            for x in (child.children if child in dissolved else [child])
        ]


def _is_worthy(part: Part, instances: int, places: int, is_large: bool) -> bool:
    """``places`` is how often the part would be written out, which is once for a whole class."""
    steps = len(part.children)
    if part.kind == LAYER:
        if is_large and places > 1 and part.has("Mul", "Add"):
            return True
        return places >= (3 if part.has(*NORMS) or steps > 2 else 6 if is_large else 12)
    if part.kind in (TWIN, FORMULA, REGION):
        if not part.layers:
            return places > 2 and len(part.nodes) >= _LONG_REGION // 2
        is_long = is_large and part.kind == REGION and len(part.nodes) >= _LONG_REGION
        is_long &= not part.shares_weights and any(map(has_matrix, part.layers))
        is_chain = all(child.kind and len(child.inputs) == 1 for child in part.children)
        saved = (places - 1) * (steps - 1 - is_chain)
        has_block = any(child.kind not in _PLAIN for child in part.children)
        return is_long or (saved >= _FEWEST_LINES_SAVED if steps > 2 else saved > 2 and has_block)
    if part.kind == "Residual" and steps == 2:
        return places > 3
    if part.kind in _CHAINS:
        return places > 2 or (places == 2 and steps > 2) or (is_large and steps > 2)
    return instances > 1 or (is_large and (len(part.convolutions) > 1 or part.kind == "Focus"))
