"""The blocks that convolutional networks are known to be made of, found from the inside out."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator

from graphwright.emitters.structure.parts import POOLS, Part, Wiring, convolution_form
from graphwright.emitters.structure.weights import is_vector, stored_by
from graphwright.ir import Node, Value

ACTIVATIONS = (
    *("Relu", "LeakyRelu", "Clip", "Elu", "Selu", "Celu"),
    *("Gelu", "Swish", "HardSwish", "Mish", "Max"),
)
"""A target that has no ReLU writes it as ``Max``, and others as formulas of ``_CURVES``."""
_CURVES = ("Sigmoid", "HardSigmoid", "Tanh", "Erf", "Where", "Min")
NORMS = tuple(f"{name}Normalization" for name in ("Batch", "Instance", "Group", "Layer"))
MEANS = ("GlobalAveragePool", "ReduceMean")
_ROUNDINGS = ("FakeQuantize", "QuantizeLinear", "DequantizeLinear")

LAYER = "layer"
"""A convolution with the padding before it, and the norm and the activation after it."""
FORMULA = "formula"
"""Elementwise steps on one tensor, such as an activation that is written out."""
REGION = "region"
"""Branches that part at one tensor and meet again, of no known kind."""

_LARGEST_REGION = 64
_LONGEST_GATE = 16
_LONGEST_LAYER = 10


def merge_motifs(wiring: Wiring) -> None:
    _merge_regions(wiring, _formula, _LONGEST_LAYER)
    _merge_regions(wiring, _squeeze_excite, _LONGEST_GATE)
    for part in wiring:
        if not part.kind and part.convolutions and len(part.inputs) == 1:
            _merge_layer(wiring, part)
    feeding = _feeding_layers(wiring)
    _merge_regions(wiring, lambda _, parts: _branches(wiring, parts, feeding), _LARGEST_REGION)
    for match in (_inverted_bottleneck, _separable, _double_convolution):
        for part in wiring:
            match(wiring, part)


def form(part: Part | None) -> str:
    """The form of the convolution that ``part`` is, with or without its norm and activation."""
    if part is None or part.kind not in ("", LAYER) or not part.convolutions:
        return ""
    return convolution_form(part.convolutions[0])


def is_activated(part: Part) -> bool:
    return part.has(*ACTIVATIONS, *_CURVES, "PRelu")


def _merge_regions(
    wiring: Wiring, merge: Callable[[Wiring, list[Part]], None], largest: int
) -> None:
    for part in wiring:
        if len(part.inputs) > 1 and not part.kind and (parts := _region(wiring, part, largest)):
            merge(wiring, parts)


def _region(wiring: Wiring, join: Part, largest: int) -> list[Part]:
    """The parts from the nearest tensor that all of ``join``'s operands come from, to ``join``.

    There are none if anything else needs a result from between the two.
    """
    inside, frontier = {join: None}, set(join.inputs)
    latest = [(-x.position, id(x), x) for x in wiring.sources(join)]
    heapq.heapify(latest)
    while len(frontier) > 1:
        if not latest or len(inside) == largest:
            return []
        part = heapq.heappop(latest)[2]
        if part in inside:
            continue
        is_private = all(user in inside for value in part.outputs for user in wiring.users[value])
        if part.is_pinned or not is_private or not wiring.exits.isdisjoint(part.outputs):
            return []
        inside[part] = None
        frontier = frontier.difference(part.outputs).union(part.inputs)
        for source in wiring.sources(part):
            heapq.heappush(latest, (-source.position, id(source), source))
    return [] if join.is_pinned or not frontier else list(reversed(inside))


def _formula(wiring: Wiring, parts: list[Part]) -> None:
    if all(node.op.elementwise for part in parts for node in part.nodes):
        wiring.merge(parts, FORMULA)


def _squeeze_excite(wiring: Wiring, parts: list[Part]) -> None:
    weighted = [part for part in parts if part.layers]
    is_pooled = parts[0].op in (*MEANS, "AveragePool")
    scales_input = not set(parts[0].inputs).isdisjoint(parts[-1].inputs)
    if parts[-1].op == "Mul" and is_pooled and scales_input and weighted:
        wiring.merge(parts, "SqueezeExcite")


def _is_activation(part: Part) -> bool:
    return part.kind == FORMULA or part.op in (*ACTIVATIONS, "PRelu", *_ROUNDINGS)


def _following(wiring: Wiring, part: Part, fits: Callable[[Part], bool]) -> Iterator[Part]:
    for _ in range(_LONGEST_LAYER):
        if (following := wiring.after(part)) is None or not fits(following):
            return
        yield (part := following)


def _merge_layer(wiring: Wiring, convolution: Part) -> None:
    def fits(part: Part) -> bool:
        is_affine = part.op in ("Mul", "Add") and bool(stored_by(part.nodes[-1]))
        return _is_activation(part) or part.op in NORMS or is_affine

    parts = [convolution, *_following(wiring, convolution, fits)]
    if (pad := wiring.before(convolution)) and pad.op == "Pad":
        parts.insert(0, pad)
    if len(parts) > 1:
        steps = (x.signature for x in parts if x.op not in ACTIVATIONS and x.kind != FORMULA)
        wiring.merge(parts, LAYER, hash((LAYER, *steps)))


def _feeding_layers(wiring: Wiring) -> set[int]:
    """The positions of the parts whose results some weights are yet to be applied to."""
    found: set[int] = set()
    for part in reversed(wiring.in_order()):
        if part.convolutions or part.position in found or any(map(has_matrix, part.layers)):
            found.update(source.position for source in wiring.sources(part))
    return found


def has_matrix(node: Node) -> bool:
    return not all(map(is_vector, stored_by(node)))


def _branches(wiring: Wiring, parts: list[Part], feeding: set[int]) -> None:
    """Merge a region, with the layers around it that belong to its kind of block.

    A skip from one scale of the network to another runs past blocks, and is inside none.
    """
    join = parts[-1]
    is_last = join.op == "Concat" and join.position not in feeding
    if any(x.downsamples for x in parts) and (is_last or any(x.upsamples for x in parts)):
        return
    entry = next(value for part in parts for value in part.inputs)
    first = wiring.maker.get(entry)
    is_own = entry not in wiring.exits and all(user in parts for user in wiring.users[entry])
    leading = [first] if first and is_own and form(first) and not first.is_pinned else []
    narrowing = [part for part in leading if form(part) == "pointwise"]
    last = wiring.after(join)
    fusing = [last] if last and form(last) else []
    weighted = [part for part in parts if part.convolutions]
    if join.op == "Add":
        activations = list(_following(wiring, join, _is_activation))
        is_even = len(weighted) == 2 and all(entry in part.inputs for part in weighted)
        is_residual = any(part.layers for part in parts) and not is_even
        wiring.merge(parts + activations, "Residual" if is_residual else REGION)
    elif join.op != "Concat":
        wiring.merge(parts, REGION)
    elif is_last and weighted:
        wiring.merge(leading + parts, "Head")
    elif not weighted and sum(part.op in POOLS for part in parts) > 1:
        wiring.merge(narrowing + parts + fusing, "SPP")
    elif not weighted and fusing and all(part.op == "Slice" for part in parts[:-1]):
        wiring.merge(parts + fusing, "Focus")
    elif weighted and fusing and narrowing and parts[0].op in ("Split", "Slice"):
        wiring.merge(narrowing + _with_bottlenecks(wiring, parts) + fusing, "CSPLayer")
    elif fusing and len(weighted) > 2 and _has_bypass(wiring, join, entry):
        wiring.merge(_with_bottlenecks(wiring, parts) + fusing, "CSPLayer")
    elif narrowing and len(parts) == 3 and {form(x) for x in weighted} == {"pointwise", "spatial"}:
        wiring.merge(narrowing + parts, "Fire")
    elif len(weighted) > 3 and len(join.inputs) > 2:
        wiring.merge(parts, "Inception")
    else:
        is_dense = entry in join.inputs and len(weighted) == 2
        wiring.merge(parts, "DenseLayer" if is_dense else REGION)


def _has_bypass(wiring: Wiring, join: Part, entry: Value) -> bool:
    """Whether one of two branches is a pointwise convolution and nothing else."""
    pointwise = [part for part in wiring.users[entry] if form(part) == "pointwise"]
    return len(join.inputs) == 2 and any(wiring.only_reader(x) is join for x in pointwise)


def _with_bottlenecks(wiring: Wiring, parts: list[Part]) -> list[Part]:
    """The parts of a CSP layer, with those bottlenecks merged that have no shortcut."""
    inside, merged = set(parts), []
    for part in parts:
        following = wiring.after(part) if part in wiring and form(part) else None
        if following in inside and following and form(following) == "spatial":
            merged.append(wiring.merge([part, following], "Bottleneck"))
    return [part for part in parts + merged if part in wiring]


def _to_projection(wiring: Wiring, depthwise: Part) -> list[Part]:
    """A depthwise convolution and all up to the pointwise one after it, if there is one."""

    def fits(part: Part) -> bool:
        return part.kind == "SqueezeExcite" or _is_activation(part)

    parts = [depthwise, *_following(wiring, depthwise, fits)]
    last = wiring.after(parts[-1])
    return [*parts, last] if last and form(last) == "pointwise" else []


def _inverted_bottleneck(wiring: Wiring, part: Part) -> None:
    if form(part) == "depthwise" and (parts := _to_projection(wiring, part)):
        first = wiring.before(part)
        is_expanded = first and form(first) == "pointwise" and is_activated(first)
        if first and is_expanded and not is_activated(parts[-1]):
            wiring.merge([first, *parts], "InvertedBottleneck")


def _separable(wiring: Wiring, part: Part) -> None:
    if form(part) == "depthwise" and (parts := _to_projection(wiring, part)):
        wiring.merge(parts, "SeparableConv")


def _double_convolution(wiring: Wiring, part: Part) -> None:
    """Just two convolutions in a row, as at each scale of a U-Net."""
    second = wiring.after(part)
    if second and form(part) == form(second) == "spatial" and part.signature == second.signature:
        neighbours = form(wiring.before(part)), form(wiring.after(second))
        if is_activated(part) and "spatial" not in neighbours:
            wiring.merge([part, second], "DoubleConv")
