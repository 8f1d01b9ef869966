"""How NumPy says the common ops. Any other primitive is a call of its kernel.

A Python number is written only beside an array of its own kind, whose dtype NumPy then keeps.
"""

from __future__ import annotations

from typing import Any

from graphwright.emitters.numpy import layers
from graphwright.emitters.numpy.context import NumpyContext, nn, np
from graphwright.emitters.numpy.kernels import copied
from graphwright.emitters.program.attention import given_scale, repeated_items, rotated_half
from graphwright.emitters.program.context import on_floats
from graphwright.emitters.program.control import Control
from graphwright.emitters.program.literals import (
    OPERATORS,
    PREFIXES,
    from_end,
    indexed,
    number,
    per_axis,
    unless,
)
from graphwright.emitters.program.sizes import Sizes
from graphwright.emitters.program.tree import Expr, Global, Literal, Unary, binary, helpers
from graphwright.ir import Node, Role, Value
from graphwright.ir.ops.elementwise import UFUNCS
from graphwright.ir.ops.slicing import ENDLESS
from graphwright.ir.types import BOOL, DType, Ints, is_float, tensor_of

Spelled = Expr | list[Expr]


def _is_plain_float(node: Node) -> bool:
    """Whether every operand is there, in one float dtype."""
    dtypes = {value.dtype for value in node.operands}
    return on_floats(node) and len(dtypes) == 1 and None not in node.inputs


def _is_last_axis_norm(node: Node) -> bool:
    x, *affine = node.operands
    is_last = node.attrs["axis"] in (-1, x.rank - 1) and isinstance(x.shape[-1], int)
    return _is_plain_float(node) and is_last and all(v.shape == x.shape[-1:] for v in affine)


class Elementwise(NumpyContext):
    def _pair(self, a: Value, b: Value) -> tuple[Expr, Expr]:
        return (self.tensor(a), self.tensor(b)) if a.dtype == BOOL else self.pair(a, b)

    def _ufunc(self, *operands: Value) -> Expr:
        kind = self.node.kind
        arrays = self._pair(*operands) if operands[1:] else [self.tensor(operands[0])]
        if kind in PREFIXES:
            return Unary(PREFIXES[kind], arrays[0])
        # Linters take x == x for a slip.
        if kind in OPERATORS and (arrays[0] is not arrays[1] or kind in ("Add", "Mul")):
            return binary(arrays[0], OPERATORS[kind], arrays[1])
        result = Global("np", UFUNCS[kind].__name__)(*arrays)
        dtype = self.node.output.dtype
        if is_float(dtype) or dtype == BOOL or kind in ("Abs", "Sign", "Max", "Min"):
            return result
        return result.method("astype", self.dtype(dtype))

    def emit_Div(self, a: Value, b: Value) -> Spelled:
        if not is_float(a.dtype):
            return self.call_kernel()
        left, right = self._pair(a, b)
        return left / right

    def emit_Pow(self, base: Value, exponent: Value) -> Spelled:
        if is_float(base.dtype) and base.dtype == exponent.dtype:
            return np.power(self.tensor(base), self.operand(exponent, base))
        return self.call_kernel()

    def emit_Where(self, condition: Value, a: Value, b: Value) -> Expr:
        return np.where(self.tensor(condition), *self._pair(a, b))

    def emit_Cast(self, x: Value, *, to: DType) -> Expr:
        return self.tensor(x).method("astype", self.dtype(to))

    def emit_BitCast(self, x: Value, *, to: DType) -> Expr:
        if to == BOOL:
            return binary(self.tensor(x).method("view", np.uint8), "!=", 0)
        return self.tensor(x).method("view", self.dtype(to))

    @staticmethod
    def supports_Gelu(node: Node) -> bool:
        return node.attrs["approximate"] == "none"

    def emit_Gelu(self, x: Value, **_: Any) -> Expr:
        return copied(layers.gelu)(self.tensor(x))


for _kind in UFUNCS:
    setattr(Elementwise, f"emit_{_kind}", Elementwise._ufunc)


class Layout(NumpyContext):
    def emit_Reshape(self, x: Value, shape: Value, *, allowzero: bool) -> Spelled:
        if not allowzero or not shape.dims or not all(n is not None for n in shape.dims):
            return self.call_kernel()
        if (found := repeated_items(self.node.output)) and self.has(found.x):
            return np.repeat(self.tensor(found.x), found.times, axis=found.axis)
        sizes = self.new_sizes(shape)
        return self.tensor(x).method("reshape", *sizes)

    def emit_Transpose(self, x: Value, *, perm: Ints | None) -> Expr:
        if perm in (None, (1, 0)):
            return self.tensor(x).attribute("T")
        return self.tensor(x).method("transpose", *perm or ())

    def emit_Squeeze(self, x: Value, axes: Value | None) -> Spelled:
        if axes is None or not axes.ints:
            return self.call_kernel()
        return self.tensor(x).method("squeeze", per_axis(axes.ints))

    def emit_Unsqueeze(self, x: Value, axes: Value) -> Spelled:
        if not axes.ints:
            return self.call_kernel()
        return np.expand_dims(self.tensor(x), per_axis(axes.ints))

    def emit_Concat(self, *parts: Value, axis: int) -> Expr:
        if (x := rotated_half(self.node)) is not None and self.has(x):
            return helpers.rotate_half(self.tensor(x))
        arrays = [self.tensor(part) for part in parts]
        return np.concatenate(arrays, axis=unless(0, from_end(axis, parts[0])))

    def emit_Slice(
        self, x: Value, starts: Value, ends: Value, axes: Value | None, steps: Value | None
    ) -> Spelled:
        if not (x.has_rank and starts.dims and ends.dims):
            return self.call_kernel()
        named = range(len(starts.dims)) if axes is None else axes.ints
        strides = [1] * len(starts.dims) if steps is None else steps.ints
        if not named or not strides or min(strides) < 1:
            return self.call_kernel()
        bounds = zip(named, self.integers(starts, "start"), self.integers(ends, "end"), strides)
        picks = {
            axis % x.rank: slice(
                unless(Literal(0), start),
                None if isinstance(end, Literal) and end.value >= ENDLESS else end,
                unless(1, step),
            )
            for axis, start, end, step in bounds
        }
        return indexed(self.tensor(x), picks, x.rank)

    def emit_Gather(self, x: Value, indices: Value, *, axis: int) -> Expr:
        index = self.number(indices) if indices.has_rank and indices.rank == 0 else None
        is_lookup = index is None and x.role is Role.PARAMETER and x.rank == 2 and axis == 0
        if is_lookup and (layer := self.layer(nn.Embedding(*x.shape), {"weight": x})):
            return layer(self.tensor(indices))
        picks = {axis: index or self.tensor(indices)}
        return indexed(self.tensor(x), picks, x.rank if x.has_rank else None)

    def emit_Optional(self, x: Value | None, **_: Any) -> Expr:
        return self.optional(x) or Literal(None)


