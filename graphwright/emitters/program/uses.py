"""Names for values by what they are used as."""

from __future__ import annotations

from collections.abc import Iterator

from graphwright.emitters.names import identifier
from graphwright.emitters.structure.weights import is_vector
from graphwright.ir import Node, Role, Value
from graphwright.ir.types import BOOL

LONGEST_CHAIN = 8
"""How many steps a value looks back or ahead for a name."""

_FARTHEST_CANDIDATE = 4
"""How many nodes lie between a GRU's reset gate and the tanh of its candidate, at most."""

_CONVERSIONS = ("Expand", "Cast", "Quantize", "FakeQuantize", "DynamicFakeQuantize")
_LAYERS = ("Conv", "ConvTranspose", "Linear", "MatMul", "Gemm", "Einsum")
_SIGMOIDS = ("Sigmoid", "HardSigmoid")


def _by_operand(table: dict[str, str]) -> dict[tuple[str, int], str]:
    """Spread a table with several ops in a row, and a word or a dash for each operand."""
    return {
        (kind, index): word
        for kinds, words in table.items()
        for kind in kinds.split()
        for index, word in enumerate(words.split())
        if word != "-"
    }


_OPERANDS = _by_operand(
    {
        "ScaledDotProductAttention": "query key value mask",
        "Gather GatherElements GatherND ScatterND ScatterElements": "- indices",
        "Cos Sin": "angles",
        "Softmax LogSoftmax": "scores",
        "Where": "mask",
        "LSTM GRU RNN": "- - - - lengths hidden cell",
        "TorchRecurrent": "- lengths hidden cell",
    }
)
_STORED_OPERANDS = _OPERANDS | _by_operand(
    {
        "Conv ConvTranspose": "- filters bias",
        "Linear Gemm": "- projection bias",
        "MatMul Einsum": "projection projection",
        "Gather GatherElements GatherND": "table",
        "LayerNormalization RMSNormalization": "- gamma beta",
        "GroupNormalization InstanceNormalization": "- gamma beta",
        "BatchNormalization": "- gamma beta running_mean running_var",
        "LSTM GRU RNN": "- weight_ih weight_hh bias",
        "QuantizeLinear DequantizeLinear": "codes scale zero_point",
        "PRelu": "- slope",
        "Mul": "scale scale",
        "Div": "dividend divisor",
        "Add": "shift shift",
        "Sub": "offset offset",
        "Pow": "base exponent",
        "Where": "- fill fill",
        "Equal": "candidates candidates",
        "Less LessOrEqual Greater GreaterOrEqual": "threshold threshold",
        "And Or": "mask mask",
        "Max": "floor floor",
        "Min": "ceiling ceiling",
        "GridSample": "- grid",
    }
)


def carried(node: Node) -> Value | None:
    """The operand that ``node`` only rearranges, converts or scales."""
    if _converts(node) or node.kind in ("Slice", "Pad", "Clip", "Neg"):
        return node.inputs[0]
    if not node.op.elementwise or node.outputs[0].dtype == BOOL:
        return None
    varying = [
        value for value in node.operands if value.scalar is None and not value.made_by("Dims")
    ]
    return varying[0] if len(node.operands) > len(varying) == 1 else None


def _converts(node: Node) -> bool:
    return node.op.rearranges or node.op.idle or node.kind in _CONVERSIONS


def _source(value: Value) -> Value:
    """What ``value`` was before it was rearranged, converted or clipped."""
    for _ in range(LONGEST_CHAIN):
        node = value.producer
        if node is None or not (_converts(node) or node.kind == "Clip"):
            break
        value = node.inputs[0]
    return value


