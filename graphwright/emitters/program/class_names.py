"""What a person would call a class."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from graphwright.emitters.names import Namespace, identifier
from graphwright.emitters.program import tree as t
from graphwright.emitters.structure import Block
from graphwright.emitters.structure.parts import POOLS, convolution_form, is_strided
from graphwright.emitters.structure.repeats import is_residual_sum
from graphwright.emitters.structure.roles import name_by_ops
from graphwright.ir import Node

_BLAND_CLASSES = ("Layer", "Block", "Self", "Module", "Net", "Model")


def _has(test: Callable[[Node], bool]) -> Callable[[Block], bool]:
    return lambda block: any(map(test, block.nodes()))


_TRAITS: dict[str, Callable[[Block], bool]] = {
    "Strided": _has(is_strided),
    "SE": lambda block: any(child.class_name == "SqueezeExcite" for child in block.walk()),
    "Residual": _has(is_residual_sum),
    "Pooled": _has(lambda node: node.kind in POOLS),
    "Padded": _has(lambda node: node.kind == "Pad"),
    "Depthwise": _has(lambda node: convolution_form(node) == "depthwise"),
    "Gated": _has(lambda node: node.kind in ("Sigmoid", "HardSigmoid")),
    "Clipped": _has(lambda node: node.kind == "Clip"),
}
"""The words that tell classes of one kind apart."""


def class_names(instances: Sequence[Block]) -> Iterator[str]:
    """Names for the class of ``instances``, best first and without end."""
    block = max(instances, key=_fullness)
    usual = Counter(map(_words, instances)).most_common(1)[0][0]
    options = ["".join(usual[-count:]) for count in (1, 2)]
    if re.fullmatch(r"[A-Z][A-Za-z0-9]{0,40}", block.class_name):
        options = [block.class_name]
    elif options[0] in _BLAND_CLASSES:
        options = _by_contents(block) + options
    return itertools.chain(options, (f"{options[0]}{number}" for number in itertools.count(2)))


def _fullness(block: Block) -> tuple[int, ...]:
    """Of mined blocks that share a class, the fullest names it, a projection aside."""
    name = block.class_name
    rank = not name.startswith("Projection"), len(block.items), "Residual" in name
    return rank if block.is_mined else ()


def tell_apart(classes: Mapping[t.Class, Sequence[Block]], names: Namespace) -> None:
    """Where mined classes have one name and a number, say instead how they differ."""
    namesakes: dict[str, dict[t.Class, list[str]]] = defaultdict(dict)
    for module, blocks in classes.items():
        if blocks[0].is_mined:
            traits = [word for word, has in _TRAITS.items() if all(map(has, blocks))]
            namesakes[max(blocks, key=_fullness).class_name][module] = traits
    for name, group in namesakes.items():
        shared = set.intersection(*map(set, group.values()))
        for module in group if len(group) > 1 else ():
            names.release(module.name)
        for module, traits in group.items() if len(group) > 1 else ():
            own = [word for word in traits if word not in shared and word not in name]
            options = ["".join([*own[:count], name]) for count in (1, 2)]
            numbered = (f"{options[-1]}{number}" for number in itertools.count(2))
            free = (x for x in itertools.chain(options, numbered) if x not in names)
            module.name = names.claim(next(free))


def _words(block: Block) -> tuple[str, ...]:
    """The names along a block's path, with a list's in the singular."""
    words = []
    for name, following in itertools.zip_longest(block.path, block.path[1:], fillvalue=""):
        if not name.isdecimal():
            singular = re.sub(
                r"s(_?\d+)?$" if following.isdecimal() else r"(?<=block)\d+$", "", name
            )
            words.append(identifier(singular, "block").title().replace("_", ""))
    return tuple(word if len(word) > 1 else "Block" for word in words) or ("Block",)


def _by_contents(block: Block) -> list[str]:
    """A name for a kind of block that is known by its ops, if this is one."""
    kinds = Counter(node.kind for node in block.nodes())
    is_nameless = any(re.fullmatch(r"blocks?\d*", name) for name in block.path[-2:])
    if kinds["ScaledDotProductAttention"]:
        name = "SelfAttention" if block.path[-1] == "self" else "Attention"
        return ["TransformerLayer"] * is_nameless if kinds["Add"] > 1 else [name]
    if not kinds["Conv"]:
        return [name_by_ops(block.nodes())] * is_nameless
    if (kinds["GlobalAveragePool"] or kinds["ReduceMean"]) and kinds["Mul"] and kinds["Conv"] == 2:
        return ["SqueezeExcite"]
    convolutions = {node.output for node in block.nodes() if node.kind == "Conv"}
    for node in (item for item in block.items if isinstance(item, Node)):
        if node.kind == "Add" and all(value.data is None for value in node.operands):
            if kinds["MaxPool"] or kinds["AveragePool"]:
                return ["DownsampleBlock"]
            return ["ProjectionBlock" if convolutions.issuperset(node.inputs) else "ResidualBlock"]
    return ["ConvLayer" if kinds["Conv"] == 1 else "ConvBlock"]
