"""The torch calls that have a C# spelling, each checked against TorchSharp's source.

A row is ``"torch name": "C# name(parameter:kind ...) result"``. The result is Tensor if it is left
out. ``a>b`` marks a parameter that torch calls ``a`` and TorchSharp ``b``, and ``*`` one that takes
all remaining arguments. A method is ``.name``. A call that fits no row is refused.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from graphwright.emitters.torchsharp.syntax import Piece, collection, joined, refusal

_ELEMENTWISE = """
    abs floor ceil round isnan isinf sqrt reciprocal exp log erf sigmoid sign sin cos tan asin acos
    atan sinh cosh tanh asinh acosh atanh ones_like"""
_PLACED = "dtype:ScalarType device:Device"
_NORM = "eps:double momentum:double affine:bool dtype:ScalarType"
_RECURRENT = (
    "input:long hidden:long num_layers>numLayers:long bias:bool dropout:double "
    "bidirectional:bool dtype:ScalarType"
)
_RESIZE = "mode:interpolation align_corners:bool antialias:bool"

_CALLS = {
    **{f"torch.{name}": f"torch.{name}(x:Tensor)" for name in _ELEMENTWISE.split()},
    **{
        f"F.{name}": f"F.{name}(x:Tensor)"
        for name in ("relu", "relu6", "silu", "hardswish", "hardsigmoid")
    },
    "F.gelu": "F.gelu(x:Tensor approximate:approximation)",
    "F.leaky_relu": "F.leaky_relu(x:Tensor negative_slope:double)",
    "F.linear": "F.linear(x:Tensor weight:Tensor bias:Tensor)",
    "F.layer_norm": "F.layer_norm(x:Tensor shape:longs weight:Tensor bias:Tensor eps:double)",
    "F.local_response_norm": "F.local_response_norm"
    "(x:Tensor size:long alpha:double beta:double k:double)",
    "F.pad": "F.pad(x:Tensor pad:longs mode:padding value:double)",
    "F.interpolate": f"Resize(x:Tensor size:longs scale_factor>factors:doubles {_RESIZE})",
    "F.scaled_dot_product_attention": "F.scaled_dot_product_attention"
    "(query:Tensor key:Tensor value:Tensor mask:Tensor is_causal>is_casual:bool)",
    "scaled attention": "ScaledAttention"
    "(query:Tensor key:Tensor value:Tensor mask:Tensor is_causal:bool scale:double)",
    "torch.cat": "torch.cat(tensors:Tensor[] dim:long)",
    "torch.clamp": "torch.clamp(x:Tensor min:Scalar max:Scalar)",
    "torch.maximum": "torch.maximum(a:Tensor b:Tensor)",
    "torch.minimum": "torch.minimum(a:Tensor b:Tensor)",
    "torch.where": "Where(condition:Tensor a:operand b:operand)",
    "torch.arange": f"torch.arange(*bounds:long {_PLACED})",
    "torch.full": f"torch.full(sizes:longs value:Scalar {_PLACED})",
    **{
        f"torch.{name}": f"torch.{name}(*sizes:longs {_PLACED})"
        for name in ("zeros", "ones", "randn")
    },
    "builtins.min": "Math.Min(a:long b:long) long",
    "builtins.max": "Math.Max(a:long b:long) long",
    "helpers.broadcast_size": "BroadcastSize(a:long b:long) long",
    "helpers.from_start": "FromStart(index:Tensor size:long)",
    "helpers.first_if_single": "FirstIfSingle(x:Tensor dim:long size:long)",
    "helpers.log_softmax": "LogProbabilities(x:Tensor dim:long)",
    "helpers.pad_axes": "PadAxes(x:Tensor pads:longs dims:axes mode:padding value:double)",
    "helpers.reshape_keeping": "ReshapeKeeping(x:Tensor sizes:longs)",
    "helpers.TransposedLinear": "new TransposedLinear(inputs:long outputs:long) TransposedLinear",
    **{
        f".{name}": f".{name}(*sizes:sizes)"
        for name in ("reshape", "permute", "expand", "repeat", "flip")
    },
    **{f".{name}": f".{name}()" for name in ("clone", "detach", "t")},
    **{f".{name}": f".{name}(dim:long)" for name in ("squeeze", "unsqueeze", "softmax", "flatten")},
    **{
        f".{name}": f".{name}(dim:longs keepdim:bool dtype>type:ScalarType)"
        for name in ("sum", "mean", "amax", "amin")
    },
    **{f".{name}": f".{name}(dim:long keepdim:bool)" for name in ("argmax", "argmin")},
    ".cumsum": ".cumsum(dim:long dtype>type:ScalarType)",
    ".transpose": ".transpose(a:long b:long)",
    ".unfold": ".unfold(axis:long size:long step:long)",
    ".gather": ".gather(dim:long index:Tensor)",
    ".split": ".split(sizes:longs dim:long) Tensor[]",
    ".clamp": ".clamp(min:operand max:operand)",
    ".pow": ".pow(exponent:operand)",
    ".div": ".div(other:operand rounding_mode:rounding)",
    ".to": ".to(type:ScalarType)",
    ".tolist": ".to(ScalarType.Int64).cpu().contiguous().data<long>().ToArray() long[]",
    "nn.Parameter": "nn.Parameter(data:Tensor) Parameter",
}

_LAYERS = {
    "Linear": "inputs:long outputs:long bias>hasBias:bool dtype:ScalarType",
    "Embedding": "count:long width:long dtype:ScalarType",
    **dict.fromkeys(["Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "AlphaDropout"], "p:double"),
    "LayerNorm": "shape:longs eps:double bias:bool dtype:ScalarType",
    "GroupNorm": "groups:long channels:long eps:double dtype:ScalarType",
    "LSTM": _RECURRENT,
    "GRU": _RECURRENT,
    "RNN": f"{_RECURRENT} nonlinearity>nonLinearity:nonlinearity",
}

for _n in (1, 2, 3):
    _each, _stride = (f"array{_n}", "stride>strides") if _n > 1 else ("long", "stride")
    _window = f"padding:{_each} dilation:{_each}"
    _CALLS |= {
        f"F.conv{_n}d": f"F.conv{_n}d"
        f"(x:Tensor weight:Tensor bias:Tensor {_stride}:{_each} {_window} groups:long)",
        f"F.max_pool{_n}d": f"F.max_pool{_n}d"
        f"(x:Tensor kernel:{_each} {_stride}:{_each} {_window} ceil_mode:bool)",
        f"F.avg_pool{_n}d": f"F.avg_pool{_n}d(x:Tensor kernel:{_each} stride:{_each} "
        f"padding:{_each} ceil_mode:bool count_include_pad:bool)",
        f"F.adaptive_avg_pool{_n}d": f"F.adaptive_avg_pool{_n}d(x:Tensor size:{_each})",
    }
    _sizes = " ".join(
        f"{name}:{f'tuple{_n}' if _n > 1 else 'long'}"
        for name in ("kernel", "stride", "padding", "output_padding", "dilation")
    )
    _convolution = f"inputs:long outputs:long {_sizes} groups:long bias:bool dtype:ScalarType"
    _LAYERS |= {f"Conv{_n}d": _convolution, f"ConvTranspose{_n}d": _convolution}
    _LAYERS |= {f"{kind}Norm{_n}d": f"channels:long {_NORM}" for kind in ("Batch", "Instance")}
_CALLS |= {f"nn.{name}": f"nn.{name}({row}) {name}" for name, row in _LAYERS.items()}

LAYERS = (*_LAYERS, "TransposedLinear", "Sequential")
"""The types of the layers that can be made."""

_ENUMS = {
    "approximation": {"tanh": "GELU.Approximate.tanh"},
    "nonlinearity": {"relu": "nn.NonLinearities.ReLU"},
    "rounding": {"trunc": "RoundingMode.trunc"},
    "padding": {
        mode: f"PaddingModes.{mode.title()}"
        for mode in ("constant", "reflect", "replicate", "circular")
    },
    "interpolation": {
        mode: f"InterpolationMode.{mode.title()}"
        for mode in ("nearest", "linear", "bilinear", "bicubic", "trilinear")
    },
}
_ACCEPTED = {
    "double": ("long",),
    "Scalar": ("long", "double", "bool"),
    "operand": ("long", "double", "bool", "Tensor"),
    "longs": ("long[]",),
    "sizes": ("long", "long[]"),
    "axes": ("long[]", "null"),
    "doubles": ("double[]",),
}


def _per_axis(piece: Piece, count: int) -> Sequence[Piece] | None:
    if piece.type == "long":
        return [piece] * count
    if piece.type == "long[]" and piece.items is None and count == 2:
        # A constructor's argument, which has one size for both axes or one for each.
        return [Piece(f"{piece.text}[{index}]", "long") for index in ("0", "^1")]
    return piece.items if piece.type == "long[]" else None


def converted(piece: Piece, kind: str) -> str | None:
    """``piece`` as an argument of that kind, if it can be one."""
    if kind in _ENUMS:
        return _ENUMS[kind].get(piece.text)
    if kind[:-1] in ("array", "tuple"):
        items = _per_axis(piece, int(kind[-1]))
        brackets = "[{}]" if kind.startswith("array") else "({})"
        return None if items is None else brackets.format(joined(items))
    if kind == "doubles" and piece.items:
        return piece.text
    if (kind, piece.type) in (("longs", "long"), ("doubles", "long"), ("doubles", "double")):
        return f"[{piece.text}]"
    if kind == "sizes" and piece.items == ():
        return "Array.Empty<long>()"
    fits = piece.type == kind or piece.type in _ACCEPTED.get(kind, ())
    return piece.text if fits else None


def spell(name: str, positional: Sequence[Piece], named: Mapping[str, Piece]) -> Piece:
    """The call of a function. That of a method starts with its dot."""
    label = f"Tensor{name}" if name[0] == "." else name.removeprefix("helpers.")
    if name not in _CALLS:
        raise refusal(label)
    if "output_padding" in named and named["output_padding"].type != "long":
        # TorchSharp's layers would use the first amount for every axis.
        raise refusal(f"{label} with an output_padding that differs between axes")
    row = re.fullmatch(r"(.*)\((.*)\) ?(.*)", _CALLS[name])
    assert row is not None
    function, listed, result = row.groups()
    parameters = [parameter.split(":") for parameter in listed.split()]
    if listed.startswith("*"):
        if parameters[0][1] == "longs" and all(piece.type == "long" for piece in positional):
            positional = [collection(positional, "long")]
        parameters[:1] = parameters[:1] * len(positional)
    if len(positional) > len(parameters):
        raise refusal(f"{label} with {len(positional)} arguments")
    given = [("", piece, kind) for piece, (_, kind) in zip(positional, parameters)]
    by_name = {names.split(">")[0]: (names.split(">")[-1], kind) for names, kind in parameters}
    for key, piece in named.items():
        if key not in by_name:
            raise refusal(f"{label} with {key}=")
        given.append((f"{by_name[key][0]}: ", piece, by_name[key][1]))
    if function[:7] == "nn.Conv" and all(piece.type != "long[]" for _, piece, _ in given):
        # These have an overload with one number for all axes.
        given = [(key, x, "long" if kind[:5] == "tuple" else kind) for key, x, kind in given]
    arguments = []
    for prefix, piece, kind in given:
        is_width = function == "nn.LayerNorm" and piece.type == "long"
        if (text := piece.text if is_width else converted(piece, kind)) is None:
            raise refusal(f"{label} with the argument {prefix}{piece.text}")
        arguments.append(prefix + text)
    return Piece(f"{function}({', '.join(arguments)})", result or "Tensor")
