"""Recurrent layers, and the wrappers Bidirectional and TimeDistributed.

The IR's layers know only lengths, while a Keras mask may skip any step. So the live steps of each
sequence are moved to its front, and the outputs are then put back in their places.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.frontends.common.tf_ops.reductions import reduce_any
from graphwright.frontends.keras.layers.activations import HARD_SIGMOID_SLOPES
from graphwright.frontends.keras.layers.dense import with_dropout
from graphwright.frontends.keras.layers.releases import RECURRENT_DROPS_MASK
from graphwright.frontends.keras.layers.support import check_settings, layer
from graphwright.frontends.keras.registry import Call, Masked, Spec
from graphwright.frontends.keras.specs import kind_of
from graphwright.frontends.keras.wiring import find
from graphwright.ir import Value, bind, op
from graphwright.ir.ops.axes import flipped, move_axis
from graphwright.ir.ops.cells import USUAL_ACTIVATIONS
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, INT32, INT64, Array

_KINDS = {"LSTM": "LSTM", "GRU": "GRU", "SimpleRNN": "RNN"}
_GATES = {"LSTM": [0, 3, 1, 2], "GRU": [0, 1, 2], "RNN": [0]}
"""Where Keras keeps each of the IR's gates."""
CELL_SETTINGS = (
    "units activation recurrent_activation use_bias unit_forget_bias dropout recurrent_dropout "
    "implementation reset_after use_cudnn"
)
SETTINGS = "return_sequences return_state go_backwards unroll zero_output_for_mask"
_ACTIVATIONS = {
    "tanh": "Tanh",
    "sigmoid": "Sigmoid",
    "hard_sigmoid": "HardSigmoid",
    "relu": "Relu",
    "elu": "Elu",
    "softsign": "Softsign",
    "softplus": "Softplus",
    "linear": "Affine",
}


def _cell(call: Call) -> tuple[str, dict[str, Any]]:
    """The IR's op for the layer, and the settings of its cell."""
    kind, config = call.kind, call.config
    if kind.endswith("Cell"):
        kind = kind.removesuffix("Cell")
    elif kind == "RNN":
        cell = kind_of(config["cell"], call.version)
        kind, config = cell.removesuffix("Cell"), config["cell"]["config"]
        if kind not in _KINDS:
            call.refuse(f"the cell {cell.replace('custom.', 'of the custom class ')}")
        check_settings(call, config, CELL_SETTINGS)
        if call.kwargs.get("training") and (config["dropout"] or config["recurrent_dropout"]):
            call.refuse("dropout with training=True")
    return _KINDS[kind], config


def _attributes(call: Call, kind: str, cell: dict[str, Any]) -> dict[str, Any]:
    def named(setting: str) -> str:
        name = cell[setting] or "linear"
        return _ACTIVATIONS.get(str(name)) or call.refuse(f"the {setting} {name!r}")

    names = [] if kind == "RNN" else [named("recurrent_activation")]
    names += [named("activation")] * (2 if kind == "LSTM" else 1)
    alphas = {"HardSigmoid": HARD_SIGMOID_SLOPES[call.version], "Elu": 1.0, "Affine": 1.0}
    betas = {"HardSigmoid": 0.5, "Affine": 0.0}
    attrs: dict[str, Any] = {
        "hidden_size": cell["units"],
        "activations": () if tuple(names) == USUAL_ACTIVATIONS[kind] else names,
        "activation_alpha": [alphas[name] for name in names if name in alphas],
        "activation_beta": [betas[name] for name in names if name in betas],
    }
    if kind == "GRU":
        attrs["linear_before_reset"] = bool(cell.get("reset_after"))
    return attrs


def _weights(call: Call, kind: str, cell: dict[str, Any]) -> list[Value | None]:
    def reordered(array: Array) -> Array:
        gates = np.split(array, len(_GATES[kind]), axis=-1)
        return np.concatenate([gates[index] for index in _GATES[kind]], axis=-1)

    def matrix(array: Array) -> Array:
        return reordered(array).T[None]

    def both_biases(array: Array) -> Array:
        pair = array if array.ndim == 2 else np.stack([array, np.zeros_like(array)])
        return reordered(pair).reshape(1, -1)

    return [
        call.weight(0, "weight_ih", matrix),
        call.weight(1, "weight_hh", matrix),
        call.weight(2, "bias", both_biases) if cell.get("use_bias", True) else None,
    ]


def initial_states(call: Call) -> list[Value]:
    given = call.kwargs.get("initial_state")
    return call.inputs[1:] if given is None else find(given, Value)


def obeyed_mask(call: Call) -> Value | None:
    """Keras 3 hands a layer the mask of its input only if the call has no other tensor."""
    is_dropped = call.version == 3 and initial_states(call) and call.kwargs.get("mask") is None
    return None if is_dropped else call.mask


