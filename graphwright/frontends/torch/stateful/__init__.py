"""Tracing a module whose ``forward`` writes to its buffers or attributes, which become state.

Most modules write nothing, and are traced once. One that does is run for a few calls
(``observing``), to choose the tensors that carry its state (``planning``). It is then traced as a
pure function of those too (``carrying``), by whichever tracer. State that nothing reads is dropped.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from inspect import Parameter
from typing import Any

from graphwright.errors import GraphwrightError, UnsupportedError, describe
from graphwright.frontends.torch.forwarding import replaced_forward
from graphwright.frontends.torch.stateful.attributes import Attribute
from graphwright.frontends.torch.stateful.carrying import Carrier
from graphwright.frontends.torch.stateful.observing import Example, Observer
from graphwright.frontends.torch.stateful.planning import candidates, example_of, find_carrier
from graphwright.frontends.torch.stateful.weights import weights_kept
from graphwright.frontends.torch.stateless import carried, refusal, trace_watched
from graphwright.ir import Graph
from graphwright.ir.names import unused_name
from graphwright.ir.passes.cut import inputs_read
from graphwright.ir.passes.declare_state import declare_state, drop_unread_state
from graphwright.ir.ports import Ports
from graphwright.ir.state import State

__all__ = ["Carrier", "Example", "trace_stateful"]

Trace = Callable[[Mapping[str, Example]], Graph]
"""Traces the module on its example, and on these further keyword arguments."""

_RESULT, _STATE = "result", "state"
_MOST_TRACES = 3
_CANNOT_KEEP = "which a graph cannot keep"
"""How each tracer's message ends when it refuses a write to the module's tensors."""


def trace_stateful(
    module: Any, trace: Trace, call: Callable[..., Any], examples: Sequence[Example]
) -> tuple[Graph, Carrier | None]:
    """The graph, and how the module keeps its state, if it has any. It is left as it was.

    ``call`` runs the module on tensors like ``examples``, which are the graph's inputs in order.
    """
    sizes = {name: size for example in examples for name, size in example.sizes.items()}
    observe = partial(Observer, module, call, examples)
    failure: GraphwrightError
    follows_sizes = False
    try:
        graph, written = trace_watched(module, partial(trace, {}))
    except GraphwrightError as error:
        if _CANNOT_KEEP not in str(error):  # No tracer lets a model write to its own tensors.
            raise
        failure, written = error, []
    else:
        if not written:
            return graph, None
        state = carried(module, call, graph, sizes, written)
        if not (state or _is_read_on_rare_inputs(observe(is_brief=True), trace, written)):
            return graph, None
        failure = refusal(module, state or written)
        # Settings that a branch on sizes overwrites, such as a window's, shape the graph itself.
        if state and any(node.kind == "If" for node in graph.nodes):
            follows_sizes = not carried(module, call, graph, sizes, written, growth=1)
    try:
        with weights_kept(module):
            observer = observe()
            also = observer.never_written(written)
            carrier = find_carrier(observer, also)
    except Exception as error:
        failure.args = (
            f"{failure}\nIt was run for a few calls to find its state: {describe(error)}",
        )
        raise failure from None
    if carrier is None:
        raise failure
    if follows_sizes and all(x.is_number or x.attribute is None for x in carrier.slots):
        raise UnsupportedError(
            f"at some sizes {type(module).__name__} overwrites its own settings, such as "
            f"{state[-1]}, which changes its later results at other sizes. Give it fixed sizes, "
            "or call it once on the example first, so that the graph has the settings it leaves"
        )
    return _trace_carried(observer, trace, carrier, also)


def _is_read_on_rare_inputs(observer: Observer, trace: Trace, written: Sequence[str]) -> bool:
    """Whether the graph shows state that drawn inputs did not: items that a later call may read.

    What follows from sizes alone is a table, as is one that is built again for a longer input.
    """
    with suppress(Exception):
        also = observer.never_written(written)
        if also or observer.keeps_items():
            carrier = next(candidates(observer, also))
            graph, _ = _trace_as_function(observer.module, trace, carrier)
            _declare(graph, carrier)
            _without_unread(graph, carrier)
            held = {pair.input for pair in graph.state}
            new = graph.outputs[len(graph.outputs) - len(graph.state) :]
            return any(value.name not in held for value in inputs_read(graph, new))
    return False


def _trace_carried(
    observer: Observer, trace: Trace, carrier: Carrier, also: list[Attribute]
) -> tuple[Graph, Carrier | None]:
    """A branch on the state may write what no call did. That is then carried too."""
    module, count = observer.module, len(observer.examples)
    for _ in range(_MOST_TRACES):
        graph, written = _trace_as_function(module, trace, carrier)
        unseen = [path for path in written if path not in observer.paths]
        if not unseen:
            break
        also = [*also, *observer.never_written(unseen)]
        carrier = find_carrier(observer, also) or carrier
    else:
        raise refusal(module, unseen)
    if also and _are_tables(also, graph, carrier) and (plainer := find_carrier(observer)):
        carrier = plainer
        graph, written = _trace_as_function(module, trace, carrier)

    def call(*tensors: Any) -> Any:
        return carrier.call(module, partial(observer.call, *tensors[:count]), tensors[count:])

    if written and (state := carried(module, call, graph, observer.sizes, written)):
        raise refusal(module, state)
    _declare(graph, carrier)
    if reason := Ports.of(graph).state_fault():
        raise UnsupportedError(f"the state of {type(module).__name__} changes its type: {reason}")
    carrier = _without_unread(graph, carrier)
    return graph, carrier if carrier.slots else None


def _are_tables(attributes: Sequence[Attribute], graph: Graph, carrier: Carrier) -> bool:
    """Whether their new values follow from sizes and from their old ones alone."""
    places = [index for index, slot in enumerate(carrier.slots) if slot.attribute in attributes]
    new = graph.outputs[-len(carrier.slots) :]
    read = inputs_read(graph, [new[index] for index in places if index < len(new)])
    return {value.name for value in read} <= set(map(_keyword, places))


def _keyword(index: int) -> str:
    return f"carried_{_STATE}_{index}"


def _trace_as_function(module: Any, trace: Trace, carrier: Carrier) -> tuple[Graph, list[str]]:
    examples = {_keyword(index): example_of(slot) for index, slot in enumerate(carrier.slots)}
    original = module.forward

    def forward(*args: Any, **kwargs: Any) -> Any:
        state = [kwargs.pop(name) for name in examples]
        result, *new = carrier.call(module, partial(original, *args, **kwargs), state)
        return {_RESULT: result, _STATE: tuple(new)}

    parameters = list(inspect.signature(original).parameters.values())
    parameters += [Parameter(name, Parameter.KEYWORD_ONLY) for name in examples]
    with replaced_forward(module, forward, parameters):
        return trace_watched(module, partial(trace, examples))


def _declare(graph: Graph, carrier: Carrier) -> None:
    """Name the ports as they would be without state, and the state after its attributes."""
    count = len(graph.outputs) - len(carrier.slots)
    if graph.output_names[count:] != [f"{_STATE}_{i}" for i in range(len(carrier.slots))]:
        raise UnsupportedError("a module that keeps state can be cut only if all of it is traced")
    inputs = {value.name: value for value in graph.inputs}
    held = [inputs.pop(_keyword(index)) for index in range(len(carrier.slots))]
    taken, names = set(inputs), []
    for name in graph.output_names[:count]:
        words = name.removeprefix(_RESULT).removeprefix("_")
        if count == 1 and all(word.isdigit() for word in words.split("_") if word):
            words = "output"
        is_plain = words[:1].isdigit() or words in inputs
        names.append(unused_name(f"output_{words}" if is_plain else words, taken))
    state = []
    for value, slot in zip(held, carrier.slots):
        value.name = unused_name(
            f"previous_{slot.name}" if slot.name in taken else slot.name, taken
        )
        state.append(State(unused_name(f"next_{slot.name}", taken), value.name, slot.first))
    graph.set_outputs(graph.outputs, names + [pair.output for pair in state])
    declare_state(graph, state)


def _without_unread(graph: Graph, carrier: Carrier) -> Carrier:
    """Drop from both the attributes on whose old values no result depends, now or later."""
    slots = {pair.input: slot for pair, slot in zip(graph.state, carrier.slots)}
    # Whether an attribute is set at all may be what tells the first call from the others.
    if not carrier.has_flag:
        drop_unread_state(graph, {name: slot.attribute for name, slot in slots.items()})
    kept = [slots[pair.input] for pair in graph.state]
    unread = {slot.attribute for slot in carrier.slots if slot not in kept}
    return Carrier({x: form for x, form in carrier.forms.items() if x not in unread}, kept)
