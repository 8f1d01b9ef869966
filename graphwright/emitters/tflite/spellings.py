"""The builtin operators for each op. LiteRT's kernels set the dtypes and the ranks."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.emitters.tflite.indices import is_counter, narrow
from graphwright.emitters.tflite.model import MOVES, TENSOR_TYPES, Quantization, Tensor
from graphwright.emitters.tflite.writer import FLOATS, NUMBERS, WIDE, Writer, spelling
from graphwright.ir import Dim, Node, TensorType, Value, dims
from graphwright.ir.ops.randomness import seed_bits
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.ops.slicing import ENDLESS, pad_amounts, slice_spans
from graphwright.ir.types import BOOL, FLOAT32, INT32, INT64, Ints

INT8, UINT8, INT16 = map(np.dtype, ("int8", "uint8", "int16"))
_MOVABLE = (*WIDE, INT8, UINT8, INT16)


def _plain(builtins: dict[str, str], **limits: Any) -> None:
    def spell(w: Writer, node: Node) -> None:
        w.add(builtins[node.kind], node.inputs, node.output)

    spelling(*builtins, **limits)(spell)


_plain(
    {
        kind: kind.upper()
        for kind in [
            "Abs",
            "Floor",
            "Ceil",
            "Round",
            "Sqrt",
            "Exp",
            "Log",
            "Sin",
            "Cos",
            "Tanh",
            "Sign",
        ]
    }
)
_plain({"Relu": "RELU", "Sigmoid": "LOGISTIC", "HardSwish": "HARD_SWISH"})
_plain({"Neg": "NEG"}, dtypes=NUMBERS)
_plain({"Not": "LOGICAL_NOT"}, dtypes=[BOOL])
_plain({"Add": "ADD", "Sub": "SUB", "Mul": "MUL"}, dtypes=NUMBERS, rank=5)
_plain({"Max": "MAXIMUM", "Min": "MINIMUM"}, dtypes=NUMBERS, rank=5)
_plain({"Div": "DIV"}, dtypes=[FLOAT32, INT32], rank=5)
_plain({"And": "LOGICAL_AND", "Or": "LOGICAL_OR"}, dtypes=[BOOL], rank=4)
_plain({"BitwiseXor": "BITWISE_XOR"}, dtypes=[INT32], rank=4)
_plain({"Equal": "EQUAL"}, dtypes=WIDE, rank=4)
_plain({"Less": "LESS", "LessOrEqual": "LESS_EQUAL"}, dtypes=NUMBERS, rank=4)
_plain({"Greater": "GREATER", "GreaterOrEqual": "GREATER_EQUAL"}, dtypes=NUMBERS, rank=4)
_plain({"Where": "SELECT_V2"}, dtypes=WIDE, rank=4)
_plain({"Mod": "FLOOR_MOD"}, dtypes=NUMBERS, rank=4, supports=lambda x: not x.attrs["fmod"])
_plain({"PRelu": "PRELU"}, rank=4, supports=lambda x: x.inputs[0].shape == x.output.shape)
_plain({"Cast": "CAST"}, dtypes=TENSOR_TYPES)
_plain({"BitCast": "BITCAST"}, dtypes=[FLOAT32, INT32])
_plain(
    {"Pow": "POW"},
    rank=4,
    supports=lambda x: x.inputs[1].dtype == FLOAT32 and x.inputs[1].scalar not in (1, 2, 3),
)

_CLIPS = {(0, 6): "RELU6", (-1, 1): "RELU_N1_TO_1"}


def _clip_builtin(node: Node) -> str | None:
    x, low, high = node.inputs
    return (
        _CLIPS.get((low and low.scalar, high and high.scalar))
        if x.rank == node.output.rank
        else None
    )


@spelling("Clip", supports=lambda node: _clip_builtin(node) is not None)
def clip(w: Writer, node: Node) -> None:
    w.add(_clip_builtin(node) or "", node.inputs[:1], node.output)


@spelling("LeakyRelu")
def leaky_relu(w: Writer, node: Node) -> None:
    w.add("LEAKY_RELU", node.inputs, node.output, Alpha=node.attrs["alpha"])


@spelling("Elu", supports=lambda node: node.attrs["alpha"] == 1)
def elu(w: Writer, node: Node) -> None:
    w.add("ELU", node.inputs, node.output)


@spelling("Gelu")
def gelu(w: Writer, node: Node) -> None:
    w.add("GELU", node.inputs, node.output, Approximate=node.attrs["approximate"] == "tanh")


@spelling("Atan")
def atan(w: Writer, node: Node) -> None:
    x = node.inputs[0]
    ones = w.add("FILL", [w.vector(x.shape), np.float32(1)], w.blank(FLOAT32, x.shape))
    w.add("ATAN2", [x, ones], node.output)


@spelling("Softmax", supports=lambda node: node.attrs["axis"] == node.output.rank - 1)
def softmax(w: Writer, node: Node) -> None:
    w.add("SOFTMAX", node.inputs, node.output, Beta=1.0)


@spelling(
    "Linear", supports=lambda node: node.inputs[1].data is not None and node.inputs[1].data.size > 0
)
def fully_connected(w: Writer, node: Node) -> None:
    w.add("FULLY_CONNECTED", node.inputs, node.output, KeepNumDims=node.output.rank != 2)


@spelling("MatMul", rank=5, supports=lambda node: min(x.rank for x in node.inputs) > 1)
def batch_matmul(w: Writer, node: Node) -> None:
    a, b = node.inputs
    turn = b.made_by("Transpose")
    is_turned = bool(turn and turn.attrs["perm"] == (*range(b.rank - 2), b.rank - 1, b.rank - 2))
    w.add("BATCH_MATMUL", [a, turn.inputs[0] if is_turned else b], node.output, AdjY=is_turned)


_FILTER_ORDERS = {
    "CONV_2D": (0, 2, 3, 1),
    "DEPTHWISE_CONV_2D": (1, 2, 3, 0),
    "TRANSPOSE_CONV": (1, 2, 3, 0),
    "CONV_3D": (2, 3, 4, 1, 0),
}


def _transposed(w: Writer, x: Value, perm: Ints) -> Tensor:
    tensor = w.tensor(x)
    if tensor.data is None:
        y = w.blank(x.dtype, [x.shape[axis] for axis in perm])
        return w.add("TRANSPOSE", [x, w.vector(perm)], y)
    turned = Tensor.of(tensor.data.transpose(perm), tensor.name)
    turned.half = None if tensor.half is None else tensor.half.transpose(perm)
    return turned


@spelling("tflite.Layer")
def layer(w: Writer, node: Node) -> None:
    builtin, operands = node.attrs["builtin"], node.inputs[:1]
    if builtin in _FILTER_ORDERS:
        x, weight, bias = node.inputs
        operands = [x, _transposed(w, weight, _FILTER_ORDERS[builtin]), bias]
    if builtin == "TRANSPOSE_CONV":
        operands = [w.vector(node.output.shape), operands[1], x, bias]
    if builtin.startswith("RESIZE"):
        operands.append(w.vector(node.output.shape[1:3]))
    w.add(builtin, operands, node.output, **dict(node.attrs["options"]))


def _quantization(node: Node, shift: int = 0) -> Quantization:
    return Quantization((node.attrs["scale"],), (node.attrs["zero_point"] + shift,))


@spelling("tflite.Quantize")
def quantize(w: Writer, node: Node) -> None:
    """The integer kernels are int8's, so uint8 codes are converted from and to those."""
    x = w.tensor(node.inputs[0])
    if node.output.dtype == UINT8:
        x = w.add("QUANTIZE", [x], x.like(INT8, _quantization(node, -128)))
    w.add("QUANTIZE", [x], node.output).quantization = _quantization(node)


