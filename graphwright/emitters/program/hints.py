"""What a person would call a value, a size or a layer."""

from __future__ import annotations

import re

from graphwright.emitters.names import identifier
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.naming import is_anonymous, reserved_locals, variable_name
from graphwright.emitters.program.size_names import is_made_up
from graphwright.emitters.program.uses import (
    LONGEST_CHAIN,
    carried,
    is_cell,
    is_hidden,
    use_name,
    weight_role,
)
from graphwright.emitters.structure import Block
from graphwright.emitters.structure.shortcuts import pads_channels
from graphwright.emitters.structure.weights import is_learned
from graphwright.ir import Graph, Node, Sym, Value

_NOUNS = {
    "mask": "Equal Less LessOrEqual Greater GreaterOrEqual And Or Not IsNaN",
    "hidden": "Relu LeakyRelu Gelu Swish HardSwish Elu Tanh PRelu Selu Mish Softplus",
    "cos": "Cos",
    "sin": "Sin",
    "gate": "Sigmoid HardSigmoid",
    "weights": "Softmax",
    "context": "ScaledDotProductAttention",
    "product": "MatMul MatMulInteger Einsum",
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
    "embedded": "QuantizedEmbedding",
    "norm": "ReduceL1 ReduceL2",
    "padded": "Pad",
    "resized": "Resize",
    "joined": "Concat",
    "part": "Split",
    "picked": "Gather GatherElements GatherND",
    "updated": "ScatterND ScatterElements",
    "filled": "ConstantOfShape",
    "noise": "RandomNormalLike RandomUniformLike RandomNormal RandomUniform",
}
_NOUN_OF = {kind: noun for noun, kinds in _NOUNS.items() for kind in kinds.split()}
_WEAK_NOUNS = {
    "Add": "summed",
    "Sub": "difference",
    "Mul": "product",
    "Div": "ratio",
    "Pow": "power",
    "Sqrt": "root",
    "Exp": "exponential",
    "Log": "logarithm",
    "Abs": "magnitude",
    "Reciprocal": "inverse",
    "Where": "chosen",
    "Max": "larger",
    "Min": "smaller",
    "Tile": "tiled",
    "Mod": "remainder",
    "ReduceProd": "product",
    "DFT": "spectrum",
    "STFT": "spectrum",
}
"""These say no more than the op does."""
_LONGEST_LAYER_NAME = 14
"""The result of a layer with a longer name, such as ``input_layernorm``, is called by its noun."""
_CALL_NOUNS = {"pad": "padded", "arange": "positions", "tensor": "constant", "narrow": "kept"}
_BLAND_PORT = re.compile(r"([xy]|in|out|inputs?|outputs?|identity|\w*partitioned_call|)[_\d]*")

_SHORT_SIZES = {"batch_size": "batch", "sequence_length": "seq", "seq_len": "seq"}
_SHORT_SIZES |= {f"{word}_sequence_length": word for word in ("past", "total")}
_SIZES_BY_RANK = {4: ("batch", "channels", "height", "width"), 3: ("batch", "size", "size")}


def value_name(value: Value) -> str:
    """What a value is used as, or else the name of its layer or a noun for its op."""
    if value.producer is not None and pads_channels(value.producer):
        return "shortcut"
    made = variable_name(_made_name(value, LONGEST_CHAIN), "")
    is_input = value.producer is None and value.data is None and not _BLAND_PORT.fullmatch(made)
    if not (is_input or made in ("positions", "cos", "sin")):
        made = use_name(value) or _output_name(value) or made
    return "y" if not made or (made in reserved_locals() and not is_input) else made


def needs_own_line(value: Value, name: str) -> bool:
    """Whether this is a gate that nothing but its name would tell from the others."""
    node = value.made_by("Sigmoid", "HardSigmoid", "Tanh")
    is_gate = name.endswith("_gate") or name == "candidate"
    return is_gate and node is not None and not node.inputs[0].made_by("Split")


def _output_name(value: Value) -> str:
    """The name under which the model returns ``value``, if that says anything."""
    for graph in value.uses:
        if isinstance(graph, Graph):
            given = graph.output_names[graph.outputs.index(value)]
            if given.isidentifier() and not is_anonymous(given):
                name = variable_name(given, "")
                return "" if _BLAND_PORT.fullmatch(name) else name
    return ""


