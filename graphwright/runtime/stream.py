"""Streams: a model's calls in a row, each of which gets the state that the last one left."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir.ports import Ports
from graphwright.ir.types import Array
from graphwright.runtime.decoding import History
from graphwright.runtime.inputs import Signature


class Stream:
    """A model with state of its own. It serves one caller, and a model may have many streams."""

    def __init__(self, ports: Ports, run: Callable[[Mapping[str, Any]], dict[str, Any]]) -> None:
        self._ports, self._run = ports, run
        self._signature = Signature(ports.without_state().as_graph())
        self.reset()

    def reset(self) -> None:
        """Go back to the first values."""
        self._state: dict[str, Array] = {}
        self._history = History.of(self._ports)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs that are not state, for the inputs that are not. A failure changes nothing.

        A decoder's ``attention_mask`` and ``position_ids`` may be left out.
        """
        history = self._history
        if history is not None and isinstance(inputs, Mapping):
            inputs, history = history.extended(inputs)
        inputs = self._signature.named(inputs)
        try:
            outputs = self._run({**inputs, **self._state})
        except InputError as error:
            if any(repr(name) in str(error) for name in self._state):
                error.args = (f"{error}\nThat is the stream's state, which reset() forgets.",)
            raise
        state = {pair.input: outputs.pop(pair.output) for pair in self._ports.state}
        # An engine may give one array twice, or hand an input back, and the caller may write to it.
        exposed = [x for x in (*inputs.values(), *outputs.values()) if hasattr(x, "__array__")]
        self._state = {
            name: array.copy() if any(np.may_share_memory(array, x) for x in exposed) else array
            for name, array in state.items()
        }
        self._history = history
        return outputs
