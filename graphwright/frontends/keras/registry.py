"""How a Keras layer is converted.

A converter gets one ``Call`` of a layer and returns its output, or a list of them::

    @layer("Dense", reads="units", keeps_mask=True)
    def dense(call: Call) -> Value:
        return op.Linear(call.input, call.weight(0, "weight", np.transpose))

``layers.support.layer`` is ``converter`` with a check that refuses the settings it does not read.
Tensors come and go in Keras's layout. Transposes between layers are cancelled afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.ir import Role, Value, constant
from graphwright.ir.types import Array, DType, is_float

Spec = dict[str, Any]
"""A layer as the file describes it, with a ``class_name`` and a ``config``."""


@dataclass(frozen=True)
class Masked:
    """A tensor and its mask, which is boolean and true at the steps that count."""

    value: Value
    mask: Value | None = None


@dataclass
class Call:
    """One call of a layer.

    ``inputs`` are the tensors among the positional arguments, lists flattened, and ``masks`` runs
    parallel to them. ``args`` and ``kwargs`` are the arguments as written, with values for tensors.
    ``arrays`` are the weights in the order of Keras's ``get_weights``, those of sublayers included.
    """

    kind: str
    path: str
    config: dict[str, Any]
    release: tuple[int, int]
    """The major and minor version of the Keras that wrote the file."""
    dtype: DType
    """The float type that the layer computes in."""
    args: list[Any]
    kwargs: dict[str, Any]
    inputs: list[Value]
    arrays: Sequence[Array]
    known_masks: dict[Value, Value]
    sublayer: Callable[..., list[Masked]]
    """``(spec, name, inputs, part, **kwargs)`` calls a wrapped layer or model.

    That stands in the scope ``name``, and owns ``arrays[part]``, or by default all of them.
    """
    stored: dict[str, Value] = field(default_factory=dict)
    """The constants that all calls of a shared layer have in common."""

    @property
    def version(self) -> int:
        return self.release[0]

    @property
    def input(self) -> Value:
        return self.inputs[0]

    @property
    def masks(self) -> list[Value | None]:
        return [self.mask_of(value) for value in self.inputs]

    @property
    def mask(self) -> Value | None:
        """The ``mask`` argument (of a list, the first), or else the first input's mask."""
        given = self.kwargs.get("mask")
        given = given[0] if isinstance(given, list) and given else given
        return given if isinstance(given, Value) else self.mask_of(self.input)

    def mask_of(self, value: Value) -> Value | None:
        """The mask that came with a tensor among ``args`` or ``kwargs``."""
        return self.known_masks.get(value)

    def weight(
        self,
        index: int,
        name: str,
        arrange: Callable[[Array], Array] = np.asarray,
        role: Role = Role.PARAMETER,
    ) -> Value:
        """The weight at ``index``, rearranged, as the constant ``name`` of this layer."""
        if index >= len(self.arrays):
            raise ModelError(f"the file has only {len(self.arrays)} weight(s) for it")
        return self.parameter(name, arrange(self.arrays[index]), role)

    def parameter(self, name: str, array: Array, role: Role = Role.PARAMETER) -> Value:
        """``array`` as the constant ``name`` of this layer. A name stands for one array."""
        if name not in self.stored:
            dtype = self.dtype if is_float(array.dtype) else array.dtype
            data = np.asarray(array, dtype, order="C")
            self.stored[name] = constant(data, role, f"{self.path}.{name}")
        return self.stored[name]

    def refuse(self, what: str) -> NoReturn:
        """Refuse a setting. The message gains the layer's name."""
        raise UnsupportedError(f"{what} is not supported")


Result = Value | Masked | Sequence[Value | Masked]
F = TypeVar("F", bound=Callable[[Call], Result])


@dataclass(frozen=True)
class Converter:
    """If it ``keeps_mask``, an output that is not ``Masked`` gets the first input's mask.

    If it ``casts``, float inputs arrive in the layer's dtype, as with Keras's autocast.
    """

    function: Callable[[Call], Result]
    keeps_mask: bool = False
    casts: bool = True


CONVERTERS: dict[str, Converter] = {}
"""By class name. An operation of ``keras.ops`` is "ops.Add", and a TFOpLambda "tf.math.add"."""


def converter(*kinds: str, keeps_mask: bool = False, casts: bool = True) -> Callable[[F], F]:
    """Declare the converter of these classes."""

    def declare(function: F) -> F:
        CONVERTERS.update(dict.fromkeys(kinds, Converter(function, keeps_mask, casts)))
        return function

    return declare
