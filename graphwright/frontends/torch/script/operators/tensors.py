"""Operators on tensors that ATen's shared lowerings lack, or have by overload or by example."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten import WITHOUT_TORCH as _SHARED
from graphwright.frontends.torch.aten.registry import Lowering
from graphwright.frontends.torch.script.operators import plain
from graphwright.frontends.torch.script.values import CPU, Device
from graphwright.frontends.torch.tracer import lists
from graphwright.frontends.torch.tracer.branches import truth
from graphwright.frontends.torch.tracer.calls import aware
from graphwright.ir import op
from graphwright.ir.types import FLOAT64, INT64
from graphwright.runtime import torch as api
from graphwright.runtime.tensors.complex_numbers.tensor import ComplexTensor
from graphwright.runtime.tensors.core.numbers import Symbolic, scalar
from graphwright.runtime.torch import Size, Tensor
from graphwright.runtime.torch.nn import functional as F

_SCALAR_TYPES = dict(
    enumerate(["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]),
) | {9: "complex64", 10: "complex128", 11: "bool", 15: "bfloat16"}
"""The code gives a dtype as its number in ATen."""
_CODES = {name: code for code, name in _SCALAR_TYPES.items()}
_FOR_ANY_DTYPE = {"dim", "is_complex", "is_floating_point", "len", "numel", "size", "to"}

_FUNCTIONS = """
    allclose arccos arccosh arcsin arcsinh arctan arctan2 arctanh as_strided bernoulli chunk
    diff equal fix flatten fliplr flipud ger is_complex
    is_floating_point logspace multinomial normal randint randint_like randperm ravel
    repeat_interleave reshape swapdims
"""
_METHODS = """
    contiguous copy_ cpu element_size fill_ item reshape_as stride storage_offset tolist
    type_as uniform_ zero_
"""

OPERATORS: dict[str, Lowering] = {
    name: getattr(owner, name)
    for owner, names in ((api, _FUNCTIONS), (Tensor, _METHODS), (F, "conv_tbc"))
    for name in names.split()
}


def _operator(*names: str) -> Any:
    def register(lowering: Lowering) -> Lowering:
        OPERATORS.update(dict.fromkeys(names, lowering))
        return lowering

    return register


def dtype_of(code: Any) -> Any:
    if code is not None and code not in _SCALAR_TYPES:
        raise UnsupportedError(f"graphwright has no dtype for ATen's scalar type {code}")
    return None if code is None else getattr(api, _SCALAR_TYPES[code])


def takes_complex(name: str) -> bool:
    """Whether an operator's own lowering serves complex operands too."""
    return name in _FOR_ANY_DTYPE or (name.startswith("prim::") and name != "prim::abs")


def as_value(result: Any) -> Any:
    """A result of the torch API, in TorchScript's containers."""
    if isinstance(result, Size):
        return list(result)
    return result.item() if isinstance(result, np.generic) else result


def written_to(out: Tensor, result: Tensor) -> Tensor:
    if out.dims != result.dims:
        raise UnsupportedError("out= needs a tensor that has the result's shape already")
    return out.copy_(result)


def _listing(lowering: Lowering) -> Lowering:
    """ATen gives a list, where Python's API gives a tuple."""
    return lambda *arguments, **keywords: list(lowering(*arguments, **keywords))


for _name in [
    "split",
    "split_with_sizes",
    "unsafe_split",
    "tensor_split",
    "broadcast_tensors",
    "meshgrid",
]:
    OPERATORS[_name] = _listing(_SHARED[_name])
_operator("unsafe_split_with_sizes")(OPERATORS["split"])
_operator("chunk", "unsafe_chunk")(_listing(api.chunk))


@_operator("unbind")
def _unbind(x: Tensor, dim: int = 0) -> list[Any]:
    if isinstance(x.shape[dim], Symbolic):
        return [lists.Stretch.of(op.SplitToSequence(x.value, None, axis=dim, keepdims=False))]
    return list(api.unbind(x, dim))


@_operator("where")
def _where(condition: Tensor, *sides: Any) -> Any:
    return api.where(condition, *sides) if sides else list(api.where(condition))