class Layers(NumpyContext):
    supports_Softmax = staticmethod(on_floats)
    supports_GlobalAveragePool = staticmethod(lambda node: on_floats(node) and node.output.rank > 2)
    supports_BatchNormalization = staticmethod(_is_plain_float)
    supports_LayerNormalization = supports_RMSNormalization = staticmethod(_is_last_axis_norm)

    def _layer_or(self, function: Any, layer: Expr | None, **keywords: Any) -> Expr:
        """A call of the layer that holds the node's weights, or if none can, of ``function``."""
        if layer is not None:
            return layer(self.tensor(self.node.operands[0]))
        return copied(function)(*map(self.tensor, self.node.operands), **keywords)

    def _eps(self, epsilon: float) -> float | None:
        return unless(1e-5, number(epsilon, self.node.output.dtype))

    def emit_Linear(self, x: Value, weight: Value, bias: Value | None) -> Expr:
        layer = None
        if weight.data is not None and (
            bias is None or tensor_of(bias.type).shape == weight.shape[:1]
        ):
            constructor = nn.Linear(*weight.shape[::-1], bias=unless(True, bias is not None))
            layer = self.layer(constructor, {"weight": weight, "bias": bias})
        return self._layer_or(layers.linear, layer)

    def emit_Conv(self, x: Value, weight: Value, bias: Value | None, **attrs: Any) -> Spelled:
        if weight.data is None or attrs["auto_pad"] != "NOTSET":
            return self.call_kernel()
        constructor = nn.Conv(
            weight.shape[1] * attrs["group"],
            weight.shape[0],
            tuple(weight.shape[2:]),
            stride=unless(1, per_axis(attrs["strides"])),
            padding=unless(0, per_axis(attrs["pads"])),
            dilation=unless(1, per_axis(attrs["dilations"])),
            groups=unless(1, attrs["group"]),
            bias=unless(True, bias is not None),
        )
        layer = self.layer(constructor, {"weight": weight, "bias": bias})
        return layer(self.tensor(x)) if layer else self.call_kernel()

    def _norm(self, x: Value, *affine: Value, epsilon: float, **_: Any) -> Expr:
        eps, is_rms = self._eps(epsilon), self.node.kind == "RMSNormalization"
        constructor = (nn.RMSNorm if is_rms else nn.LayerNorm)(x.shape[-1], eps=eps)
        layer = self.layer(constructor, dict(zip(("weight", "bias"), affine)))
        return self._layer_or(layers.rms_norm if is_rms else layers.layer_norm, layer, eps=eps)

    emit_LayerNormalization = emit_RMSNormalization = _norm

    def emit_BatchNormalization(self, x: Value, *vectors: Value, epsilon: float, **_: Any) -> Expr:
        (scale, bias, mean, variance), eps = vectors, self._eps(epsilon)
        layer = None
        if scale.data is not None:
            layer = self.layer(
                nn.BatchNorm(*scale.shape, eps=eps),
                {"weight": scale, "bias": bias},
                {"running_mean": mean, "running_var": variance},
            )
        return self._layer_or(layers.batch_norm, layer, eps=eps)

    def emit_Softmax(self, x: Value, *, axis: int) -> Expr:
        return copied(layers.softmax)(self.tensor(x), axis=unless(-1, from_end(axis, x)))

    def emit_ScaledDotProductAttention(
        self, *operands: Value | None, scale: float | None, is_causal: bool, dropout: float
    ) -> Expr:
        for operand, name in zip(operands, ("query", "key", "value", "mask")):
            self.suggest(operand, name)
        causal = unless(False, bool(is_causal))
        return self._layer_or(layers.attend, None, scale=given_scale(self.node), is_causal=causal)

    def emit_GlobalAveragePool(self, x: Value) -> Expr:
        return self.tensor(x).method("mean", per_axis(range(2, x.rank)), keepdims=True)

    def _reduce(self, x: Value, axes: Value | None, *, keepdims: bool) -> Spelled:
        if not (is_float(x.dtype) and x.has_rank and axes is not None and axes.ints):
            return self.call_kernel()
        named = per_axis(sorted({axis % x.rank for axis in axes.ints}))
        method = self.node.kind.removeprefix("Reduce").lower()
        return self.tensor(x).method(method, named, keepdims=unless(False, bool(keepdims)))

    emit_ReduceSum = emit_ReduceMean = _reduce


class Lowering(Elementwise, Layout, Layers, Control, Sizes):
    """Every family of spellings, over one context."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("emit_"):
            return self.call_kernel
        raise AttributeError(name)
