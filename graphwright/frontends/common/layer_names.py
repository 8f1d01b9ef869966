"""Names for weights in the form of a ``state_dict``'s keys, from TensorFlow's names for tensors.

TensorFlow names a tensor after its layer and the operations that made or read it, as in
``model/conv2d_7/BiasAdd/ReadVariableOp``. Its converter joins the names of fused operations with
semicolons, among them those of other layers that happen to share a constant.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from graphwright.emitters.names import Namespace, identifier
from graphwright.ir import Graph, Node, Role, Value

Path = tuple[str, ...]

_LONGEST_NAME = 2048
_DEEPEST = 8
_LARGEST_MODULE = 12
"""A module with more layers than this, and with most of them, is the model's backbone."""
_KEY = re.compile(r"\w+(\.\w+)*\.(weight|bias|running_mean|running_var)(_[a-z0-9_]+)?", re.ASCII)
_WRAPPERS = re.compile(r"(Stateful)?PartitionedCall(_\d+)?|import|\.ATTRIBUTES|VARIABLE_VALUE|")
_MODEL = re.compile(r"(model|sequential|functional)(_\d+)?")
_VARIABLES = (
    r"(?i:(depthwise_|pointwise_|recurrent_)?(kernel|weights?|filters?|bias(es)?)"
    r"|alpha|beta|gamma|embeddings|moving_mean|moving_variance)"
)
_OPERATIONS = (
    r"Conv[123]D(Backprop\w+|_bias)?|conv1d(?=$)|convolution|conv_transpose|conv2d_transpose(?=$)"
    r"|depthwise(_bias)?|separable_conv2d(?=$)|(Batch)?MatMul(V\d|_bias)?|Tensordot|[Ee]insum|BiasAdd"
    r"|FusedBatchNorm(V\d)?|batchnorm|ReadVariableOp|resource|read|Read|Identity|Const|Cast|Reshape"
    r"|Shape|Squeeze|ExpandDims|[Tt]ranspose|Gather(V2)?|embedding_lookup|Relu6?|Neg|[Aa]dd(V2)?|[Mm]ul"
    r"|[Ss]ub|truediv|[xy]"
)
_NO_MODULE = re.compile(rf"({_VARIABLES}|{_OPERATIONS})(_?\d+)*")
_ANONYMOUS = re.compile(
    r"(arith|std|tfl?)\..*|(unknown|Const|Variable|Identity|tensor|jax2tf_\w+)?[_\d]*", re.DOTALL
)
_OWN_OPERATION = {
    "Conv": r"Conv[123]D|conv1d|convolution",
    "ConvTranspose": r".*transpose|Conv[23]DBackprop",
    "depthwise": r"depthwise",
    "MatMul": r"MatMul|Tensordot",
    "Linear": r"MatMul|Tensordot",
    "Gemm": r"MatMul|Tensordot",
}
"""For each layer, how the operation starts that tells its name from those fused with it."""
_SLOTS: dict[str, tuple[str, ...]] = {
    "BatchNormalization": ("weight", "bias", "running_mean", "running_var"),
    **dict.fromkeys(["LSTM", "GRU", "RNN"], ("weight_ih", "weight_hh", "bias")),
}


class _Layer(NamedTuple):
    path: Path
    slots: dict[Value, str]
    is_module: bool
    """Whether PyTorch has a class for it. Other weights are members of the module around."""


def name_weights(graph: Graph) -> None:
    """Rename each layer's weights, as in ``conv2d_7.weight``. Those with such names keep them."""
    layers = list(_layers(graph))
    paths = _without_wrappers([layer.path for layer in layers])
    paths = _without_lone_layers(paths)
    modules = [path for path, layer in zip(paths, layers) if layer.is_module]
    holders = {path[:depth] for path in modules for depth in range(1, len(path))}
    kept = (value.name.rpartition(".")[0] for value in graph.constants if _is_key(value))
    names = Namespace(kept, expected=map(".".join, paths))
    for path, layer in zip(paths, layers):
        if path and layer.is_module:
            module = names.claim(".".join((*path, "layer") if path in holders else path))
        for value, slot in layer.slots.items():
            if not path:
                value.name = ""
            elif layer.is_module:
                value.name = f"{module}.{slot}"
            else:
                value.name = names.claim("_".join((*path, slot)))


def _is_key(value: Value) -> bool:
    return len(value.name) < _LONGEST_NAME and bool(_KEY.fullmatch(value.name))