def passed_on(call: Call) -> Value | None:
    return call.mask if call.release < RECURRENT_DROPS_MASK else None


@dataclass
class _Packing:
    """Moves the live steps of (steps, batch, features) to the front, and back."""

    live: Value
    """(steps, batch, 1)."""

    def __post_init__(self) -> None:
        ones = cast(self.live, INT64)
        self.seen = op.CumSum(ones, 0)
        self.count = op.ReduceSum(ones, [0], keepdims=False)

    def lengths(self) -> Value:
        """At least 1, as PyTorch demands. The caller discards what an empty sequence gives."""
        return cast(op.Squeeze(op.Max(self.count, 1), [1]), INT32)

    def pack(self, x: Value) -> Value:
        time = op.Unsqueeze(op.Range(0, x.shape[0], 1), [1, 2])
        places = op.Where(self.live, self.seen - 1, self.count + time - self.seen)
        return op.ScatterElements(x, op.Expand(places, list(x.shape)), x, axis=0)

    def unpack(self, y: Value) -> Value:
        """A masked step gets the output of the last live one."""
        return op.GatherElements(y, op.Expand(op.Max(self.seen - 1, 0), list(y.shape)), axis=0)


def _sweep(call: Call, x: Value, lengths: Value | None, initial: list[Value]) -> list[Value]:
    """The outputs as (steps, batch, units), and the last states."""
    kind, cell = _cell(call)
    y, *states = bind(
        kind,
        x,
        *_weights(call, kind, cell),
        lengths,
        *(op.Unsqueeze(state, [0]) for state in initial),
        **_attributes(call, kind, cell),
    )
    return [op.Squeeze(y, [1]), *(op.Squeeze(state, [0]) for state in states)]


def _masked_sweep(call: Call, x: Value, live: Value, initial: list[Value]) -> list[Value]:
    zeroed, unrolled = call.config.get("zero_output_for_mask"), call.config.get("unroll")
    if zeroed and unrolled and (call.version == 3 or call.config.get("go_backwards")):
        # The backends of Keras 3 differ here, and Keras 2 forgets to reverse the mask.
        call.refuse("unroll with zero_output_for_mask, which Keras does not compute consistently,")
    packing = _Packing(live)
    y, *states = _sweep(call, packing.pack(x), packing.lengths(), initial)
    if zeroed:
        y = op.Where(live, packing.unpack(y), 0)
    else:
        leading = initial[0] if initial and call.version == 3 and not unrolled else 0
        y = op.Where(packing.seen > 0, packing.unpack(y), leading)
    old: list[Any] = initial or [0] * len(states)
    return [y, *(op.Where(packing.count > 0, *pair) for pair in zip(states, old))]


def _cells(config: dict[str, Any]) -> list[Spec]:
    """The cells of an RNN layer that stacks them, and otherwise none."""
    cell = config.get("cell") or {}
    return cell["config"]["cells"] if cell.get("class_name") == "StackedRNNCells" else []


def _weight_count(config: dict[str, Any]) -> int:
    if cells := _cells(config):
        return sum(_weight_count(cell["config"]) for cell in cells)
    return 2 + bool(
        (config["cell"]["config"] if "cell" in config else config).get("use_bias", True)
    )


def _stacked(call: Call) -> list[Masked]:
    """Each cell runs over the whole sequence before the next one does."""
    if kind_of(call.config["cell"], call.version) != "StackedRNNCells":
        call.refuse("the cell of the custom class StackedRNNCells")
    x, mask, initial = call.input, obeyed_mask(call), initial_states(call)
    if mask is not None and initial:
        call.refuse("a mask on stacked cells with initial states, where Keras's backends differ,")
    if call.config.get("go_backwards"):
        x, mask = flipped(x, 1), mask and flipped(mask, 1)
    cells, first = _cells(call.config), 0
    states: list[Masked] = []
    for index, cell in enumerate(cells):
        settings = {"cell": cell, "go_backwards": False, "return_state": True}
        if index < len(cells) - 1:
            settings |= {"return_sequences": True, "zero_output_for_mask": False}
        spec = {"class_name": "RNN", "module": "keras.layers", "config": call.config | settings}
        own = initial[len(states) :][: 1 + (cell["class_name"] == "LSTMCell")]
        part = slice(first, first + _weight_count(cell["config"]))
        inputs = [Masked(x), *map(Masked, own)]
        y, *last = call.sublayer(spec, f"cell_{index}", inputs, part, mask=mask)
        x, first, states = y.value, part.stop, states + last
    output = Masked(x, passed_on(call) if call.config.get("return_sequences") else None)
    return [output, *(states if call.config.get("return_state") else [])]


