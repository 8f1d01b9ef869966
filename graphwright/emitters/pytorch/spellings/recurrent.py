"""nn.LSTM, nn.GRU and nn.RNN, and their functional forms."""

from __future__ import annotations

from graphwright.emitters.program import tree as t
from graphwright.emitters.program.literals import number, unless
from graphwright.emitters.program.tree import Global, Variable, helpers
from graphwright.emitters.pytorch.context import TorchContext, torch
from graphwright.errors import UnsupportedError
from graphwright.ir import Value

_SLOTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class Recurrent(TorchContext):
    def emit_TorchRecurrent(
        self,
        x: Value,
        lengths: Value | None,
        h: Value | None,
        c: Value | None,
        *weights: Value,
        kind: str,
        hidden_size: int,
        bidirectional: bool,
        relu: bool,
        num_layers: int,
        dropout: float,
    ) -> None:
        directions = ("", "_reverse")[: 1 + bidirectional]
        suffixes = [f"_l{index}{way}" for index in range(num_layers) for way in directions]
        slots = _SLOTS[: len(weights) // len(suffixes)]
        has_bias, layer = slots == _SLOTS, None
        if weights[0].data is not None:
            constructor = Global("nn", kind)(
                weights[0].shape[1],
                hidden_size,
                num_layers=unless(1, num_layers),
                nonlinearity="relu" if relu else None,
                bias=unless(True, has_bias),
                dropout=unless(0, number(dropout)),
                bidirectional=unless(False, bidirectional),
            )
            names = (slot + suffix for suffix in suffixes for slot in slots)
            layer = self.layer(constructor, dict(zip(names, weights)))
        start = [self.tensor(state) for state in (h, c) if state is not None]
        if layer is not None:
            state = [tuple(start)] if len(start) == 2 else start
            if lengths is None:
                result = layer(self.tensor(x), *state)
            else:
                result = helpers.run_packed(layer, self.tensor(x), self.tensor(lengths), *state)
            y, *states = self._recurrent_results()
            last = states[0] if len(states) == 1 else Variable("state")
            self.add(t.Unpack, result, y, last)
            if len(states) > 1:
                self.add(t.Unpack, last, *states)
            return
        if lengths is not None:
            raise UnsupportedError(f"{self.node.label} needs weights of its own to pack sequences")
        if not start:
            shape = len(suffixes), self.size(x, 1), hidden_size
            zeros = self.let(self.make(torch.zeros, *shape, dtype=x.dtype), "zeros")
            start = [zeros] * (len(self.node.outputs) - 1)
        name = kind.lower() if kind != "RNN" else "rnn_relu" if relu else "rnn_tanh"
        result = Global("torch", name)(
            self.tensor(x),
            tuple(start) if kind == "LSTM" else start[0],
            [self.tensor(weight) for weight in weights],
            has_biases=has_bias,
            num_layers=num_layers,
            dropout=self.rate_in_training(dropout) or 0.0,
            train=torch.is_grad_enabled(),
            bidirectional=bidirectional,
            batch_first=False,
        )
        self.add(t.Unpack, result, *self._recurrent_results())

    def _recurrent_results(self) -> list[Variable]:
        results = [self.variable(value) for value in self.node.outputs]
        for value, name in zip(self.node.outputs[1:], ("hidden", "cell")):
            self.suggest(value, name)
        return results
