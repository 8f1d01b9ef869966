"""Verifying state, which one call cannot show to be lost, or to start from wrong values.

Two streams agree if they have the same pairs and first values, and each call agrees. So both sides
are given the state that the reference's last call left, and rounding does not add up.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError, InputError, describe
from graphwright.ir.decoders import MASK, POSITIONS
from graphwright.ir.state import State
from graphwright.runtime.decoding import History
from graphwright.runtime.inputs import Signature
from graphwright.runtime.runner import Inputs
from graphwright.runtime.sizes import sizes_given
from graphwright.runtime.stream import Stream
from graphwright.runtime.tolerances import TOLERANCE
from graphwright.verification.comparison import compare
from graphwright.verification.drawing import Sample
from graphwright.verification.judge import Outcome
from graphwright.verification.sides import Side
from graphwright.verification.verdict import Settled, Status, Verdict

_CALLS = 4


class StreamCheck:
    """A stream of calls from the first values. ``samples`` has their inputs, to be judged.

    ``start`` is a set of inputs, and ``another`` gives one more of its sizes each time.
    """

    def __init__(
        self, reference: Side, candidate: Side, start: Inputs, another: Callable[[], Inputs]
    ) -> None:
        self._reference, self._candidate = reference.as_it_runs(), candidate
        self.samples: list[Sample] = []
        self._results: list[dict[str, Any]] = []
        self._notes: list[str] = []
        self._gaps: list[str] = []
        self._compare_records(self._without_state(start))
        if reference.ports.state:
            try:
                self._follow(start, another)
            except InputError as error:
                self._gaps.append(f"call {len(self._results) + 1} of a stream failed: {error}")
            self._compare_with_own_stream()

    def conclude(self, verdict: Verdict, agreed: list[Sample]) -> Verdict:
        """``verdict``, given the samples on which both sides agreed."""
        unproved = [sample.call for sample in self.samples if sample not in agreed]
        gaps = self._gaps + [f"nothing was proved on call {n} of a stream" for n in unproved[:1]]
        verdict = verdict.noting(*self._notes)
        return verdict.at_best(Status.PARTLY_VERIFIED, *gaps) if gaps else verdict

    def _without_state(self, inputs: Inputs) -> dict[str, Any]:
        return {name: inputs[name] for name in self._reference.ports.without_state().input_names}

    def _compare_records(self, inputs: Inputs) -> None:
        """Only a conversion must record its source's state: any model can run as a function."""
        reference, candidate = self._reference, self._candidate
        ours, theirs = reference.ports.state, self._in_references_names()
        if not (ours and theirs) and candidate.origin is None:
            bare, other = (candidate, reference) if ours else (reference, candidate)
            has_values = any(pair.first is not None for pair in other.ports.state)
            line = f"{bare.label} does not record the state that {other.label} has"
            (self._gaps if has_values else self._notes).append(line)
            return
        for output, name in sorted({x[:2] for x in ours} ^ {x[:2] for x in theirs}):
            side = reference if any(x[:2] == (output, name) for x in ours) else candidate
            summary = f"only in {side.label} is {output!r} the next call's {name!r}"
            raise Settled(Status.MISMATCH, summary)
        try:
            expected, actual = (
                Signature(replace(reference.ports, state=state).as_graph()).named(inputs)
                for state in (ours, theirs)
            )
        except InputError as error:
            self._gaps.append(f"the first values were not compared: {error}")
            return
        for pair in ours:
            wanted = expected[pair.input]
            difference = compare(pair.input, actual[pair.input].astype(wanted.dtype), wanted)
            if not difference.within(TOLERANCE):
                summary = f"the state {pair.input!r} starts from other values in {candidate.label}"
                raise Settled(Status.MISMATCH, summary, f"they differ {difference.size}")

    def _in_references_names(self) -> list[State]:
        candidate, ports = self._candidate, self._candidate.ports
        inputs = dict(zip(ports.input_names, candidate.input_names))
        own_outputs = (ports.output_names[place] for place in candidate.order)
        outputs = dict(zip(own_outputs, self._reference.ports.output_names))
        return [
            State(outputs.get(output, output), inputs.get(name, name), first)
            for output, name, first in ports.state
        ]

    def _follow(self, start: Inputs, another: Callable[[], Inputs]) -> None:
        """A decoder gets a prompt, then single tokens, and last several tokens at once."""
        ports = self._reference.ports
        stream, history = Stream(ports, self._call), History.of(ports)
        for call in range(_CALLS):
            inputs = self._without_state(another() if call else start)
            if history is not None:
                tokens, declared = inputs[history.tokens], history.types[history.tokens].shape
                if 0 < call < _CALLS - 1 and declared and not isinstance(declared[1], int):
                    tokens = tokens[:, :1]
                kept = {name: start[name] for name in inputs if name not in (MASK, POSITIONS)}
                inputs = kept | {history.tokens: tokens}
            self._results.append(stream.run(inputs))

    def _call(self, given: Mapping[str, Any]) -> dict[str, Any]:
        reference = self._reference
        inputs = reference.checked(given)
        outcome = Outcome.of(reference, inputs)
        if outcome.error is not None:
            raise InputError(outcome.error)
        sizes = sizes_given(dict(reference.ports.inputs), inputs)
        self.samples.append(Sample(inputs, sizes, call=len(self.samples) + 1))
        return dict(zip(reference.ports.output_names, outcome.outputs))

    def _compare_with_own_stream(self) -> None:
        """Where the framework keeps the state itself, that must be the state which was read."""
        reference = self._reference
        if reference.is_stand_in or reference.options.fixed_noise or not self._results:
            return
        calls = [list(self._without_state(sample.inputs).values()) for sample in self.samples]
        try:
            own = reference.source.run_stream(calls)
        except (GraphwrightError, RuntimeError) as error:
            self._gaps.append(f"{reference.label} did not run as a stream: {describe(error)}")
            return
        for call, (results, expected) in enumerate(zip(self._results, own or ()), 1):
            for (name, actual), wanted in zip(results.items(), expected, strict=True):
                difference = compare(name, np.asarray(actual), np.asarray(wanted))
                if not difference.within(TOLERANCE):
                    raise Settled(
                        Status.MISMATCH,
                        f"{reference.label} keeps other state than its graph does",
                        f"on call {call} of a stream: {difference}",
                    )
