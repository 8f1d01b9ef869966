"""What a block that was found without names is called, and what its members are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from graphwright.emitters.names import identifier
from graphwright.emitters.structure.motifs import FORMULA, LAYER, NORMS, REGION, form, is_activated
from graphwright.emitters.structure.parts import (
    CONVOLUTIONS,
    POOLS,
    SEQUENTIAL,
    TRANSPOSED,
    Part,
    Wiring,
    is_padded_unevenly,
)
from graphwright.emitters.structure.sections import SHARED
from graphwright.emitters.structure.twins import TWIN
from graphwright.emitters.structure.weights import stored_by
from graphwright.ir import Node

_MEMBER_NAMES = {"SqueezeExcite": "se", "CSPLayer": "csp", "UpBlock": "up", "DownBlock": "down"}
_MEMBER_NAMES |= {"DoubleConv": "convs", "SeparableConv": "separable", "Focus": "stem"}
_MEMBER_NAMES |= {"FilterBank": "bank", "MultirateFilterBank": "filter_bank"}
_BLOCKS = ("Residual", "InvertedBottleneck", "Bottleneck")
_SHORTEST_FILTER = 32
_RECURRENT = ("LSTM", "GRU", "RNN", "TorchRecurrent")
_FOURIER = ("DFT", "STFT")


def class_name(part: Part, is_last: bool) -> str:
    """``is_last`` says that no convolution follows the part."""
    if part.kind == LAYER:
        return _layer_class(part)
    if part.kind == "Residual":
        return _residual_class(part)
    if part.kind in (TWIN, REGION, FORMULA):
        return _other_class(part, is_last)
    if part.kind == SHARED:
        return "MultirateFilterBank" if _is_filter_bank(part) else "SharedLayers"
    return part.kind


def _layer_class(part: Part) -> str:
    words = {
        "Padded": part.has("Pad") or any(map(is_padded_unevenly, part.nodes)),
        "ConvTranspose" if part.has(*TRANSPOSED) else "Conv": True,
        "Norm": part.has(*NORMS),
        "Affine": any(child.op in ("Mul", "Add") and child.layers for child in part.children),
        "Act": is_activated(part),
    }
    return "".join(word for word, applies in words.items() if applies)


def _projection(part: Part) -> Part | None:
    """The convolution on a residual block's shortcut."""
    wiring = Wiring(part.children, part.outputs)
    starts = [x for x in part.children if x.convolutions and x.inputs[0] in part.inputs]
    for start in starts if len(starts) > 1 else ():
        end = start
        while (following := wiring.after(end)) and not following.convolutions:
            end = following
        if form(start) and following is None:
            return start
    return None


def _main_path(part: Part) -> list[Part]:
    shortcut = _projection(part) if part.kind == "Residual" else None
    return [child for child in part.children if form(child) and child is not shortcut]


def _residual_class(part: Part) -> str:
    forms = [form(child) for child in _main_path(part)]
    if not forms:
        inner = [child.kind for child in part.children if child.kind]
        if inner == ["SqueezeExcite"]:
            return "ResidualSqueezeExcite"
        return "ResidualBlock" if part.convolutions else name_by_ops(part.nodes)
    if _projection(part):
        return "ProjectionBottleneck" if len(forms) > 2 else "ProjectionBlock"
    if any(child.op in POOLS for child in part.children):
        return "DownsampleBlock"
    if forms == ["pointwise", "depthwise", "pointwise"]:
        first = part.convolutions[0].inputs[1]
        is_narrowed = first.has_rank and first.rank > 1 and first.shape[0] < first.shape[1]
        return "Bottleneck" if is_narrowed else "InvertedResidual"
    return "Bottleneck" if forms[:2] == ["pointwise", "spatial"] else "ResidualBlock"


def _other_class(part: Part, is_last: bool) -> str:
    steps = part.children
    if not part.layers:
        return "Activation" if part.kind == FORMULA else "Transform"
    if part.has("ScaledDotProductAttention"):
        return "AttentionBlock" if any(step.kind for step in steps) else "Attention"
    if not part.convolutions or part.has(*_RECURRENT, *_FOURIER):
        return name_by_ops(part.nodes)
    if _is_filter_bank(part):
        return "FilterBank"
    if is_last:
        return "Head"
    if any(step.upsamples for step in steps):
        return "UpBlock"
    if steps[0].downsamples:
        return "DownBlock"
    if len(part.inputs) > 1:
        return "FusionBlock"
    if any(step.op == "Mul" and len(step.inputs) > 1 for step in steps):
        return "GatedBlock"
    return "ConvBlock"


