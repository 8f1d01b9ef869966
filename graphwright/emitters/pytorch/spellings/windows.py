"""Convolutions and pools."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from graphwright.emitters.program.context import on_floats
from graphwright.emitters.program.literals import per_axis, size_expression, unless
from graphwright.emitters.program.tree import Expr, Global, Literal, Unpack, Variable
from graphwright.emitters.pytorch.context import TorchContext, computed_in, torch
from graphwright.emitters.pytorch.spellings.slicing import constant_pad
from graphwright.ir import Dim, Node, Value, dims, op
from graphwright.ir.ops.rules import per_channel
from graphwright.ir.ops.windows import window_counts, window_pads
from graphwright.ir.types import FLOAT64, INT64

_MOST_AXES = 3


def is_symmetric(attrs: dict[str, Any]) -> bool:
    pads = attrs["pads"]
    is_explicit = attrs.get("auto_pad", "NOTSET") == "NOTSET"
    return is_explicit and pads[: len(pads) // 2] == pads[len(pads) // 2 :]


def layer_can_pad(attrs: dict[str, Any]) -> bool:
    """Layers pad both ends alike, and pools by at most half of their kernel."""
    halves = zip(attrs["pads"], attrs.get("kernel_shape", ()))
    return is_symmetric(attrs) and all(amount <= width // 2 for amount, width in halves)


def _torch_has_window(node: Node) -> bool:
    return on_floats(node) and len(node.attrs["strides"]) <= _MOST_AXES


def _spans(attrs: dict[str, Any]) -> list[int]:
    return [(k - 1) * d + 1 for k, d in zip(attrs["kernel_shape"], attrs["dilations"])]


def _less(a: Expr, b: Expr) -> Expr:
    if isinstance(a, Literal) and isinstance(b, Literal):
        return Literal(a.value - b.value)
    return a if b == Literal(0) else a - b


class Windows(TorchContext):
    supports_Conv = supports_MaxPool = staticmethod(_torch_has_window)
    lower_MaxPool = staticmethod(computed_in(FLOAT64))

    def _amounts(self, attrs: dict[str, Any]) -> list[tuple[Expr, Expr]]:
        """The padding of each spatial axis, with the overhang of a ceil-mode window."""
        axes = range(2, len(attrs["strides"]) + 2)

        def spatial(operand: int) -> list[Dim]:
            value = self.node.inputs[operand]
            known = (value.shape[axis] if value.has_rank else None for axis in axes)
            return [
                size if isinstance(size, int) else dims.symbol(f"{operand} {axis}")
                for axis, size in zip(axes, known)
            ]

        def read(symbol: str) -> Expr:
            operand, axis = map(int, symbol.split())
            return self.size(self.node.inputs[operand], axis)

        sizes, kernel = spatial(0), attrs.get("kernel_shape") or spatial(1)
        pads = window_pads(sizes, kernel, attrs)
        starts, ends = pads[: len(axes)], pads[len(axes) :]
        if attrs.get("ceil_mode"):
            counts = window_counts(sizes, kernel, attrs)
            ends = [
                dims.maximum((count - 1) * stride + span - size - start, 0)
                for count, stride, span, size, start in zip(
                    counts, attrs["strides"], _spans(attrs), sizes, starts
                )
            ]
        return [(size_expression(a, read), size_expression(b, read)) for a, b in zip(starts, ends)]

    def _convert_padding(self, x: Value, attrs: dict[str, Any], fill: float) -> tuple[Expr, Any]:
        """The layer's input and its ``padding`` argument.

        Symmetric padding stays in the layer. Any other becomes an explicit pad with ``fill``,
        computed from the size of ``x`` where it depends on that.
        """
        if layer_can_pad(attrs):
            return self.tensor(x), unless(0, per_axis(attrs["pads"][: len(attrs["strides"])]))
        return self.let(constant_pad(self.tensor(x), self._amounts(attrs), fill)), None

    def _convolve(self, name: str, x: Expr, channels: Sequence[Dim], **options: Any) -> Expr:
        _, weight, bias = self.node.inputs
        attrs = self.node.attrs
        count = len(attrs["strides"])
        options = {
            "stride": unless(1, per_axis(attrs["strides"])),
            **options,
            "dilation": unless(1, per_axis(attrs["dilations"])),
            "groups": unless(1, attrs["group"]),
        }
        if weight.data is not None:
            constructor = Global("nn", f"{self.node.kind}{count}d")(
                *channels,
                per_axis(weight.shape[2:]),
                **options,
                bias=unless(True, bias is not None),
            )
            if layer := self.layer(constructor, {"weight": weight, "bias": bias}):
                return layer(x)
        weights = map(self.tensor, self.node.operands[1:])
        return Global("F", f"{name}{count}d")(x, *weights, **options)

    def emit_Conv(self, x: Value, weight: Value, _: Value | None, **attrs: Any) -> Expr:
        padded, padding = self._convert_padding(x, attrs, 0)
        channels = weight.shape[1] * attrs["group"], weight.shape[0]
        return self._convolve("conv", padded, channels, padding=padding)

    @staticmethod
    def supports_ConvTranspose(node: Node) -> bool:
        attrs = node.attrs
        fits = all(0 <= extra < s for extra, s in zip(attrs["output_padding"], attrs["strides"]))
        return _torch_has_window(node) and is_symmetric(attrs) and min(attrs["pads"]) >= 0 and fits

    @staticmethod
    def lower_ConvTranspose(node: Node) -> Value | None:
        """The whole output, cropped or grown afterwards. What is grown holds just the bias."""
        if not _torch_has_window(node):
            return None
        (x, weight, bias), attrs = node.inputs, node.attrs
        count = len(attrs["strides"])
        starts = [-amount for amount in attrs["pads"][:count]]
        ends = [more - less for more, less in zip(attrs["output_padding"], attrs["pads"][count:])]
        late = bias is not None and max(starts + ends) > 0
        plain = attrs | {"pads": (), "output_padding": ()}
        y = op.ConvTranspose(x, weight, None if late else bias, **plain)
        y = op.Pad(y, [0, 0, *starts, 0, 0, *ends])
        return y + per_channel(bias, count + 2) if late else y

    def emit_ConvTranspose(self, x: Value, weight: Value, _: Value | None, **attrs: Any) -> Expr:
        y, padding = self._convert_padding(x, attrs, 0)
        channels = weight.shape[0], weight.shape[1] * attrs["group"]
        extra = unless(0, per_axis(attrs["output_padding"]))
        return self._convolve("conv_transpose", y, channels, padding=padding, output_padding=extra)

    def _pool(self, name: str, x: Expr, **options: Any) -> Expr:
        attrs = self.node.attrs
        kernel = per_axis(attrs["kernel_shape"])
        function = Global("F", f"{name}_pool{len(attrs['strides'])}d")
        return function(x, kernel, stride=unless(kernel, per_axis(attrs["strides"])), **options)

    def emit_MaxPool(self, x: Value, **attrs: Any) -> Expr:
        padded, padding = self._convert_padding(x, attrs, -math.inf)
        return self._pool(
            "max",
            padded,
            padding=padding,
            dilation=unless(1, per_axis(attrs["dilations"])),
            ceil_mode=unless(False, bool(attrs["ceil_mode"]) and layer_can_pad(attrs)),
            return_indices=unless(False, self.node.kind == "MaxPoolWithIndices"),
        )

    @staticmethod
    def supports_MaxPoolWithIndices(node: Node) -> bool:
        attrs = node.attrs
        is_usual = len(attrs["strides"]) <= _MOST_AXES and not attrs["storage_order"]
        return on_floats(node) and is_usual and layer_can_pad(attrs)

    def emit_MaxPoolWithIndices(self, x: Value, **attrs: Any) -> list[Expr]:
        """torch counts within each channel, and ONNX through the whole tensor."""
        y, indices = Variable("maxima"), Variable("indices")
        self.add(Unpack, self.emit_MaxPool(x, **attrs), y, indices)
        every = self.make(torch.arange, self.tensor(x).method("numel"), dtype=INT64)
        corner = (..., *[slice(None, 1)] * len(attrs["strides"]))
        return [y, indices + self.let(every.method("view_as", self.tensor(x))[corner], "starts")]

    def _window_means(self, x: Expr, attrs: dict[str, Any]) -> Expr:
        """The mean of each whole window. torch's own pools have no dilation."""
        if max(attrs["dilations"]) == 1 and len(attrs["strides"]) <= _MOST_AXES:
            return self.let(self._pool("avg", x))
        windows = zip(_spans(attrs), attrs["strides"], attrs["dilations"])
        for axis, (span, stride, dilation) in enumerate(windows, start=2):
            taps = x.method("unfold", axis, span, stride)
            x = self.let((taps if dilation == 1 else taps[..., ::dilation]).method("mean", -1))
        return x

    def emit_AveragePool(self, x: Value, **attrs: Any) -> Expr:
        count, with_pads = len(attrs["strides"]), bool(attrs["count_include_pad"])
        # The three-dimensional pool refuses an input that is smaller than its kernel.
        is_native = count < _MOST_AXES or (
            count == _MOST_AXES and all(map(dims.at_least, x.shape[2:], attrs["kernel_shape"]))
        )
        if is_native and max(attrs["dilations"]) == 1 and layer_can_pad(attrs):
            y, padding = self._convert_padding(x, attrs, 0)
            return self._pool(
                "avg",
                y,
                padding=padding,
                ceil_mode=unless(False, bool(attrs["ceil_mode"])),
                count_include_pad=unless(True, with_pads or padding is None),
            )
        reach = self._amounts(attrs)
        means = self._window_means(self.let(constant_pad(self.tensor(x), reach, 0)), attrs)
        counted = self._amounts(attrs | {"ceil_mode": False})
        if with_pads and counted == reach:
            return means
        # Divide by the share of each window that counts.
        ones: Expr = self.let(torch.ones_like(self.tensor(x)[:1, :1]), "ones")
        if with_pads:
            ones = self.let(constant_pad(ones, counted, 1), "ones")
            reach = [(Literal(0), _less(end, own)) for (_, end), (_, own) in zip(reach, counted)]
        return means / self._window_means(self.let(constant_pad(ones, reach, 0), "ones"), attrs)

    @staticmethod
    def supports_AdaptiveAveragePool(node: Node) -> bool:
        return on_floats(node) and node.outputs[0].rank - 2 <= _MOST_AXES

    supports_AdaptiveMaxPool = supports_AdaptiveMaxPoolWithIndices = supports_AdaptiveAveragePool

    def emit_AdaptiveAveragePool(self, x: Value, sizes: Value) -> Expr:
        name = "avg" if self.node.kind == "AdaptiveAveragePool" else "max"
        size = tuple(self.integers(sizes)) if sizes.ints is None else per_axis(sizes.ints)
        pool = Global("F", f"adaptive_{name}_pool{x.rank - 2}d")
        return pool(self.tensor(x), size, return_indices=unless(False, self.node.op.outputs == 2))

    emit_AdaptiveMaxPool = emit_AdaptiveMaxPoolWithIndices = emit_AdaptiveAveragePool
