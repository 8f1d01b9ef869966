"""Recurrent layers and cells."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from graphwright.ir.ops.cells import GATES
from graphwright.runtime.tensors import recurrent
from graphwright.runtime.tensors.core.errors import TorchError, TorchValueError
from graphwright.runtime.tensors.creation import filled
from graphwright.runtime.tensors.nn import init
from graphwright.runtime.tensors.nn.module import Module
from graphwright.runtime.tensors.nn.packing import PackedSequence
from graphwright.runtime.tensors.nn.parameter import Parameter

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_SLOTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class _Gated(Module):
    """What layers and cells share: four weights for each pass over the input."""

    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        self.mode, self.bias = mode, bias
        self.input_size, self.hidden_size = input_size, hidden_size

    def _add_weights(self, suffix: str, width: int, dtype: Any, proj_size: int = 0) -> list[str]:
        rows = GATES[self.mode.partition("_")[0]] * self.hidden_size
        shapes = [(rows, width), (rows, proj_size or self.hidden_size), (rows,), (rows,)]
        names = [slot + suffix for slot in _SLOTS[: 4 if self.bias else 2]]
        if proj_size:
            shapes.insert(len(names), (proj_size, self.hidden_size))
            names.append(f"weight_hr{suffix}")
        for name, shape in zip(names, shapes):
            setattr(self, name, Parameter(filled.empty(shape, dtype=dtype)))
        return names

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.hidden_size)
        for weight in self.parameters():
            init.uniform_(weight, -bound, bound)


def _plain_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise TorchError(f"nonlinearity must be tanh or relu, not {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class RNNBase(_Gated):
    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        if proj_size and (mode != "LSTM" or not 0 < proj_size < hidden_size):
            raise TorchValueError("proj_size needs an LSTM, and must be below its hidden_size")
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, dropout
        self.bidirectional, self.proj_size = bidirectional, proj_size
        self._weight_names: list[str] = []
        directions = ("", "_reverse")[: 1 + bidirectional]
        for layer in range(num_layers):
            width = (proj_size or hidden_size) * len(directions) if layer else input_size
            for direction in directions:
                self._weight_names += self._add_weights(
                    f"_l{layer}{direction}", width, dtype, proj_size
                )
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """Only cuDNN cares where the weights lie."""

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        weights = [getattr(self, name) for name in self._weight_names]
        return recurrent.call_layer(recurrent.run_layers, PackedSequence, self, weights, input, hx)


class LSTM(RNNBase):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__("LSTM", *arguments, **keywords)


class GRU(RNNBase):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__("GRU", *arguments, **keywords)


class RNN(RNNBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *arguments: Any,
        **keywords: Any,
    ) -> None:
        mode = _plain_mode(nonlinearity)
        super().__init__(mode, input_size, hidden_size, num_layers, *arguments, **keywords)
        self.nonlinearity = nonlinearity


_STEPS: dict[str, Callable[..., Any]] = {
    "LSTM": recurrent.lstm_cell,
    "GRU": recurrent.gru_cell,
    "RNN_TANH": recurrent.rnn_tanh_cell,
    "RNN_RELU": recurrent.rnn_relu_cell,
}


class RNNCellBase(_Gated):
    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        self._add_weights("", input_size, dtype)
        if not bias:
            self.bias_ih = self.bias_hh = None
        self.reset_parameters()

    def forward(self, input: Any, hx: Any = None) -> Any:
        if hx is None:
            zeros = filled.zeros((*input.shape[:-1], self.hidden_size), dtype=input.dtype)
            hx = (zeros, zeros) if self.mode == "LSTM" else zeros
        return _STEPS[self.mode](input, hx, *(getattr(self, slot) for slot in _SLOTS))


class LSTMCell(RNNCellBase):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__("LSTM", *arguments, **keywords)


class GRUCell(RNNCellBase):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__("GRU", *arguments, **keywords)


class RNNCell(RNNCellBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(_plain_mode(nonlinearity), input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = nonlinearity
