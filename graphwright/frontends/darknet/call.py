"""What the converter of a layer is given."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.darknet.activations import ACTIVATIONS
from graphwright.frontends.darknet.cfg import Section
from graphwright.frontends.darknet.weights import Weights
from graphwright.ir import Dim, Role, Scope, Value, constant, dims, op
from graphwright.ir.builder import credited_to, current
from graphwright.ir.marks import mark
from graphwright.ir.names import module_path
from graphwright.ir.types import Array


@dataclass(frozen=True)
class Call:
    """One layer, within its network."""

    section: Section
    data: Value
    """The network's input."""
    results: Sequence[Value | None]
    """Those of the earlier layers, with None for a head."""
    weights: Weights
    declared: Mapping[str, int]
    """For each free size of the input, what the cfg says."""
    marked: Collection[str]
    """The names at which the graph is about to be cut."""

    @property
    def input(self) -> Value:
        return self._result(self.section.index - 1) if self.results else self.data

    @property
    def image(self) -> Value:
        return _as_image(self.input)

    def sources(self, key: str) -> list[Value]:
        """The results of the layers that an option lists. A negative index counts back."""
        own = self.section.index
        indices = self.section.integers(key)
        for index in indices:
            if not -own <= index < own:
                raise ModelError(f"{key} holds {index}, which is no earlier layer")
        return [_as_image(self._result(index % own)) for index in indices]

    def _result(self, index: int) -> Value:
        if (result := self.results[index]) is None:
            raise UnsupportedError(f"it reads layer {index}, which is a detection head")
        return result

    def as_declared(self, size: Dim) -> int:
        """``size``, where the input's free sizes are those of the cfg."""
        fixed = dims.substitute(size, self.declared)
        if not isinstance(fixed, int):
            raise UnsupportedError("its sizes cannot be left free. Fix them with --shape")
        return fixed

    @contextmanager
    def module(self, name: str, class_name: str, *, is_whole: bool) -> Iterator[None]:
        """Put the block's nodes in a module: the layer if it ``is_whole``, or else one in it."""
        origin = current().origin
        (layer,) = origin.scope
        scope = (Scope(layer.name, class_name),) if is_whole else (layer, Scope(name, class_name))
        with credited_to(replace(origin, scope=scope)):
            yield

    def stored(self, name: str, array: Array, role: Role = Role.PARAMETER) -> Value:
        return constant(array, role, f"{module_path(current().origin.scope)}.{name}")

    def named(self, x: Value, stem: str) -> Value:
        """``x``, which reports and cuts know by ``stem`` and the layer's index."""
        name = f"{stem}_{self.section.index}"
        if name in self.marked:
            x = mark(x, name, 0, 0)
            x.name = name
        elif not x.name:
            x.name = name
        return x

    def activated(self, x: Value, default: str = "linear") -> Value:
        name = self.section.text("activation", default)
        if name not in ACTIVATIONS:
            raise UnsupportedError(f"activation={name} is not supported")
        return ACTIVATIONS[name](x)


def _as_image(x: Value) -> Value:
    """The result of a connected layer is an image of one pixel."""
    return x if x.rank == 4 else op.Unsqueeze(x, [2, 3])
