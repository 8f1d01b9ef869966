"""Convolution layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.numbers import as_dim
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.nn import functional as F
from graphwright.runtime.tensors.nn.functional.arguments import choice, fixed
from graphwright.runtime.tensors.nn.layers.dense import Weighted
from graphwright.runtime.tensors.nn.module import variant

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _Conv(Weighted):
    _count: ClassVar[int]
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise TorchError(f"{groups} groups do not divide the input and the output channels")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = fixed(kernel_size, self._count, "kernel_size")
        self.stride = fixed(stride, self._count, "stride")
        self.dilation = fixed(dilation, self._count, "dilation")
        self.padding: Any = padding
        if isinstance(padding, str):
            if choice(padding, ("same", "valid"), "padding") == "same" and max(self.stride) > 1:
                raise TorchError("padding='same' needs a stride of 1")
        else:
            self.padding = fixed(padding, self._count, "padding")
        modes = ("zeros",) if self.transposed else ("zeros", "reflect", "replicate", "circular")
        self.padding_mode = choice(padding_mode, modes, "padding_mode")
        outer, inner = (in_channels, out_channels)[:: 1 if self.transposed else -1]
        super().__init__((outer, inner // groups, *self.kernel_size), out_channels, bias, dtype)

    def _reaches(self) -> list[int]:
        return [(width - 1) * step for width, step in zip(self.kernel_size, self.dilation)]

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        """torch's name, which subclasses call with weights of their own."""
        padding = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            totals = self._reaches() if padding == "same" else [2 * amount for amount in padding]
            amounts = [end for total in totals[::-1] for end in (total // 2, total - total // 2)]
            input, padding = F.pad(input, amounts, self.padding_mode), 0
        convolve = getattr(F, f"conv{self._count}d")
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Any:
        return self._conv_forward(input, self.weight, self.bias)


class _ConvTranspose(_Conv):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(
            in_channels, out_channels, *window, groups, bias, padding_mode, dtype=dtype
        )
        self.output_padding = fixed(output_padding, self._count, "output_padding")

    def _padding_for(self, input: Tensor, output_size: Sequence[Any]) -> list[Any]:
        sizes = zip(output_size[-self._count :], input.shape[-self._count :])
        extra = [
            wanted - (size - 1) * stride + 2 * padding - reach - 1
            for (wanted, size), stride, padding, reach in zip(
                sizes, self.stride, self.padding, self._reaches()
            )
        ]
        for amount, stride in zip(map(as_dim, extra), self.stride):
            if isinstance(amount, int) and not 0 <= amount < stride:
                raise TorchError(f"this input cannot give the output size {list(output_size)}")
        return extra

    def forward(self, input: Tensor, output_size: Sequence[Any] | None = None) -> Any:
        extra = (
            self.output_padding if output_size is None else self._padding_for(input, output_size)
        )
        options = self.stride, self.padding, extra, self.groups, self.dilation
        return getattr(F, f"conv_transpose{self._count}d")(input, self.weight, self.bias, *options)


Conv1d = variant(_Conv, "Conv1d", _count=1)
Conv2d = variant(_Conv, "Conv2d", _count=2)
Conv3d = variant(_Conv, "Conv3d", _count=3)
ConvTranspose1d = variant(_ConvTranspose, "ConvTranspose1d", _count=1)
ConvTranspose2d = variant(_ConvTranspose, "ConvTranspose2d", _count=2)
ConvTranspose3d = variant(_ConvTranspose, "ConvTranspose3d", _count=3)
