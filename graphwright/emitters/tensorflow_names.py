"""The layers that TensorFlow's names for tensors speak of, in whichever format they arrive.

TensorFlow names a tensor after its layer and the operations that made or read it, as in
``model/conv2d_7/BiasAdd/ReadVariableOp``. Its converter joins the names of fused operations with
semicolons, among them those of other layers that happen to share a constant.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from graphwright.emitters.names import identifier
from graphwright.ir import Node, Value

Path = tuple[str, ...]

LONGEST_NAME = 2048
_DEEPEST = 8
_WRAPPERS = re.compile(r"(Stateful)?PartitionedCall(_\d+)?|import|\.ATTRIBUTES|VARIABLE_VALUE|")
_CALL = re.compile(r"(jax2tf|pjit)_\w*|(model|sequential|functional)(_\d+)?")
"""A level that stands for a whole model or a traced function, and so for no layer."""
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
_LAST_LEVEL = re.compile(r"(?<=/)[A-Z][^/;]*(?=;|$)")
"""At the end of a name, a capital starts an operation, be it one that is not listed here."""
_ANONYMOUS = re.compile(
    r"(arith|std|tfl?)\..*|onnx_tf_prefix_[A-Za-z]+_\d+"
    r"|(unknown|Const|Variable|Identity|tensor|jax2tf_\w+)?[_\d]*",
    re.DOTALL,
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


def is_tensor_name(name: str) -> bool:
    """Whether ``name`` has TensorFlow's form. PyTorch's exporter starts its own with a slash."""
    return "/" in name and not name.startswith("/")


def layer_paths(node: Node, names: Iterable[str]) -> list[Path]:
    """The modules in the first of ``names`` that has any, the likeliest for ``node`` first."""
    is_depthwise = node.kind == "Conv" and node.attrs["group"] > 1
    own = re.compile(_OWN_OPERATION.get("depthwise" if is_depthwise else node.kind, ""))
    for name in names:
        parts = [_levels(part) for part in name[:LONGEST_NAME].split(";")]
        found = [(path, own.match(levels[-1])) for levels in parts if (path := _module(levels))]
        if found:
            mentions = Counter(path for path, _ in found)
            found.sort(key=lambda pair: (not pair[1], -mentions[pair[0]]))
            return [path for path, _ in found]
    return []


def own_layer(node: Node, weights: Sequence[Value]) -> str:
    """The layer that ``node`` was part of, in a model that was converted from TensorFlow.

    A bias is asked last, since converters share one vector of zeros among layers.
    """
    names = [weight.name for weight in weights]
    names.insert(1, node.origin.name)
    for name in filter(is_tensor_name, names):
        paths = layer_paths(node, [_LAST_LEVEL.sub(_known_operation, name[:LONGEST_NAME])])
        if paths and not _CALL.fullmatch(paths[0][-1]):
            return paths[0][-1]
    return ""


def _known_operation(level: re.Match[str]) -> str:
    return level[0] if _NO_MODULE.fullmatch(level[0].partition(":")[0]) else "Identity"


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