def name_by_ops(nodes: list[Node]) -> str:
    """What to call a block that is not made of convolutions."""
    kinds = {node.kind for node in nodes}
    if not kinds.isdisjoint(_FOURIER):
        return "Spectrogram"
    if not kinds.isdisjoint(_RECURRENT):
        return "RecurrentBlock"
    if "ScaledDotProductAttention" in kinds:
        return "Attention"
    if any(kind.endswith("Linear") or kind in ("MatMul", "Gemm") for kind in kinds):
        return "GatedBlock" if {"Sigmoid", "Mul"} <= kinds else "FeedForward"
    if kinds.intersection(CONVOLUTIONS):
        return "ConvBlock"
    return "Norm" if "Sqrt" in kinds else "Block"


def _is_filter_bank(part: Part) -> bool:
    """Whether all its convolutions are long filters on a single signal."""
    weights = [node.inputs[1].data for node in part.convolutions]
    return bool(weights) and all(
        x is not None and x.shape[1:2] == (1,) and max(x.shape[2:]) >= _SHORTEST_FILTER
        for x in weights
    )


def member_names(owner: Part, last: set[Part]) -> dict[Part, str]:
    """Names for the modules and convolutions in ``owner``. ``last`` are before no convolution."""
    if owner.kind == SEQUENTIAL:
        return {child: str(index) for index, child in enumerate(owner.children)}
    if owner.kind == LAYER:
        return {}
    roles = _roles(owner)
    for child in owner.children:
        if owner.kind and child.op in NORMS:
            roles[child] = "norm"
        elif child not in roles and (child.children or (owner.kind and child.convolutions)):
            roles[child] = _noun(child, owner, child in last)
    roles |= {x: "downsample" for x in roles if x.is_pinned and x.downsamples}
    layers = {tuple(stored_by(x.nodes[-1])): x for x in reversed(owner.children) if x.is_pinned}
    roles = {x: role for x, role in roles.items() if not x.is_pinned or x in layers.values()}
    counts, seen = Counter(roles.values()), Counter[str]()
    names = {}
    for child in owner.children:
        if role := roles.get(child):
            seen[role] += 1
            alone = "backbone" if role == "stage" and not owner.kind else role
            names[child] = f"{role}{seen[role]}" if counts[role] > 1 else alone
    return names


def _roles(owner: Part) -> dict[Part, str]:
    """The names that the papers and the usual implementations give to a known block's layers."""
    path = _main_path(owner)
    names: Sequence[str] = ()
    if owner.kind == "SqueezeExcite":
        path = [child for child in owner.children if child.convolutions or child.op == "Linear"]
        names = ("squeeze", "excite")
    elif owner.kind == "Fire":
        names = ("squeeze", "expand", "expand")
    elif owner.kind == "SPP":
        names = ("reduce", "fuse")[-len(path) :]
    elif owner.kind == "CSPLayer" and path:
        wiring = Wiring(owner.children, owner.outputs)
        starts = [child for child in path if child.inputs[0] in owner.inputs]
        readers = {child: wiring.only_reader(child) for child in starts}
        roles = {x: "bypass" if y and y.op == "Concat" else "reduce" for x, y in readers.items()}
        return roles | {path[-1]: "fuse"}
    elif [form(child) for child in path] == ["pointwise", "depthwise", "pointwise"]:
        is_inverted = class_name(owner, False).startswith("Inverted")
        names = ("expand", "depthwise", "project") if is_inverted else ()
    elif [form(child) for child in path] == ["depthwise", "pointwise"]:
        names = ("depthwise", "pointwise")
    roles = dict(zip(path, names)) if len(path) == len(names) else {}
    if owner.kind == "Residual" and (shortcut := _projection(owner)):
        roles[shortcut] = "shortcut"
    return roles


def _noun(part: Part, owner: Part, is_last: bool) -> str:
    if owner.kind == "Head" and part.kind in ("", LAYER, SEQUENTIAL):
        if part.kind == SEQUENTIAL:
            return "tower"
        if is_last and not part.kind:
            return "predict"
    if part.kind == SEQUENTIAL:
        if owner.kind not in ("", "Backbone", "Neck", "Head", "Stage"):
            return "blocks"
        is_minor = 2 * len(part.layers) < len(owner.layers)
        if is_last and is_minor and not part.downsamples and not owner.kind:
            return "head"
        if all(child.kind in ("", LAYER) for child in part.children):
            is_stem = part.downsamples and part.inputs[0] in owner.inputs and len(part.layers) < 9
            return "stem" if is_stem else "layers"
        return "stage" if part.downsamples else "blocks"
    if part.kind in ("", LAYER):
        if part.upsamples:
            return "upsample"
        if form(part) == "depthwise":
            return "depthwise"
        is_first = owner.kind in ("", "Backbone") and part.inputs[:1] == owner.inputs[:1]
        return "stem" if is_first else "conv"
    if part.kind in _BLOCKS and part.convolutions:
        return "blocks" if owner.kind == "CSPLayer" else "block"
    name = class_name(part, is_last)
    return _MEMBER_NAMES.get(name) or identifier(name, "block")
