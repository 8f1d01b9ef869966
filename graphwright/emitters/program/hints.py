"""What a person would call a value, a size or a class."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from graphwright.emitters.names import identifier
from graphwright.emitters.program.naming import is_anonymous, reserved_locals, variable_name
from graphwright.emitters.structure import Block
from graphwright.emitters.structure.shortcuts import pads_channels
from graphwright.emitters.structure.weights import is_learned
from graphwright.ir import Node, Sym, Value

_NOUNS = {
    "mask": "Equal Less LessOrEqual Greater GreaterOrEqual And Or Not IsNaN",
    "hidden": "Relu LeakyRelu Gelu Swish HardSwish Elu Tanh",
    "cos": "Cos",
    "sin": "Sin",
    "gate": "Sigmoid HardSigmoid",
    "weights": "Softmax",
    "context": "ScaledDotProductAttention",
    "product": "MatMul MatMulInteger",
    "positions": "Range",
    "indices": "NonZero ArgMax ArgMin",
    "total": "ReduceSum CumSum",
    "mean": "ReduceMean",
    "largest": "ReduceMax",
    "smallest": "ReduceMin",
    "pooled": "MaxPool AveragePool GlobalAveragePool GlobalMaxPool",
    "normed": "LayerNormalization RMSNormalization BatchNormalization GroupNormalization",
    "features": "Conv ConvTranspose QuantConv QuantConvTranspose",
    "projected": "Linear QuantizedLinear QuantLinear",
    "resized": "Resize",
    "joined": "Concat",
    "part": "Split",
    "picked": "Gather GatherElements GatherND",
    "updated": "ScatterND ScatterElements",
    "filled": "ConstantOfShape",
    "noise": "RandomNormalLike RandomUniformLike RandomNormal RandomUniform",
}
_NOUN_OF = {kind: noun for noun, kinds in _NOUNS.items() for kind in kinds.split()}
_LONGEST_CHAIN = 8
"""How many steps back a value looks for a name to keep."""

_SHORT_SIZES = {"batch_size": "batch", "sequence_length": "seq", "seq_len": "seq"}
_SHORT_SIZES |= {f"{word}_sequence_length": word for word in ("past", "total")}
_SIZES_BY_RANK = {4: ("batch", "channels", "height", "width"), 3: ("batch", "size", "size")}
_BLAND_CLASSES = ("Layer", "Block", "Self", "Module", "Net", "Model")


def value_name(value: Value) -> str:
    """The name of its layer or a noun for its op. A value keeps its name when it is reshaped."""
    if value.producer is not None and pads_channels(value.producer):
        return "shortcut"
    for _ in range(_LONGEST_CHAIN):
        node = value.producer
        if node is None or not (carried := _carried(node)):
            break
        value = carried
    node = value.producer
    if node is None:
        name = "" if is_anonymous(value.name) else value.name.rpartition(".")[2]
    else:
        own = node.origin.scope[-1].name if node.origin.scope and is_learned(node) else ""
        is_layer = own[:1].isalpha() and node.kind in _NOUN_OF
        name = own if is_layer else _NOUN_OF.get(node.kind, "")
    name = variable_name(name, "y")
    return "y" if name in reserved_locals() else name


def _carried(node: Node) -> Value | None:
    """The operand that ``node`` only rearranges, converts or scales."""
    if node.op.rearranges or node.kind in ("Slice", "Pad", "Expand", "Cast", "Dropout"):
        return node.inputs[0]
    if node.kind in ("Quantize", "FakeQuantize", "DynamicFakeQuantize"):
        return node.inputs[0]
    varying = [
        value for value in node.operands if value.scalar is None and not value.made_by("Dims")
    ]
    return varying[0] if node.op.elementwise and len(node.operands) > len(varying) == 1 else None


def parameter_name(value: Value, block: Block) -> str:
    """What a module calls an input that is not its first."""
    if any(n.kind == "ScaledDotProductAttention" and n.inputs[3] is value for n in value.consumers):
        return "mask"
    name = value_name(value)
    own = [node for node in value.consumers if node in block.items]
    is_added = len(own) == 1 and own[0].kind == "Add" and own[0].output.type == value.type
    return "residual" if is_added and "mask" not in name else name


def layer_name(class_name: str, node: Node) -> str:
    """What to call a layer that has no name: by its part in an attention, else by its class."""
    value = node.output
    while (user := value.only_consumer) is not None and _carried(user) is value:
        value = user.output
    if user is not None and user.kind == "ScaledDotProductAttention":
        return ("query", "key", "value", "mask")[user.inputs.index(value)]
    name = identifier(re.sub(r"^Quant(?=[A-Z])|[123]d$", "", class_name), "layer")
    return "norm" if name.endswith("norm") else name


def size_name(value: Value, axis: int) -> str:
    size = value.shape[axis]
    name = size.name if isinstance(size, Sym) else None
    if name is not None and name.isidentifier() and not re.match(r"unk_|s\d+$", name):
        return variable_name(_SHORT_SIZES.get(name, name.replace("sequence_length", "seq")), "size")
    if name is None and "seq" in str(size):
        return "length"
    return _SIZES_BY_RANK[value.rank][axis] if value.rank in _SIZES_BY_RANK else "size"


def class_names(instances: Sequence[Block]) -> Iterator[str]:
    """Names for the class of ``instances``, best first and without end."""
    block = instances[0]
    usual = Counter(map(_words, instances)).most_common(1)[0][0]
    options = ["".join(usual[-count:]) for count in (1, 2)]
    if re.fullmatch(r"[A-Z][A-Za-z0-9]{0,40}", block.class_name):
        options = [block.class_name]
    elif options[0] in _BLAND_CLASSES:
        options = _by_contents(block) + options
    return itertools.chain(options, (f"{options[0]}{number}" for number in itertools.count(2)))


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
    if kinds["ScaledDotProductAttention"]:
        name = "SelfAttention" if block.path[-1] == "self" else "Attention"
        return [] if kinds["Add"] > 1 else [name]
    if not kinds["Conv"]:
        return []
    if (kinds["GlobalAveragePool"] or kinds["ReduceMean"]) and kinds["Mul"] and kinds["Conv"] == 2:
        return ["SqueezeExcite"]
    convolutions = {node.output for node in block.nodes() if node.kind == "Conv"}
    for node in (item for item in block.items if isinstance(item, Node)):
        if node.kind == "Add" and all(value.data is None for value in node.operands):
            if kinds["MaxPool"] or kinds["AveragePool"]:
                return ["DownsampleBlock"]
            return ["ProjectionBlock" if convolutions.issuperset(node.inputs) else "ResidualBlock"]
    return ["ConvLayer" if kinds["Conv"] == 1 else "ConvBlock"]