def _layers(graph: Graph) -> Iterator[_Layer]:
    seen: set[Value] = set()
    taken: set[Path] = set()
    for node in graph.walk():
        slots = {v: slot for v, slot in _slots(node) if v not in seen and not _is_key(v)}
        if slots:
            seen.update(slots)
            paths = _candidates(node, next(iter(slots)))
            path = next((path for path in paths if path not in taken), paths[0] if paths else ())
            taken.add(path)
            yield _Layer(path, slots, _is_module(node))


def _is_module(node: Node) -> bool:
    return node.kind == "Gather" or (bool(node.op.weights) and node.kind != "Einsum")


def _slots(node: Node) -> Iterator[tuple[Value, str]]:
    """The weights that ``node`` computes with, and what PyTorch would call each."""
    if node.kind == "DequantizeLinear" or node.op.rearranges or node.kind == "Cast":
        return
    usual = ("bias",) if node.kind in ("Add", "Sub") else ("weight", "bias")
    weights = []
    for index, operand in enumerate(node.inputs):
        stored = operand and _stored(operand)
        is_layers = index in node.op.weights or node.kind == "BatchNormalization"
        if stored and (is_layers or stored.role is Role.PARAMETER):
            weights.append(stored)
    for index, stored in enumerate(weights):
        slots = _SLOTS.get(node.kind, usual)
        yield stored, slots[index] if index < len(slots) else f"weight_{index}"


def _stored(value: Value) -> Value | None:
    """The constant that ``value`` is, once it has been dequantised and rearranged."""
    while (node := value.producer) is not None:
        if not (node.op.rearranges or node.kind in ("DequantizeLinear", "Cast")):
            return None
        value = node.inputs[0]
    return value if value.role in (Role.PARAMETER, Role.BUFFER) else None


def _candidates(node: Node, weight: Value) -> list[Path]:
    """The modules that the weight's name or else the node's speaks of, the likeliest first."""
    is_depthwise = node.kind == "Conv" and node.attrs["group"] > 1
    own = re.compile(_OWN_OPERATION.get("depthwise" if is_depthwise else node.kind, ""))
    for name in (weight.name, node.origin.name):
        parts = [_levels(part) for part in name[:_LONGEST_NAME].split(";")]
        parts.sort(key=lambda levels: not (levels and own.match(levels[-1])))
        if paths := [path for levels in parts if (path := _module(levels))]:
            return paths
    return []


def _levels(name: str) -> list[str]:
    name = re.sub(r"(_dequantize\d*|_densify\d*|:\d+)+$", "", name)
    levels = [level for level in name.split("/") if not _WRAPPERS.fullmatch(level)]
    return [] if len(levels) == 1 and _ANONYMOUS.fullmatch(levels[0]) else levels


def _module(levels: list[str]) -> Path:
    """The levels before the operations' and the variable's.

    A layer may have the name of an operation, as ``conv1d`` has, so the last level that can be a
    layer's is kept if nothing else is.
    """
    end = len(levels)
    while end and _NO_MODULE.fullmatch(levels[end - 1]):
        if end < len(levels) and _is_default_layer_name(levels, end - 1):
            break
        end -= 1
    return tuple(identifier(level, "layer") for level in levels[:end][-_DEEPEST:])


def _is_default_layer_name(levels: list[str], index: int) -> bool:
    """Keras calls some layers after their operation, which then stands once more inside them."""
    name, outer = levels[index], levels[index - 1] if index else ""
    is_layer = re.fullmatch(r"conv1d|conv2d_transpose|separable_conv2d|embeddings", name)
    return bool(is_layer) and "conv" not in outer.lower()


def _without_lone_layers(paths: list[Path]) -> list[Path]:
    """A module that holds just one layer is that layer."""
    sizes = Counter(path[:depth] for path in paths for depth in range(1, len(path) + 1))
    return [path[:-1] if sizes[path[:-1]] == 1 else path for path in paths]


def _without_wrappers(paths: list[Path]) -> list[Path]:
    """Drop the outer levels that hold most of the layers, such as the model's own name."""
    while firsts := Counter(path[0] for path in paths if len(path) > 1):
        ((first, count),) = firsts.most_common(1)
        total = sum(map(bool, paths))
        is_backbone = 2 * count > total and count > _LARGEST_MODULE
        if not (count == total or is_backbone or _MODEL.fullmatch(first)):
            break
        paths = [path[1:] if len(path) > 1 and path[0] == first else path for path in paths]
    return paths
