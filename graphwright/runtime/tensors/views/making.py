"""What all views share: reading their arguments, and making one from a layout and a step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphwright.errors import ShapeError
from graphwright.ir import Value, dims, op
from graphwright.ir.dims import Dim
from graphwright.runtime.tensors.basics.conversions import whole
from graphwright.runtime.tensors.core.errors import TorchError, user_line
from graphwright.runtime.tensors.core.layout import Layout
from graphwright.runtime.tensors.core.numbers import as_dim
from graphwright.runtime.tensors.core.tensor import Step, Tensor, method


def listed(arguments: Sequence[Any], named: Any = None) -> list[Any]:
    """Integers that were passed one by one, as one sequence, or as ``named`` by keyword."""
    if named is not None:
        arguments = (named,)
    if len(arguments) == 1 and isinstance(arguments[0], Sequence):
        arguments = arguments[0]
    return [whole(each) for each in arguments]


def layout_dim(x: Any) -> Dim:
    """``x`` as a dim. One that only the data decides is a new symbol, equal to no other."""
    dim = as_dim(x)
    return dims.fresh() if dim is None else dim


def make_view(x: Tensor, layout: Layout | Callable[[Any], Layout], step: Step) -> Tensor:
    """A view of ``x``. Under tracing, the shape is the one that ``step`` gives."""

    def restride(shape: Any) -> Layout:
        if not isinstance(layout, Layout):
            return layout(shape)
        return layout if shape is None else Layout(shape, layout.strides, layout.offset)

    try:
        return x.viewed(restride, step)
    except ShapeError as error:
        raise TorchError(f"{error}{user_line()}") from None


def shaped_like(base: Value, view: Value) -> Value:
    """The ``restore`` of any view that keeps the items in their order."""
    return view if view.shape == base.shape else op.Reshape(view, list(base.shape))


def also_in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Also attach the method ``name_``, by which a tensor becomes that view of itself."""

    def in_place(self: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        return self.become(function(self, *arguments, **keywords))

    method(f"{function.__name__}_")(in_place)
    return method()(function)