_operator("nonzero_numpy")(_where)
_operator("cat", "concat", "concatenate")(lambda xs, dim=0: aware(api.cat)(xs, dim))
_operator("stack")(lambda xs, dim=0: aware(api.stack)(xs, dim))
_operator("squeeze")(lambda x, dim=None: api.squeeze(x, dim=dim))
_operator("index")(_SHARED["index.Tensor"])
_operator("_index_put_impl")(lambda *operands: _SHARED["index_put"](*operands[:4]))
_operator("size")(lambda x, dim=None: x.size(dim))
_operator("len")(lambda x: x.size(0))
_operator("dim")(lambda x: x.ndim)
_operator("numel")(lambda x: x.numel())
_operator("Bool", "is_nonzero")(truth)
_operator("Int", "IntImplicit")(lambda x: plain.OPERATORS["Int"](x.item()))
_operator("Float", "FloatImplicit")(lambda x: plain.OPERATORS["Float"](x.item()))
_operator("ScalarImplicit")(lambda x: x.item())
_operator("_shape_as_tensor")(lambda x: api.tensor(list(x.shape), dtype=api.int64))
_operator("is_contiguous")(lambda x: x.is_contiguous())
_operator("requires_grad_", "detach_", "cuda", "pin_memory")(lambda x, *_: x)
_operator("_add_relu")(lambda *operands, **alpha: api.relu(_SHARED["add"](*operands, **alpha)))
_operator("prim::data")(lambda x: x.detach())
_operator("prim::abs")(api.abs)
_operator("prim::dtype")(lambda x: _CODES[x.numpy_dtype.name])
_operator("prim::device")(lambda x: CPU)
_operator("prim::layout")(lambda x: 0)
_operator("prim::shape")(lambda x: x.shape)
_operator("prim::is_cpu")(lambda x: True)
_operator("matrix_H")(_SHARED["mH"])
_operator("get_default_dtype")(lambda: _CODES["float32"])
_operator("result_type")(lambda a, b: _CODES[api.result_type(a, b).numpy.name])
_operator("promote_types")(
    lambda a, b: _CODES[api.promote_types(*map(dtype_of, (a, b))).numpy.name]
)
for _name in [
    "requires_grad",
    "is_cuda",
    "is_sparse",
    "is_quantized",
    "is_meta",
    "is_mkldnn",
    "is_mps",
    "is_xpu",
]:
    OPERATORS[f"prim::{_name}"] = lambda x: False


@_operator("prim::NumToTensor")
def _number_as_tensor(x: Any) -> Tensor:
    """Unlike ``torch.tensor``, it keeps a float's 64 bits."""
    if isinstance(x, bool) or (isinstance(x, Symbolic) and x.dtype not in (INT64, FLOAT64)):
        return api.tensor(x)
    is_float = x.dtype == FLOAT64 if isinstance(x, Symbolic) else isinstance(x, float)
    return Tensor.from_value(scalar(x, FLOAT64 if is_float else INT64))


_operator("tensor")(lambda data, dtype=None: api.tensor(lists.closed(data), dtype=dtype))
_operator("as_tensor")(lambda data, dtype=None: api.as_tensor(lists.closed(data), dtype))


@_operator("to")
def _to(x: Any, *arguments: Any, dtype: Any = None, copy: bool = False) -> Any:
    """Its overloads take a device, a dtype, both, or a tensor, before two flags."""
    targets = [each for each in arguments[:2] if not isinstance(each, bool)]
    for target in targets:
        if isinstance(target, Tensor | ComplexTensor):
            dtype = target.dtype
        elif target is not None and not isinstance(target, Device):
            dtype = dtype_of(target)
    flags = arguments[len(targets) :]
    if dtype is not None and dtype.is_complex and isinstance(x, Tensor):
        real = x.to(dtype.part)
        return api.complex(real, api.zeros_like(real))
    return x.to(dtype=dtype, copy=copy or flags[1:2] == (True,))


@_operator("view")
def _view(x: Any, size: Any) -> Tensor:
    return _SHARED["view.default"](x, size) if isinstance(size, list) else x.view(dtype_of(size))


def _with_dtype_third(lowering: Lowering) -> Lowering:
    def call(x: Tensor, dim: int, code: Any = None, *, dtype: Any = None) -> Tensor:
        return lowering(x, dim, dtype or dtype_of(code))

    return call


for _name in ("softmax", "log_softmax", "special_softmax", "_safe_softmax"):
    OPERATORS[_name] = _with_dtype_third(_SHARED[_name])