def _comes_from_outside(w: Writer, x: Tensor) -> bool:
    maker = w.producers.get(x)
    return maker.name == "READ_VARIABLE" if maker else x in w.subgraphs[0].inputs


@spelling("tflite.Dequantize", dtypes=[INT8, UINT8, INT16])
def dequantize(w: Writer, node: Node) -> None:
    """A tensor has one quantisation. Codes that are read with another take plain arithmetic."""
    x = source = w.tensor(node.inputs[0])
    while source in w.producers and w.producers[source].name in MOVES:
        source = w.producers[source].inputs[0]
    if source.quantization is None and _comes_from_outside(w, source):
        source.quantization = _quantization(node)
    if source.quantization != _quantization(node):
        centred = w.same("SUB", w.cast(x, FLOAT32), np.float32(node.attrs["zero_point"]))
        w.add("MUL", [centred, np.float32(node.attrs["scale"])], node.output)
        return
    x.quantization = source.quantization
    if x.dtype == UINT8 and x in w.producers and w.producers[x].name == "QUANTIZE":
        x = w.producers[x].inputs[0]
    elif x.dtype == UINT8:
        x = w.add("QUANTIZE", [x], x.like(INT8, _quantization(node, -128)))
    w.add("DEQUANTIZE", [x], node.output)


