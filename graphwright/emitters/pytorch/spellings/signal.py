"""Fourier transforms, and complex inputs and outputs."""

from __future__ import annotations

from graphwright.emitters.program.literals import unless
from graphwright.emitters.program.tree import Expr
from graphwright.emitters.pytorch.context import F, TorchContext, in_full_precision, torch
from graphwright.ir import Node, Value
from graphwright.ir.ops.rules import widen_halves
from graphwright.ir.ops.signal import signal_axis


class Signal(TorchContext):
    def emit_ViewAsReal(self, x: Value) -> Expr:
        return torch.view_as_real(self.tensor(x).method("resolve_conj"))

    def emit_ViewAsComplex(self, x: Value) -> Expr:
        return torch.complex(self.tensor(x)[..., 0], self.tensor(x)[..., 1])

    lower_DFT = staticmethod(widen_halves)

    @staticmethod
    def supports_DFT(node: Node) -> bool:
        x, _, axis = node.inputs
        return in_full_precision(node) and signal_axis(x, axis) is not None

    def emit_DFT(
        self,
        x: Value,
        length: Value | None,
        axis: Value | None,
        *,
        inverse: bool,
        onesided: bool,
        **_: bool,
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
        return in_full_precision(node) and window is not None and x.shape[2:] in ((), (1,))

    def emit_STFT(
        self, x: Value, step: Value, window: Value, _: Value | None, *, onesided: bool, **__: bool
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
