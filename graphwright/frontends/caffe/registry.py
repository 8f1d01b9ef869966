"""The table of converters. A converter's signature declares its layer's bottoms and settings.

@converter("ELU", "elu_param")
def elu(call: Call, x: Value, *, alpha: float = 1.0) -> Value:
    return op.Elu(x, alpha=alpha)
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_type_hints

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.caffe.network import Layer
from graphwright.frontends.caffe.prototxt import Message, get
from graphwright.frontends.caffe.weights import Weights
from graphwright.ir import Dim, Role, Value, constant
from graphwright.ir.types import Array
from graphwright.text import count_of

F = TypeVar("F", bound=Callable[..., Any])
Floats = tuple[float, ...]

_LAYER_FIELDS = """name type bottom top phase include exclude param loss_weight propagate_down
    blobs_lr weight_decay blob_share_mode"""
_NO_EFFECT = """engine filler weight_filler bias_filler scale_filler force_nd_im2col debug_info
    stable_prod_grad save_output_param visualize visualize_threshold save_file"""
"""Settings for training, for the choice of a kernel and for logging."""


@dataclass
class Call:
    """One layer, while it is converted."""

    layer: Layer
    path: str
    """The layer's name as that of a module."""
    weights: Weights
    is_sole_reader: bool
    """Nothing else reads its first bottom."""
    taken: int = 0
    notes: list[str] = field(default_factory=list)
    opencv_differs: str = ""
    """A setting of this layer that OpenCV computes otherwise than Caffe."""

    def array(self, shape: Sequence[Dim]) -> Array:
        """The layer's next blob, which must have this shape."""
        self.taken += 1
        return self.weights.array(self.layer, self.taken - 1, shape)

    def weight(self, name: str, shape: Sequence[Dim], view: Sequence[int] | None = None) -> Value:
        """The next blob as a parameter, perhaps reshaped. Layers that share it get one value."""
        array = self.array(shape)
        array = array if view is None else array.reshape(view)
        key = self.weights.owner(self.layer, self.taken - 1), array.shape
        value = constant(array, Role.PARAMETER, f"{self.path}.{name}")
        return self.weights.values.setdefault(key, value)


@dataclass(frozen=True)
class Converter:
    function: Callable[..., Any]
    block: str
    """The field of a layer that holds its settings."""

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def _kinds(self) -> dict[str, Any]:
        hints = get_type_hints(self.function)
        return {
            name: get_args(hints[name])[0] if isinstance(hints[name], UnionType) else hints[name]
            for name, parameter in self._signature.parameters.items()
            if parameter.kind is parameter.KEYWORD_ONLY
        }

    def settings(self, layer: Layer) -> dict[str, Any]:
        """Its keyword arguments. As in Caffe, the settings of other kinds of layer are ignored."""
        refuse_unknown(layer.fields, [*_LAYER_FIELDS.split(), *_BLOCKS])
        if get(layer.fields, "phase", Literal["TRAIN", "TEST"]) == "TRAIN":
            raise UnsupportedError("its own phase is TRAIN, which is not supported")
        block = get(layer.fields, self.block, dict, {})
        refuse_unknown(block, [*self._kinds, *_NO_EFFECT.split()], f"{self.block}.")
        for name in self._kinds:
            is_required = self._signature.parameters[name].default is inspect.Parameter.empty
            if is_required and not block.get(name):
                raise ModelError(f"it lacks {self.block}.{name}")
        return {name: get(block, name, x) for name, x in self._kinds.items() if block.get(name)}

    def __call__(self, call: Call, bottoms: Sequence[Value]) -> list[Value]:
        settings = self.settings(call.layer)
        try:
            self._signature.bind(call, *bottoms, **settings)
        except TypeError:
            raise UnsupportedError(
                f"it has {count_of(len(bottoms), 'bottom')}, which is not supported"
            ) from None
        returned = self.function(call, *bottoms, **settings)
        results = [returned] if isinstance(returned, Value) else list(returned)
        if len(results) != len(call.layer.tops):
            tops = count_of(len(call.layer.tops), "top")
            raise UnsupportedError(f"it has {tops}, and is supported only with {len(results)}")
        call.weights.check_count(call.layer, call.taken)
        return results


CONVERTERS: dict[str, Converter] = {}
_BLOCKS: set[str] = set()


def converter(kinds: str, block: str = "") -> Callable[[F], F]:
    """Declare the converter of these types of layer, whose settings are in the field ``block``."""

    def declare(function: F) -> F:
        CONVERTERS.update(dict.fromkeys(kinds.split(), Converter(function, block)))
        _BLOCKS.add(block)
        return function

    return declare


def refuse_unknown(message: Message, known: Sequence[str], prefix: str = "") -> None:
    if unknown := message.keys() - known:
        raise UnsupportedError(f"the field {prefix}{min(unknown)} is not supported")


def positive(**settings: int) -> None:
    for name, number in settings.items():
        if number < 1:
            raise ModelError(f"{name} must be at least 1, not {number}")


def image_shape(x: Value) -> Sequence[Dim]:
    if x.rank != 4:
        raise ModelError(f"its bottom must have 4 axes, not {x.rank}")
    return x.shape
