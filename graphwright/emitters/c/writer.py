"""What a spelling writes with: the tensors of a run, their memory, and copies between them.

Every computed value has a slot in ``t``, which holds a counted reference to a block of the arena.
A view shares its source's block, so a block is free again when the last slot lets go of it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from graphwright.emitters.c.code import Code
from graphwright.emitters.c.scalars import literal
from graphwright.emitters.c.text import bare
from graphwright.emitters.c.views import View, dense_strides, merge_axes
from graphwright.ir import dims
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value
from graphwright.ir.types import INT64, DType


class Writer(Code):
    """Methods that return C expressions may write lines first, so call them in order of use."""

    def __init__(self) -> None:
        super().__init__()
        self.views: dict[Value, View] = {}
        self.owned: set[Value] = set()
        """The values of the graph that is being written, as opposed to those it captures."""
        self.expiring: set[Value] = set()
        """The owned values that nothing reads after the present node."""
        self.temporaries: list[View] = []
        self.layer_names: dict[Node, str] = {}
        self.port_names: dict[Value, str] = {}
        self.caches: dict[Node, int] = {}
        """The nodes that extend a cache in place, with the number of its pair in the state."""

    # Reading

    def view(self, value: Value) -> View:
        """Where ``value`` lies, with whatever strides it has."""
        if value in self.views:
            return self.views[value]
        if (known := value.known) is not None:
            strides = dense_strides(value.shape)
            return View(self.weight(known), None, value.dtype, value.shape, strides)
        assert value.dims is not None, f"{value} is read before it is computed"
        sizes = self.scratch(value.dtype, value.shape)
        for index, size in enumerate(value.dims):
            self.line(f"{self.pointer(sizes)}[{index}] = {self.dim(size)};")
        return sizes

    def dense_view(self, source: Value | View) -> View:
        """``source`` in row-major order, copied only if it is not."""
        view = source if isinstance(source, View) else self.view(source)
        if view.is_dense:
            return view
        copy = self.scratch(view.dtype, view.shape)
        self.copy(view, copy)
        if isinstance(source, Value) and source in self.owned and source in self.views:
            self.views[source], self.temporaries[-1] = copy, view
        return copy

    def dense(self, value: Value | None) -> str:
        """A typed pointer to the items of ``value`` in row-major order; NULL for no value."""
        return "NULL" if value is None else self.pointer(self.dense_view(value))

    def pointer(self, view: View) -> str:
        """A typed pointer to the first item."""
        offset = "" if view.offset == 0 else f" + {self.dim(view.offset)}"
        return f"(({view.ctype} *){view.base}{offset})"

    def describe(self, view: View) -> str:
        """The address of a gw_view."""
        data = view.base if view.offset == 0 else self.pointer(view)
        sizes = "".join(f", {bare(self.dim(size))}" for size in view.shape + view.strides)
        return f"GW_VIEW({data}, {view.dtype.itemsize}, {len(view.shape)}{sizes or ', 0'})"

    def item(self, value: Value) -> str:
        """The only item of ``value``."""
        if (count := dims.product(value.shape)) != 1:
            self.require(f"{self.dim(count)} == 1", "one item is needed, not {}", count)
        elif value.known is not None:
            return literal(value.known, value.dtype)
        elif value.dims is not None:
            return self.dim(value.dims[0])
        return f"{self.pointer(self.view(value))}[0]"

    def integers(self, value: Value | None) -> str:
        """The items of an integer value as an array of int64_t; NULL for no value."""
        if value is None or (value.dtype == INT64 and value.dims is None):
            return self.dense(value)
        if value.dims is not None:
            return self.dims(value.dims)
        wide, narrow = self.scratch(INT64, value.shape), self.dense(value)
        count = self.dim(wide.count)
        self.line(f"for (int64_t i = 0; i < {count}; i++) {self.pointer(wide)}[i] = {narrow}[i];")
        return self.pointer(wide)

    # Memory

    def slot(self, dtype: DType, shape: Sequence[Dim], name: str = "") -> View:
        """A dense view in a new slot, which has no memory yet. Its default name is the layer's."""
        index = self.unit.symbols.tensor(name or self.layer)
        return View(f"t[{index}].data", index, dtype, tuple(shape), dense_strides(shape))

    def fill_slot(self, view: View) -> None:
        """Give the empty slot of a dense view its memory."""
        fixed = dims.product(size for size in view.shape if isinstance(size, int))
        factors = [fixed * view.dtype.itemsize, *(n for n in view.shape if not isinstance(n, int))]
        self.attempt("GW_NEW", f"t[{view.slot}]", *map(self.dim, factors))

    def scratch(self, dtype: DType, shape: Sequence[Dim]) -> View:
        """Dense memory that lasts until the end of the node."""
        self.temporaries.append(self.slot(dtype, shape, f"{self.layer}_scratch"))
        self.fill_slot(self.temporaries[-1])
        return self.temporaries[-1]

    def allocate(self, value: Value, reuse: Iterable[Value | None] = ()) -> View:
        """Dense memory for a result, whose sizes must be known by now.

        It may be the very memory of one of ``reuse``, if nothing else needs that any more.
        """
        view = self.slot(value.dtype, value.shape, self.port_names.get(value, ""))
        spare = next((x for x in reuse if x is not None and self._can_replace(x, view)), None)
        if spare is None:
            self.fill_slot(view)
        else:
            factors = map(self.dim, (view.dtype.itemsize, *view.shape))
            self.attempt("GW_REUSE", f"t[{view.slot}]", f"t[{self.views[spare].slot}]", *factors)
        self.views[value] = view
        return view

    def _can_replace(self, value: Value, view: View) -> bool:
        old = self.views.get(value)
        if old is None or value not in self.expiring or not old.is_dense:
            return False
        return old.count == view.count and old.dtype.itemsize == view.dtype.itemsize

    def output(self, value: Value, reuse: Iterable[Value | None] = ()) -> str:
        """As ``allocate``, but a typed pointer."""
        return self.pointer(self.allocate(value, reuse))

    def share(self, target: View, source: View) -> None:
        """Point the empty slot of ``target`` at the first item of ``source``."""
        owner = "NULL" if source.slot is None else f"t[{source.slot}].block"
        data = source.base if source.offset == 0 else self.pointer(source)
        self.call("gw_share", f"&t[{target.slot}]", data, owner)

    def alias(self, value: Value, source: View) -> None:
        """Make a result of existing memory."""
        slot = self.slot(value.dtype, source.shape, self.port_names.get(value, ""))
        view = replace(slot, strides=source.strides)
        self.share(view, source)
        self.views[value] = view

    def release(self, views: Iterable[View]) -> None:
        for view in views:
            self.call("gw_release", "&m->arena", f"&t[{view.slot}]")

    def copy(self, source: View, target: View) -> None:
        """Copy between views of one shape that do not overlap."""
        views = merge_axes([source, target])
        if planes := _byte_planes(*views):
            self.include("map.c", "scalar.c")
            function = self.instantiate("interleave", planes=planes)
            operands = f"(gw_view *[]){{{', '.join(map(self.describe, views))}}}"
            self.call("gw_map", "pool", function, 0.1, planes, len(views), operands)
            return
        self.include("copy.c")
        self.call("gw_copy", "pool", *map(self.describe, views))

    def join(self, parts: Iterable[Value], target: View, axis: int, start: Dim = 0) -> None:
        """Copy ``parts`` into ``target``, one after the other along ``axis`` from ``start`` on."""
        for part in parts:
            place = target.sliced(axis, start, part.shape[axis])
            self.copy(replace(self.view(part), shape=place.shape), place)
            start += part.shape[axis]


def _byte_planes(source: View, target: View) -> int | None:
    """The number of channels, if a copy takes an image of bytes with few of them to pixels."""
    planes = target.shape[-1]
    if target.dtype.itemsize != 1 or not isinstance(planes, int) or not 2 <= planes <= 4:
        return None
    return planes if target.strides[-2:] == (planes, 1) and source.strides[-2] == 1 else None