def _is_settled(node: Node) -> bool:
    """Whether the sizes of the result follow from those of the operands."""
    x, *others = node.operands
    given = [*x.shape, *(size for other in others for size in other.dims or ())]
    known = {name for size in given for name in dims.symbols(size)}
    return all(dims.symbols(size) <= known for y in node.outputs for size in y.shape)


def _fits_int32(node: Node) -> bool:
    """Sizes are computed in int32, where only the bound of a slice can be clamped without harm."""
    if (items := node.output.dims) is None:
        return False
    plain = all(isinstance(user, Node) and user.kind == "Slice" for user in node.output.uses)
    computed = [item for item in items if not (plain and isinstance(item, int))]
    return all(abs(n) <= ENDLESS for item in computed for _, n in dims.terms(item))


@spelling("Dims", dtypes=[INT32, INT64], supports=_fits_int32)
def sizes(w: Writer, node: Node) -> None:
    y = node.output
    vector = w.ints(y)
    w.define(y, w.cast(vector if y.rank == 1 else w.reshaped(vector, y.shape), y.dtype))


@spelling("Check", dtypes=[BOOL])
def check(w: Writer, node: Node) -> None:
    w.require(node.inputs[0], node.attrs["message"])


def _is_reshape(node: Node) -> bool:
    return _is_settled(node) or node.kind == "Reshape"


@spelling("Reshape", "Squeeze", "Unsqueeze", dtypes=TENSOR_TYPES, supports=_is_reshape)
def reshape(w: Writer, node: Node) -> None:
    x, y = node.inputs[0], node.output
    if _is_settled(node):
        w.define(y, w.reshaped(x, y.shape, y.name))
        return
    shape = w.ints(node.inputs[1])
    if not node.attrs["allowzero"]:
        is_zero = w.add("EQUAL", [shape, np.int32(0)], shape.like(BOOL))
        kept = w.vector((x.shape + (0,) * y.rank)[: y.rank])
        shape = w.add("SELECT_V2", [is_zero, kept, shape], shape.like(INT32))
    w.add("RESHAPE", [x, shape], y)


@spelling("Transpose", dtypes=_MOVABLE, rank=6)
def transpose(w: Writer, node: Node) -> None:
    w.add("TRANSPOSE", [node.inputs[0], w.vector(node.attrs["perm"])], node.output)


@spelling("Expand", dtypes=WIDE)
def expand(w: Writer, node: Node) -> None:
    x, y = node.inputs[0], node.output
    if _is_settled(node):
        shape = w.vector(y.shape)
    else:
        shape = w.add(
            "BROADCAST_ARGS", [w.vector(x.shape), w.ints(node.inputs[1])], Tensor(INT32, (y.rank,))
        )
    w.add("BROADCAST_TO", [x, shape], y)


