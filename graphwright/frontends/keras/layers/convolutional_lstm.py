"""ConvLSTM. The inputs of all steps are convolved at once, and a Loop convolves the states."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from graphwright.frontends.common.tf_ops.convolution import padding_attrs
from graphwright.frontends.keras.layers.activations import activate
from graphwright.frontends.keras.layers.convolution import convolve, spatial_last
from graphwright.frontends.keras.layers.dense import optional_bias
from graphwright.frontends.keras.layers.recurrent import (
    CELL_SETTINGS,
    SETTINGS,
    initial_states,
    obeyed_mask,
    passed_on,
)
from graphwright.frontends.keras.layers.support import (
    broadcast_mask,
    channel_axis,
    in_ranks,
    keras_layout,
    layer,
)
from graphwright.frontends.keras.registry import Call, Masked
from graphwright.ir import Value, op
from graphwright.ir.ops.axes import flipped, move_axis
from graphwright.ir.ops.control import loop, with_row_shape
from graphwright.ir.ops.rules import cast


def _by_time(call: Call, x: Value) -> Value:
    """(steps, batch, channels, *space), in the order of computing."""
    x = move_axis(x if channel_axis(call) == 1 else move_axis(x, -1, 2), 1, 0)
    return flipped(x, 0) if call.config.get("go_backwards") else x


def _input_gates(call: Call) -> Value:
    x = _by_time(call, call.input)
    steps, batch, *image = x.shape
    config = call.config | {"data_format": "channels_first"}
    frames = replace(call, config=config, inputs=[op.Reshape(x, [steps * batch, *image])])
    y = convolve(
        frames,
        call.weight(0, "input.weight", spatial_last),
        optional_bias(call, 2, "input.bias"),
        1,
    )
    return op.Reshape(y, [steps, batch, *y.shape[1:]])


def _step(call: Call, gates: Value, weight: Value, hidden: Value, cell: Value) -> list[Value]:
    def activated(setting: str, x: Value) -> Value:
        """An activation such as softmax works along the last axis of Keras's layout."""
        own = replace(call, config={"activation": call.config[setting]})
        return move_axis(activate(own, keras_layout(call, x)), channel_axis(call), 1)

    gates = gates + op.Conv(hidden, weight, **padding_attrs("SAME"))
    enter, forget, update, leave = op.Split(gates, [call.config["filters"]] * 4, axis=1)
    enter, forget, leave = (activated("recurrent_activation", x) for x in (enter, forget, leave))
    cell = forget * cell + enter * activated("activation", update)
    return [leave * activated("activation", cell), cell]


@layer(
    *in_ranks("ConvLSTM{}"),
    reads=f"{SETTINGS} {CELL_SETTINGS} filters kernel_size strides padding data_format "
    "dilation_rate",
    takes="initial_state mask",
)
def conv_lstm(call: Call) -> list[Masked]:
    """A masked step keeps the states, and repeats the last output unless that is to be zero."""
    gates, weight = _input_gates(call), call.weight(1, "recurrent.weight", spatial_last)
    steps, batch, _, *space = gates.shape
    zeros = op.Expand(np.zeros((), call.dtype), [batch, call.config["filters"], *space])
    given = [move_axis(cast(x, call.dtype), channel_axis(call), 1) for x in initial_states(call)]
    mask = obeyed_mask(call)
    live = mask and _by_time(call, broadcast_mask(mask, call.input.rank))
    sequences = bool(call.config.get("return_sequences"))

    def body(index: Value, going: Value, *old: Value) -> list[Value]:
        new = _step(call, op.Gather(gates, index, axis=0), weight, *old[:2])
        if live is not None:
            counts = op.Gather(live, index, axis=0)
            kept = [*old[:2], 0 if call.config.get("zero_output_for_mask") else old[2]]
            new = [op.Where(counts, *pair) for pair in zip([*new, new[0]], kept)]
        return [going, *new, *[new[0 if live is None else 2]] * sequences]

    carried = [*(given or [zeros, zeros]), *([] if live is None else [zeros])]
    results = loop(steps, None, carried, body)
    if sequences:
        y = move_axis(with_row_shape(results[-1], zeros), 0, 1)
        output = Masked(y if channel_axis(call) == 1 else move_axis(y, 2, -1), passed_on(call))
    else:
        output = Masked(keras_layout(call, results[0 if live is None else 2]))
    states = results[:2] if call.config.get("return_state") else []
    return [output, *(Masked(keras_layout(call, state)) for state in states)]