def _uses(value: Value, depth: int = LONGEST_CHAIN) -> Iterator[tuple[Node, Value]]:
    """The nodes that compute with ``value``, each with the form in which it gets there."""
    for node in value.consumers[:LONGEST_CHAIN]:
        is_joined = node.kind == "Concat" and (
            value.dtype.kind == "i" or node.inputs == [value] * 2
        )
        if depth and (is_joined or (_converts(node) and node.inputs[0] is value)):
            yield from _uses(node.outputs[0], depth // 2 if len(value.uses) > 1 else depth - 1)
        elif node.kind != "Dims" and value in node.inputs:
            yield node, value


def use_name(value: Value) -> str:
    """What ``value`` is to all that use it, if they agree."""
    if name := _gru_gate(value):
        return name
    names = {_operand_name(node, operand) for node, operand in _uses(value)}
    return names.pop() if len(names) == 1 else ""


def _operand_name(node: Node, value: Value) -> str:
    if node.kind == "Mul":
        return _rotary_factor(node, value) or _gate_factor(node, value)
    if node.kind in (*_SIGMOIDS, "Tanh") and value.made_by("Split", "Slice"):
        return use_name(node.output)
    return _OPERANDS.get((node.kind, node.inputs.index(value)), "")


def weight_role(value: Value) -> str:
    """What a stored tensor is to the first node that computes with it, if that says anything."""
    for node, operand in _uses(value):
        role = _STORED_OPERANDS.get((node.kind, node.inputs.index(operand)), "")
        if role in ("scale", "projection") and use_name(node.outputs[0]) == "angles":
            return "frequencies"
        if node.kind == "Mul":
            return _rotary_factor(node, operand) or role
        if node.kind == "Add":
            return _term_role(operand, _other(node, operand))
        if node.kind == "Concat" and value.role is Role.PARAMETER:
            return "tokens" if operand.has_rank and operand.rank == 3 else ""
        return role
    return ""


def follows(node: Node) -> str:
    """The op, in snake case, whose result ``node`` scales or shifts."""
    for _ in range(LONGEST_CHAIN):
        computed = [value for value in node.operands if value.data is None]
        if len(computed) != 1 or (maker := _source(computed[0]).producer) is None:
            break
        if maker.kind not in ("Mul", "Add"):
            return identifier(maker.kind, "")
        node = maker
    return ""


def _term_role(term: Value, other: Value) -> str:
    if term.has_rank and not is_vector(term):
        is_sequence = other.has_rank and other.rank == 3 and term.role is Role.PARAMETER
        return "position_embedding" if is_sequence else "offset"
    return "bias" if _source(other).made_by(*_LAYERS) else "shift"


def _other(node: Node, value: Value) -> Value:
    return node.inputs[node.inputs[0] is value]


def _other_product(product: Node) -> Node | None:
    """The product that this one is added to."""
    total = product.output.only_consumer
    if total is None or total.kind != "Add":
        return None
    return _other(total, product.output).made_by("Mul")


def _rotated(value: Value) -> Value | None:
    """``x``, if ``value`` is its halves swapped and the first of them negated."""
    joined = _source(value).made_by("Concat")
    negated = joined.inputs[0].made_by("Neg") if joined and len(joined.inputs) == 2 else None
    half = negated.inputs[0].made_by("Slice", "Split") if negated else None
    return half.inputs[0] if half else None


def _rotary_factor(product: Node, factor: Value) -> str:
    """Which factor this is in ``x * cos + rotate_half(x) * sin``, if any."""
    other, twin = _other(product, factor), _other_product(product)
    if twin is None:
        return ""
    if _rotated(other) in twin.inputs:
        return "sin"
    return "cos" if other in map(_rotated, twin.inputs) else ""


def _activated(product: Node | None, *kinds: str) -> Node | None:
    """The node of one of these kinds that makes a factor of ``product``."""
    makers = (_source(value).made_by(*kinds) for value in product.inputs) if product else ()
    return next(filter(None, makers), None)


def is_cell(value: Value) -> bool:
    """Whether ``value`` is ``forget_gate * cell + input_gate * candidate``, as in an LSTM."""
    total = _source(value).made_by("Add")
    products = [term.made_by("Mul") for term in total.inputs] if total else []
    is_gated = all(_activated(product, *_SIGMOIDS) for product in products)
    return is_gated and any(_activated(product, "Tanh") for product in products)


def _gate_factor(product: Node, factor: Value) -> str:
    """Which factor this is in the equations of an LSTM, if any."""
    is_gate, squashed = _source(factor).made_by(*_SIGMOIDS), _activated(product, "Tanh")
    total = product.output.only_consumer
    if total is not None and total.kind == "Add" and is_cell(total.output):
        if squashed:
            return "input_gate" if is_gate else "candidate"
        return "forget_gate" if is_gate else "cell"
    return "output_gate" if is_gate and squashed and is_cell(squashed.inputs[0]) else ""


def is_hidden(value: Value) -> bool:
    """Whether ``value`` is ``output_gate * tanh(cell)``, as in an LSTM."""
    product = value.made_by("Mul")
    return product is not None and any(
        _gate_factor(product, factor) == "output_gate" for factor in product.inputs
    )


def _gru_gate(value: Value) -> str:
    """A GRU's update gate weighs two terms, and its reset gate a term of the candidate."""
    part = value.made_by("Split", "Slice")
    if not _source(part.inputs[0] if part else value).made_by(*_SIGMOIDS):
        return ""
    for node in value.consumers[:LONGEST_CHAIN]:
        if node.kind == "Sub" and node.inputs[0].scalar == 1:
            return "update_gate" if any(x.kind == "Mul" for x in node.output.consumers) else ""
    user = value.only_consumer
    if user is None or user.kind != "Mul" or _activated(user, "Tanh") or _gate_factor(user, value):
        return ""
    for _ in range(_FARTHEST_CANDIDATE):
        if (user := user.outputs[0].only_consumer) is None or not user.outputs:
            break
        if user.kind == "Tanh":
            return "reset_gate"
    return ""
