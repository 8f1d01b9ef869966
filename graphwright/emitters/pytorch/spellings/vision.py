"""The rarer ops on images, signals and matrices, where torch has a function for them."""

from __future__ import annotations

from typing import Any

from graphwright.emitters.pytorch.context import Context
from graphwright.emitters.pytorch.literals import number, per_axis, unless
from graphwright.emitters.pytorch.spellings.shared import computed_in, on_floats
from graphwright.emitters.pytorch.spellings.windows import is_symmetric, layer_can_pad
from graphwright.emitters.pytorch.tree import Expr, F, Global, Unpack, Variable, torch
from graphwright.ir import Node, Value
from graphwright.ir.ops.signal import signal_axis
from graphwright.ir.types import FLOAT32, FLOAT64, HALVES, INT64


def _is_wide(node: Node) -> bool:
    """torch has no transforms or factorisations in half precision on the CPU."""
    return node.inputs[0].dtype in (FLOAT32, FLOAT64)


def _in_single_precision(node: Node) -> Any:
    return computed_in(FLOAT32)(node) if node.inputs[0].dtype in HALVES else None


class Vision(Context):
    supports_Det = staticmethod(_is_wide)
    lower_Det = lower_DFT = staticmethod(_in_single_precision)

    def emit_Det(self, x: Value) -> Expr:
        return torch.linalg.attribute("det")(self.tensor(x))

    @staticmethod
    def supports_MaxPoolWithIndices(node: Node) -> bool:
        attrs = node.attrs
        is_usual = len(attrs["strides"]) <= 3 and not attrs["storage_order"]
        return on_floats(node) and is_usual and layer_can_pad(attrs)

    def emit_MaxPoolWithIndices(self, x: Value, **attrs: Any) -> list[Expr]:
        """torch counts within each channel, and ONNX through the whole tensor."""
        count, kernel = len(attrs["strides"]), per_axis(attrs["kernel_shape"])
        pooled = Global("F", f"max_pool{count}d")(
            self.tensor(x),
            kernel,
            stride=unless(kernel, per_axis(attrs["strides"])),
            padding=unless(0, per_axis(attrs["pads"][:count])),
            dilation=unless(1, per_axis(attrs["dilations"])),
            ceil_mode=unless(False, bool(attrs["ceil_mode"])),
            return_indices=True,
        )
        y, indices = Variable("maxima"), Variable("indices")
        self.add(Unpack, pooled, y, indices)
        every = self.make(torch.arange, self.tensor(x).method("numel"), dtype=INT64)
        corner = (..., *[slice(None, 1)] * count)
        return [y, indices + self.let(every.method("view_as", self.tensor(x))[corner], "starts")]

    @staticmethod
    def supports_LRN(node: Node) -> bool:
        """torch centres an even window differently."""
        return _is_wide(node) and node.attrs["size"] % 2 == 1 and node.inputs[0].rank >= 3

    def emit_LRN(self, x: Value, *, size: int, **attrs: float) -> Expr:
        alpha, beta, bias = (number(attrs[key], FLOAT32) for key in ("alpha", "beta", "bias"))
        return F.local_response_norm(
            self.tensor(x), size, alpha=alpha, beta=unless(0.75, beta), k=unless(1, bias)
        )

    @staticmethod
    def supports_Col2Im(node: Node) -> bool:
        return on_floats(node) and len(node.attrs["strides"]) == 2 and is_symmetric(node.attrs)

    def emit_Col2Im(self, x: Value, image_shape: Value, block_shape: Value, **attrs: Any) -> Expr:
        return F.fold(
            self.tensor(x),
            self.integer_list(image_shape),
            self.integer_list(block_shape),
            dilation=unless(1, per_axis(attrs["dilations"])),
            padding=unless(0, per_axis(attrs["pads"][:2])),
            stride=unless(1, per_axis(attrs["strides"])),
        )

    @staticmethod
    def supports_DFT(node: Node) -> bool:
        x, _, axis = node.inputs
        return _is_wide(node) and signal_axis(x, axis) is not None

    def emit_DFT(
        self, x: Value, length: Value | None, axis: Value | None, *, inverse: bool, onesided: bool
    ) -> Expr:
        signal = self.tensor(x)
        if x.shape[-1] == 1 or (onesided and not inverse):
            signal = signal[..., 0]
        else:
            if x.shape[-1] != 2:
                signal = self.let(F.pad(signal, (0, 1)))
            signal = torch.complex(signal[..., 0], signal[..., 1])
        transform = torch.fft.attribute("i" * inverse + "r" * onesided + "fft")
        count = None if length is None else self.item(length)
        y = self.let(transform(signal, n=count, dim=unless(x.rank - 2, signal_axis(x, axis))))
        if inverse and onesided:
            return y.method("unsqueeze", -1)
        return torch.stack([y.attribute("real"), y.attribute("imag")], dim=-1)

    @staticmethod
    def supports_STFT(node: Node) -> bool:
        x, _, window, _ = node.inputs
        return _is_wide(node) and window is not None and x.shape[2:] in ((), (1,))

    def emit_STFT(
        self, x: Value, step: Value, window: Value, _: Value | None, *, onesided: bool
    ) -> Expr:
        spectrum = torch.stft(
            self.tensor(x)[..., 0] if x.rank == 3 else self.tensor(x),
            self.size(window, 0),
            hop_length=self.item(step),
            window=self.tensor(window),
            center=False,
            onesided=unless(True, bool(onesided)),
            return_complex=True,
        )
        return torch.view_as_real(self.let(spectrum, "spectrum")).method("transpose", 1, 2)