@spelling("Tile", dtypes=WIDE)
def tile(w: Writer, node: Node) -> None:
    w.add("TILE", [node.inputs[0], w.ints(node.inputs[1])], node.output)


@spelling("Concat", dtypes=WIDE)
def concatenate(w: Writer, node: Node) -> None:
    axis = node.attrs["axis"]
    parts = [x for x in node.inputs if x.shape[axis] != 0] or node.inputs
    w.add("CONCATENATION", parts, node.output, Axis=axis)


@spelling("Split", dtypes=NUMBERS, supports=lambda node: 0 not in (node.inputs[1].dims or ()))
def split(w: Writer, node: Node) -> None:
    (x, lengths), axis = node.inputs, np.int32(node.attrs["axis"])
    if lengths.ints and len(set(lengths.ints)) == 1 and x.dtype == FLOAT32:
        w.add("SPLIT", [axis, x], *node.outputs, NumSplits=len(node.outputs))
    else:
        w.add("SPLIT_V", [x, w.ints(lengths), axis], *node.outputs, NumSplits=len(node.outputs))


def _has_known_steps(node: Node) -> bool:
    return all(x is None or x.ints is not None for x in node.inputs[3:])


def _reverses(node: Node, axis: int) -> bool:
    x, starts, ends, _, steps = node.inputs
    is_whole = node.output.shape[axis] == x.shape[axis] or (ends.scalar or 0) <= -ENDLESS
    return bool(steps) and starts.scalar == steps.scalar == -1 and is_whole


@spelling("Slice", dtypes=_MOVABLE, rank=5, supports=_has_known_steps)
def strided_slice(w: Writer, node: Node) -> None:
    x, starts, ends, _, steps = node.inputs
    spans = slice_spans(*node.inputs) or {}
    if x.dtype == FLOAT32 and len(spans) == 1 and _reverses(node, *spans):
        w.add("REVERSE_V2", [x, w.vector(list(spans))], node.output)
        return
    begins, stops = [w.size(0)] * x.rank, [w.size(0)] * x.rank
    strides, open_ended = [1] * x.rank, set(range(x.rank))
    for index, (axis, span) in enumerate(spans.items()):
        strides[axis] = step = steps.ints[index] if steps else 1
        strides[axis] = max(min(step, 2**30), -(2**30))
        if span and isinstance(span.start, int) and isinstance(span.length, int) and step > 0:
            begins[axis] = w.size(span.start)
            stops[axis] = w.size(span.start + max((span.length - 1) * step + 1, 0))
        else:
            begins[axis], stops[axis] = _bound(w, starts, index), _bound(w, ends, index)
            if step < 0:  # From before the front, the op still takes the first item.
                begins[axis] = w.same("MAXIMUM", begins[axis], w.size(-x.shape[axis]))
        open_ended.discard(axis)
    for axis in [axis for axis in open_ended if isinstance(x.shape[axis], int)]:
        stops[axis] = w.size(x.shape[axis])
        open_ended.discard(axis)
    operands = [x, _joined(w, begins), _joined(w, stops), w.vector(strides)]
    w.add("STRIDED_SLICE", operands, node.output, EndMask=sum(1 << axis for axis in open_ended))


def _bound(w: Writer, bounds: Value, index: int) -> Tensor:
    if bounds.dims is not None:
        return w.size(bounds.dims[index])
    bounds = narrow(bounds) or bounds
    if bounds.type == TensorType(INT32, (1,)):
        return w.tensor(bounds)
    item = w.add(
        "GATHER",
        [w.reshaped(bounds, [dims.product(bounds.shape)]), w.vector([index])],
        Tensor(bounds.dtype, (1,)),
        Axis=0,
    )
    limit = np.array(2**31 - 1, bounds.dtype)
    return w.cast(w.same("MAXIMUM", w.same("MINIMUM", item, limit), -limit), INT32)