def _spread(name: str) -> Lowering:
    def call(x: Tensor, *arguments: Any, **keywords: Any) -> Any:
        is_whole = not keywords and all(isinstance(each, bool) for each in arguments)
        overload = "default" if is_whole else "correction" if keywords else "dim"
        return _SHARED[f"{name}.{overload}"](x, *arguments, **keywords)

    return call


for _name in ("var", "std", "var_mean", "std_mean"):
    OPERATORS[_name] = _spread(_name)
_operator("frobenius_norm")(lambda x, *axes: _SHARED["norm"](x, 2, *axes))

for _prefix, _module in (("linalg", api.linalg), ("fft", api.fft), ("special", api.special)):
    for _name, _function in vars(_module).items():
        _full = f"{_prefix}_{_name}"
        if callable(_function) and not _name.startswith("_") and _full not in _SHARED:
            OPERATORS.setdefault(_full, _function)


@_operator("_convolution")
def _convolution(*operands: Any) -> Tensor:
    """The last ones only choose a kernel."""
    return _SHARED["convolution"](*operands[:9])


@_operator("_convolution_mode")
def _convolution_mode(x: Tensor, weight: Tensor, *options: Any) -> Tensor:
    return _SHARED[f"conv{weight.ndim - 2}d"](x, weight, *options)


@_operator("_weight_norm")
def _weight_norm(v: Any, g: Any, dim: int = 0) -> Tensor:
    return v * (g / _norm_except_dim(v, 2, dim))


@_operator("norm_except_dim")
def _norm_except_dim(v: Tensor, power: int = 2, dim: int = 0) -> Tensor:
    """A ``dim`` of -1 means the norm of the whole tensor. Other negative ones name an axis."""
    if dim == -1:
        return api.norm(v, power)
    others = [axis for axis in range(v.ndim) if axis != dim % v.ndim]
    return api.norm(v, power, others, True) if others else api.abs(v)


def _upsample(name: str, has_corners: bool) -> Lowering:
    """One overload has a list of scales, and the other a size and then a scale for each axis."""

    def call(x: Tensor, size: Sequence[Any] | None, *options: Any) -> Tensor:
        corners, scales = options[:has_corners], list(options[has_corners:])
        lowering = _SHARED[f"{name}.vec"]
        if size is None or all(scale is None for scale in scales):
            return lowering(x, size, *corners, scales[0] if size is None else None)
        result = lowering(x, None, *corners, scales)
        return result if list(result.shape) == [*x.shape[:2], *size] else _refuse_scales()

    return call


def _refuse_scales() -> Any:
    raise UnsupportedError("an upsampling's size and scales must be known to agree")


for _name in [x for x in _SHARED if isinstance(x, str) and "upsample" in x and x.endswith(".vec")]:
    OPERATORS[_name.removesuffix(".vec")] = _upsample(
        _name.removesuffix(".vec"), "nearest" not in _name
    )
_operator("__interpolate", "__upsample")(F.interpolate)


@_operator("stft")
def _stft(x: Tensor, *arguments: Any) -> Any:
    """The older overload has no ``center``, and the oldest files give no ``return_complex``."""
    if any(isinstance(each, str) for each in arguments):
        return _SHARED["stft.center"](x, *arguments)
    defaults = (None, None, None, None, False, None, False)
    return _SHARED["stft.default"](x, *arguments, *defaults[len(arguments) :])


def as_of_version(name: str, version: int) -> Lowering | None:
    """What an operator meant in a file of an older version of the format, if that differs."""
    if name in ("div", "div_") and version < 4:
        return (
            _old_division
            if name == "div"
            else lambda x, *a, **k: x.copy_(_old_division(x, *a, **k))
        )
    if name == "full" and version < 5:
        return lambda size, fill, dtype=None: api.full(size, fill, dtype=dtype or api.float32)
    if name in ("linspace", "logspace") and version < 8 + (name == "logspace"):
        spaced = api.linspace if name == "linspace" else api.logspace
        return lambda start, end, steps=None, *base, **keywords: spaced(
            start, end, 100 if steps is None else steps, *base, **keywords
        )
    return None


def _old_division(x: Tensor, other: Any, **keywords: Any) -> Tensor:
    """Integers gave an integer."""
    if not keywords and not api.result_type(x, other).is_floating_point:
        keywords = {"rounding_mode": "trunc"}
    return api.div(x, other, **keywords)
