"""What the converters share: checking settings, and moving between layouts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

from graphwright.frontends.keras.registry import Call, F, Result, converter
from graphwright.frontends.keras.wiring import find
from graphwright.ir import Value, op
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL

EPSILON = 1e-7
"""``keras.backend.epsilon()``."""

_IDLE_SETTINGS = frozenset(
    {"name", "trainable", "dtype", "autocast", "seed", "batch_input_shape", "input_shape"}
)
_IDLE_ENDINGS = ("initializer", "regularizer", "constraint")


def check_settings(call: Call, config: dict[str, Any], reads: str) -> None:
    """Refuse each setting that is switched on, may change a result, and is not among ``reads``."""
    for key, value in config.items():
        idle = key in _IDLE_SETTINGS or key.endswith(_IDLE_ENDINGS)
        if not (idle or value is None or value is False or key in reads.split()):
            call.refuse(f"the setting {key}={value!r}")


def _by_name(call: Call, names: list[str]) -> Call:
    """The call with its further arguments as keywords. Keras 3 saves them as they were passed."""
    further = call.args[1:]
    if any(item is not None and item is not False for item in further[len(names) :]):
        call.refuse(f"passing {len(call.args)} arguments by position")
    if not further:
        return call
    kwargs = call.kwargs | dict(zip(names, further))
    return replace(call, args=call.args[:1], kwargs=kwargs, inputs=find(call.args[0], Value))


def layer(
    *kinds: str, reads: str = "", takes: str = "", keeps_mask: bool = False
) -> Callable[[F], F]:
    """Declare the converter of layers whose settings are the words of ``reads``.

    ``takes`` names the arguments that may follow the first. They arrive in ``kwargs``.
    """

    def declare(function: F) -> F:
        @converter(*kinds, keeps_mask=keeps_mask)
        @wraps(function)
        def checked(call: Call) -> Result:
            check_settings(call, call.config, reads)
            return function(_by_name(call, takes.split()))

        return function

    return declare


def in_ranks(*patterns: str) -> list[str]:
    """The class names for one, two and three spatial axes: "Conv{}" gives Conv1D and so on."""
    return [pattern.format(f"{rank}D") for pattern in patterns for rank in (1, 2, 3)]


def as_list(setting: Any, count: int = 1) -> list[Any]:
    """A setting that is either a sequence, or one item to repeat ``count`` times."""
    return list(setting) if isinstance(setting, list | tuple) else [setting] * count


def channel_axis(call: Call) -> int:
    return 1 if call.config.get("data_format") == "channels_first" else -1


def spatial_axes(call: Call) -> list[int]:
    first = 2 if channel_axis(call) == 1 else 1
    return list(range(first, first + call.input.rank - 2))


def channels_first(call: Call) -> Value:
    """The input in the IR's layout."""
    return move_axis(call.input, channel_axis(call), 1)


def keras_layout(call: Call, y: Value) -> Value:
    """A channels-first result in the layer's own layout."""
    return move_axis(y, 1, channel_axis(call))


def padding_mode(call: Call) -> str:
    """SAME or VALID."""
    padding = call.config.get("padding", "valid")
    known = padding.lower() in ("same", "valid")
    return padding.upper() if known else call.refuse(f"the padding {padding!r}")


def broadcast_mask(mask: Value, rank: int) -> Value:
    """``mask`` as bools, with axes of size 1 at the end up to ``rank``."""
    mask = cast(mask, BOOL)
    return mask if mask.rank >= rank else op.Unsqueeze(mask, list(range(mask.rank, rank)))


def softmax_over(x: Value, axes: Sequence[int]) -> Value:
    """One softmax that spans all of ``axes``."""
    if len(axes) == 1:
        return op.Softmax(x, axis=axes[0])
    powers = op.Exp(x - op.ReduceMax(x, list(axes)))
    return powers / op.ReduceSum(powers, list(axes))


def unit_length(x: Value, axes: Sequence[int], least_square: float) -> Value:
    return x / op.Sqrt(op.Max(op.ReduceSum(x * x, list(axes)), least_square))