def _joined(w: Writer, parts: list[Tensor]) -> Tensor:
    arrays = [part.data for part in parts if part.data is not None]
    return Tensor.of(np.concatenate(arrays)) if len(arrays) == len(parts) else w.joined(parts)


def _is_plain_pad(node: Node) -> bool:
    x, pads, _, axes = node.inputs
    amounts, mode = pad_amounts(x, pads, axes), node.attrs["mode"]
    return amounts is not None and all(
        n is not None
        and dims.at_least(n, 0)
        and (mode == "constant" or n == 0 or (mode == "reflect" and dims.at_least(size, n + 1)))
        for size, pair in zip(x.shape, amounts)
        for n in pair
    )


@spelling("Pad", dtypes=NUMBERS, rank=5, supports=_is_plain_pad)
def pad(w: Writer, node: Node) -> None:
    x, pads, value, axes = node.inputs
    amounts: Any = pad_amounts(x, pads, axes)
    table = w.vector([n for pair in amounts for n in pair])
    table = (
        w.reshaped(table, [x.rank, 2])
        if table.data is None
        else Tensor.of(table.data.reshape(-1, 2))
    )
    if node.attrs["mode"] != "constant":
        w.add("MIRROR_PAD", [x, table], node.output, Mode="REFLECT")
    elif value is None or value.scalar == 0 or 0 in value.shape:
        w.add("PAD", [x, table], node.output)
    else:
        w.add("PADV2", [x, table, value], node.output)


def _from_front(w: Writer, indices: Value, sizes: list[Dim]) -> Tensor:
    """TFLite takes no negative index. ``sizes`` broadcasts along the last axis of ``indices``."""
    indices = narrow(indices) or indices
    dtype = INT64 if indices.dtype.itemsize > 4 else INT32
    tensor, lengths = w.cast(indices, dtype), w.cast(w.vector(sizes), dtype)
    if tensor.data is not None and (lengths.data is not None or (tensor.data >= 0).all()):
        shifted = np.where(
            tensor.data < 0,
            tensor.data + (0 if lengths.data is None else lengths.data),
            tensor.data,
        )
        return Tensor.of(shifted.reshape(tensor.shape).astype(dtype))
    if is_counter(indices):
        return tensor
    lengths = lengths if indices.rank else w.reshaped(lengths, [])
    sign = w.same("MAXIMUM", w.same("MINIMUM", tensor, dtype.type(0)), dtype.type(-1))
    return w.same("SUB", tensor, w.same("MUL", sign, lengths))


def _has_few_index_axes(node: Node) -> bool:
    return node.inputs[1].rank <= 5 and not node.attrs.get("batch_dims")


@spelling("Gather", dtypes=_MOVABLE, supports=_has_few_index_axes)
def gather(w: Writer, node: Node) -> None:
    (x, indices), axis = node.inputs, node.attrs["axis"]
    w.add("GATHER", [x, _from_front(w, indices, [x.shape[axis]])], node.output, Axis=axis)


@spelling("GatherND", dtypes=NUMBERS, supports=_has_few_index_axes)
def gather_nd(w: Writer, node: Node) -> None:
    x, indices = node.inputs
    lengths = list(x.shape[: indices.shape[-1]])
    w.add("GATHER_ND", [x, _from_front(w, indices, lengths)], node.output)


@spelling("tflite.Segments", dtypes=[FLOAT32, INT32])
def segments(w: Writer, node: Node) -> None:
    rows, ids, count = node.inputs
    name = {"add": "SUM", "mul": "PROD", "max": "MAX", "min": "MIN"}[node.attrs["reduction"]]
    w.add(f"UNSORTED_SEGMENT_{name}", [rows, ids, w.ints(count)], node.output)


_REDUCERS = {"ReduceSum": "SUM", "ReduceProd": "REDUCE_PROD"}
_REDUCERS |= {"ReduceMax": "REDUCE_MAX", "ReduceMin": "REDUCE_MIN"}


def _has_axes(node: Node) -> bool:
    return bool(reduced_axes(*node.inputs))


