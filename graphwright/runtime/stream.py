"""Streams: a model's calls in a row, each of which gets the state that the last one left."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir.ports import Ports
from graphwright.ir.types import STRING, TensorType, Type
from graphwright.runtime.decoding import History
from graphwright.runtime.inputs import Signature
from graphwright.runtime.runner import Inputs, KeptState, Runner

if TYPE_CHECKING:
    from graphwright.runtime.model import CompiledModel


class Stream:
    """A model with state of its own. It serves one caller, and a model may have many streams."""

    def __init__(self, ports: Ports, run: Callable[[Inputs], dict[str, Any]]) -> None:
        self._ports, self._run = ports, run
        self._signature = Signature(ports.without_state().as_graph())
        self.reset()

    def reset(self) -> None:
        """Go back to the first values."""
        # The state and the history are one attribute, so no interruption can fall between them.
        self._now: tuple[Any, History | None] = ({}, History.of(self._ports))

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs that are not state, for the inputs that are not. A failure changes nothing.

        A decoder's ``attention_mask`` and ``position_ids`` may be left out.
        """
        state, history = self._now
        if history is not None and isinstance(inputs, Mapping):
            inputs, history = history.extended(inputs)
        inputs = self._signature.named(inputs)
        try:
            outputs, state = self._step(inputs, state)
        except InputError as error:
            if state and any(repr(pair.input) in str(error) for pair in self._ports.state):
                error.args = (f"{error}\nThat is the stream's state, which reset() forgets.",)
            raise
        self._now = state, history
        return outputs

    def _step(self, inputs: Inputs, state: Any) -> tuple[dict[str, Any], Any]:
        """The outputs and the next state, which is arrays by name. ``state`` stays as it is."""
        outputs = self._run({**inputs, **state})
        state = {pair.input: outputs.pop(pair.output) for pair in self._ports.state}
        # An engine may give one array twice, or hand an input back, and the caller may write to it.
        exposed = [x for x in (*inputs.values(), *outputs.values()) if hasattr(x, "__array__")]
        return outputs, {
            name: array.copy() if any(np.may_share_memory(array, x) for x in exposed) else array
            for name, array in state.items()
        }


class InPlaceStream(Stream):
    """A stream whose state lies in its engine's memory from the first call on."""

    def __init__(
        self, ports: Ports, model: CompiledModel, engine: Runner, signature: Signature
    ) -> None:
        super().__init__(ports, model.run)
        self._model, self._engine, self._whole_signature = model, engine, signature
        plain = ports.without_state()
        self._taken, self._names = dict(plain.inputs), plain.output_names
        # A call may move the state, so a second caller must not be reading it.
        self._lock = threading.Lock()

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        with self._lock:
            state, history = self._now
            if history is None and type(state) is not dict:
                try:  # Most calls are like the last, so the quickest checks will do.
                    values = self._signature.as_they_are(inputs) or self._signature.by_name(inputs)
                    outputs, state = state.run(values)
                except InputError:
                    pass  # Nothing has changed, and the general way names the cause.
                else:
                    self._now = state, None
                    return dict(zip(self._names, outputs))
            return super().run(inputs)

    def _step(self, inputs: Inputs, state: Any) -> tuple[dict[str, Any], Any]:
        if isinstance(state, dict):
            values = self._whole_signature.by_name({**inputs, **state})
            state = self._engine.keep(values[-len(self._ports.state) :])
        values = [inputs.get(name) for name in self._taken]
        # The engine checks the sizes, which for a decoder's mask are new in every call.
        if not all(map(_is_ready, values, self._taken.values())):
            values = self._signature.by_name(inputs)
        try:
            outputs, state = state.run(values)
        except InputError as error:
            try:  # This says more about sizes that do not fit.
                self._whole_signature.by_name({**inputs, **self._views(state)})
            except InputError as clearer:
                error.args = clearer.args
            raise
        return dict(zip(self._names, outputs)), state

    def _views(self, state: KeptState) -> dict[str, Any]:
        return {pair.input: x for pair, x in zip(self._ports.state, state.views())}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle goes on from the same state, in memory of its own."""
        with self._lock:
            state, history = self._now
            if not isinstance(state, dict):
                state = {name: x.copy() for name, x in self._views(state).items()}
        return _resumed, (self._model, state, history)


def _is_ready(value: Any, type_: Type) -> bool:
    """Whether ``value`` is an array of numbers that has the dtype and the rank of ``type_``."""
    if type(value) is not np.ndarray or not isinstance(type_, TensorType) or type_.shape is None:
        return False
    return value.dtype == type_.dtype != STRING and value.ndim == len(type_.shape)


def _resumed(model: CompiledModel, state: dict[str, Any], history: History | None) -> Stream:
    stream = model.stream()
    stream._now = state, history
    return stream