def _made_name(value: Value, depth: int) -> str:
    """A name for what makes ``value``. It keeps its name when it is reshaped, scaled or masked."""
    node = value.producer
    if node is None:
        if value.data is not None and (is_anonymous(value.name) or "/" in value.name):
            return weight_role(value)
        return "" if is_anonymous(value.name) else value.name.rpartition(".")[2]
    if depth and node.kind != "Pad" and (source := carried(node) or _picked_from(node)):
        if name := _made_name(source, depth - 1):
            return name
    elif depth and (name := _combined_name(value, node, depth // 2)):
        return name
    own = node.origin.scope[-1].name if node.origin.scope and is_learned(node) else ""
    if own[:1].isalpha() and node.kind in _NOUN_OF and len(own) <= _LONGEST_LAYER_NAME:
        return own
    return _NOUN_OF.get(node.kind) or _WEAK_NOUNS.get(node.kind, "")


def _picked_from(node: Node) -> Value | None:
    """The tensor that ``node`` takes one fixed entry of."""
    return node.inputs[0] if node.kind == "Gather" and node.inputs[1].scalar is not None else None


def _combined_name(value: Value, node: Node, depth: int) -> str:
    """A name that follows from the operands of ``node``, if one does."""
    if node.kind == "If":
        index = node.outputs.index(value)
        branches = (graph.outputs[index] for graph in node.subgraphs if graph.failure is None)
        return next((_made_name(result, depth) for result in branches if result.producer), "")
    if node.kind == "Split" and len(node.outputs) == 2:
        return ("first", "second")[node.outputs.index(value)]
    if node.kind in ("LSTM", "GRU", "RNN", "TorchRecurrent"):
        return ("sequence", "hidden", "cell")[node.outputs.index(value)]
    if node.kind == "TopK":
        return ("best", "indices")[node.outputs.index(value)]
    if is_cell(value):
        return "cell"
    if is_hidden(value):
        return "hidden"
    if node.kind not in ("Add", "Mul", "Concat") or len(node.inputs) != 2:
        return ""
    if node.kind == "Mul" and node.inputs[0] is node.inputs[1]:
        return "squared"
    names = [_made_name(operand, depth) for operand in node.inputs if operand.data is None]
    if node.kind == "Concat":
        return names[0] if names in (["cos", "cos"], ["sin", "sin"]) else ""
    if node.kind == "Mul" and len(names) == 2:
        if "gate" in names:
            return "gated"
        if "mask" in names:
            return names[names[0] == "mask"] or "masked"
    if len(names) == 1 and names[0] in _NOUN_OF.values():
        return names[0]
    return "scaled" if len(names) == 1 and node.kind == "Mul" else ""


def temporary_name(expr: t.Expr) -> str:
    """What to call a step within the spelling of one node: by the function that it calls."""
    function = expr.function if isinstance(expr, t.Call) else None
    name = function.name if isinstance(function, t.Global | t.Attribute) else ""
    return "spectrum" if name.endswith("fft") else _CALL_NOUNS.get(name, "y")


def state_name(old: Value, new: Value) -> str:
    """What a loop calls a value that it carries, from ``old`` to ``new`` in each step."""
    names = use_name(old), _made_name(new, LONGEST_CHAIN)
    return next((name for name in names if name in ("hidden", "cell", "mask")), "state")


def parameter_name(value: Value, block: Block) -> str:
    """What a module calls an input that is not its first."""
    if value.made_by("Identity"):
        return "weight" if value.rank > 1 else "bias"
    if any(n.kind == "ScaledDotProductAttention" and n.inputs[3] is value for n in value.consumers):
        return "mask"
    name = value_name(value)
    own = [node for node in value.consumers if node in block.items]
    is_added = len(own) == 1 and own[0].kind == "Add" and own[0].output.type == value.type
    return "residual" if is_added and "mask" not in name else name


def layer_name(class_name: str, node: Node) -> str:
    """What to call a layer that has no name: by its part in an attention, else by its class."""
    value = node.output
    while (user := value.only_consumer) is not None and carried(user) is value:
        value = user.output
    if user is not None and user.kind == "ScaledDotProductAttention":
        return ("query", "key", "value", "mask")[user.inputs.index(value)]
    name = identifier(re.sub(r"^Quant(?=[A-Z])|[123]d$", "", class_name), "layer")
    return "norm" if name.endswith("norm") else name


def size_name(value: Value, axis: int) -> str:
    size = value.shape[axis]
    name = size.name if isinstance(size, Sym) else None
    if name is not None and name.isidentifier() and not is_made_up(name):
        return variable_name(_SHORT_SIZES.get(name, name.replace("sequence_length", "seq")), "size")
    if name is None and "seq" in str(size):
        return "length"
    return _SIZES_BY_RANK[value.rank][axis] if value.rank in _SIZES_BY_RANK else "size"