@layer(*(f"{kind}Cell" for kind in _KINDS), reads=CELL_SETTINGS, takes="states")
def one_step(call: Call) -> list[Value]:
    """A cell that is called by itself gives its output, and then its states."""
    given = find(call.kwargs["states"], Value)
    _, *states = _sweep(call, op.Unsqueeze(call.input, [0]), None, given)
    return [states[0], *states]


@layer(*_KINDS, "RNN", reads=f"{SETTINGS} {CELL_SETTINGS} cell", takes="initial_state mask")
def recurrent(call: Call) -> list[Masked]:
    """With ``go_backwards`` the outputs stay in the order in which they were computed."""
    if _cells(call.config):
        return _stacked(call)

    def by_time(x: Value) -> Value:
        x = move_axis(x, 1, 0)
        return flipped(x, 0) if call.config.get("go_backwards") else x

    x = by_time(with_dropout(cast(call.input, call.dtype), _cell(call)[1]))
    mask = obeyed_mask(call)
    initial = [cast(state, call.dtype) for state in initial_states(call)]
    if mask is None:
        y, *states = _sweep(call, x, None, initial)
    else:
        y, *states = _masked_sweep(call, x, op.Unsqueeze(by_time(cast(mask, BOOL)), [2]), initial)
    if call.config.get("return_sequences"):
        output = Masked(move_axis(y, 0, 1), passed_on(call))
    else:
        output = Masked(states[0] if mask is None else op.Gather(y, -1, axis=0))
    return [output, *map(Masked, states if call.config.get("return_state") else [])]


def _with_settings(spec: Spec, **settings: Any) -> Spec:
    return spec | {"config": spec["config"] | settings}


def _merged(call: Call, forward: Value, backward: Value) -> list[Value]:
    match mode := call.config.get("merge_mode", "concat"):
        case "concat":
            return [op.Concat(forward, backward, axis=-1)]
        case "sum":
            return [forward + backward]
        case "ave":
            return [(forward + backward) / 2]
        case "mul":
            return [forward * backward]
        case None:
            return [forward, backward]
    call.refuse(f"the merge_mode {mode!r}")


@layer("Bidirectional", reads="layer backward_layer merge_mode", takes="initial_state mask")
def bidirectional(call: Call) -> list[Masked]:
    first = call.config["layer"]
    second = call.config.get("backward_layer") or _with_settings(
        first, go_backwards=not first["config"].get("go_backwards")
    )
    sequences = bool(first["config"].get("return_sequences"))
    split, initial = _weight_count(first["config"]), initial_states(call)
    half = len(initial) // 2

    def run(spec: Spec, name: str, part: slice, states: list[Value]) -> list[Masked]:
        inputs = [Masked(call.input, call.mask), *map(Masked, states)]
        spec = _with_settings(spec, zero_output_for_mask=sequences)
        training, mask = call.kwargs.get("training"), obeyed_mask(call)
        return call.sublayer(spec, name, inputs, part, training=training, mask=mask)

    forward, *forward_states = run(first, "forward_layer", slice(split), initial[:half])
    backward, *backward_states = run(second, "backward_layer", slice(split, None), initial[half:])
    aligned = flipped(backward.value, 1) if sequences else backward.value
    outputs = [Masked(y, forward.mask) for y in _merged(call, forward.value, aligned)]
    return outputs + forward_states + backward_states


@layer("TimeDistributed", reads="layer")
def time_distributed(call: Call) -> list[Masked]:
    """Time joins the batch. Only Keras 2 asks the wrapped layer for the output's mask."""
    batch, steps = call.input.shape[:2]

    def fold(x: Value) -> Value:
        return op.Reshape(x, [batch * steps, *x.shape[2:]])

    def unfold(x: Value) -> Value:
        return op.Reshape(x, [batch, steps, *x.shape[1:]])

    def output_mask(y: Masked) -> Value | None:
        if call.version == 3:
            return passed_on(call)
        if y.mask is not None:
            return unfold(y.mask)
        mask = call.mask
        return reduce_any(mask, range(2, mask.rank)) if mask and mask.rank > 2 else mask

    spec, training = call.config["layer"], call.kwargs.get("training")
    if kind_of(spec, call.version) == "Dense":
        (y,) = call.sublayer(spec, "layer", [Masked(call.input)])
        return [Masked(y.value, passed_on(call))]
    masks = [call.mask, *call.masks[1:]]
    inputs = [Masked(fold(x), mask and fold(mask)) for x, mask in zip(call.inputs, masks)]
    results = call.sublayer(spec, "layer", inputs, training=training)
    return [Masked(unfold(y.value), output_mask(y)) for y in results]