@spelling("ReduceMean", dtypes=FLOATS, supports=_has_axes)
@spelling(*_REDUCERS, dtypes=NUMBERS, supports=_has_axes)
def reduce(w: Writer, node: Node) -> None:
    operands = node.inputs[0], w.vector(reduced_axes(*node.inputs) or [])
    w.add(_REDUCERS.get(node.kind, "MEAN"), operands, node.output, KeepDims=node.attrs["keepdims"])


@spelling(
    "ArgMax", "ArgMin", dtypes=[FLOAT32, INT32], supports=lambda x: not x.attrs["select_last_index"]
)
def search(w: Writer, node: Node) -> None:
    x, y, axis = node.inputs[0], node.output, node.attrs["axis"]
    found = w.blank(INT64, x.shape[:axis] + x.shape[axis + 1 :], y.name)
    name = "ARG_MAX" if node.kind == "ArgMax" else "ARG_MIN"
    w.add(name, [x, w.vector([axis])], found, OutputType="INT64")
    w.define(y, w.reshaped(found, y.shape, y.name) if node.attrs["keepdims"] else found)


@spelling("CumSum", dtypes=NUMBERS)
def cumsum(w: Writer, node: Node) -> None:
    operands, attrs = [node.inputs[0], w.ints(node.inputs[1])], node.attrs
    w.add("CUMSUM", operands, node.output, Exclusive=attrs["exclusive"], Reverse=attrs["reverse"])


@spelling(
    "TopK",
    dtypes=NUMBERS,
    supports=lambda x: x.attrs["largest"] and x.attrs["axis"] == x.output.rank - 1,
)
def top_k(w: Writer, node: Node) -> None:
    (x, k), (values, indices) = node.inputs, node.outputs
    narrow = w.blank(INT32, indices.shape)
    w.add("TOPK_V2", [x, w.ints(k)], values, narrow)
    w.define(indices, w.cast(narrow, INT64))


@spelling("NonZero", dtypes=WIDE, supports=lambda node: node.inputs[0].rank > 0)
def nonzero(w: Writer, node: Node) -> None:
    places = w.add("WHERE", node.inputs, w.blank(INT64, node.output.shape[::-1]))
    w.add("TRANSPOSE", [places, w.vector([1, 0])], node.output)


@spelling("RandomUniform", "RandomNormal")
def draw(w: Writer, node: Node) -> None:
    """Seeds of zero ask for a random one."""
    attrs, y = node.attrs, node.output
    if node.kind == "RandomUniform":
        name, scale, shift = "RANDOM_UNIFORM", attrs["high"] - attrs["low"], attrs["low"]
    else:
        name, scale, shift = "RANDOM_STANDARD_NORMAL", attrs["scale"], attrs["mean"]
    seeds = (0, 0) if attrs["seed"] is None else (seed_bits(attrs["seed"]) >> 1, 1)
    x = w.add(
        name, [w.ints(node.inputs[0])], w.blank(y.dtype, y.shape), Seed=seeds[0], Seed2=seeds[1]
    )
    w.add("ADD", [w.same("MUL", x, np.float32(scale)), np.float32(shift)], y)


@spelling("Range", dtypes=NUMBERS)
def arange(w: Writer, node: Node) -> None:
    """TFLite refuses a limit that lies behind the start, where the op gives an empty range."""
    start, limit, delta = (x if x.rank == 0 else w.reshaped(x, []) for x in node.inputs)
    zero = np.zeros((), node.output.dtype)
    rises = w.add("GREATER", [delta, zero], Tensor(BOOL, ()))
    ends = w.same("MAXIMUM", limit, start), w.same("MINIMUM", limit, start)
    if (step := node.inputs[2].scalar) is None:
        limit = w.add("SELECT_V2", [rises, *ends], Tensor(zero.dtype, ()))
    else:
        limit = ends[step < 0]
    w.add("RANGE", [start, limit, delta], node.output)
