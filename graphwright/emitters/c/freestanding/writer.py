"""What a spelling writes with: statements, constants in flash, and buffers in the arena.

A buffer is live from the step that allocates it to the last step that takes a pointer into it,
so a spelling never releases anything.
"""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from graphwright.emitters.c.freestanding.arena import Buffer, aligned
from graphwright.emitters.c.freestanding.library import Library
from graphwright.emitters.c.naming import Naming
from graphwright.emitters.c.scalars import literal
from graphwright.emitters.c.views import View, dense_strides, merge_axes
from graphwright.emitters.names import Namespace, identifier
from graphwright.ir.graph import Node, Value
from graphwright.ir.types import Array, DType

_LONGEST_NAME = 32
_COUNTERS = "ijklmn"
_DESCRIPTOR_BYTES = 128
"""The most that one kernel's constant arguments take."""


def sizes(shape: Iterable[Any]) -> tuple[int, ...]:
    """A shape or strides, which here are always numbers."""
    return tuple(map(int, shape))


def count(shape: Iterable[Any]) -> int:
    return math.prod(sizes(shape))


def short_name(name: str, fallback: str) -> str:
    """The end of a name of the model's, which says the most, as part of an identifier."""
    return identifier(re.sub(r"(_output_|:)0$", "", name), "", _LONGEST_NAME).strip("_") or fallback


def braces(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


class Writer:
    """The state of one translation unit while its nodes are spelled."""

    def __init__(self, naming: Naming, half: bool) -> None:
        self.naming = naming
        self.half = half
        """Whether the weights of layers are stored in float16."""
        self.library = Library()
        self.include = self.library.include
        self.names = Namespace()
        self.lines: list[str] = []
        self.buffers: list[Buffer] = []
        self.numbers: dict[str, int] = {}
        """The place in ``buffers`` of each, by the name that a view has as its slot."""
        self.weights: dict[str, Array] = {}
        self.descriptors: list[str] = []
        self.views: dict[Value, View] = {}
        self.subject = "tensor"
        """A name for what the current node makes without a name of its own."""
        self.step = 0
        self.touched: set[int] = set()
        """The buffers that the current step uses."""
        self.unread: dict[Value, int] = {}
        """How many steps have yet to read each value, the current one included."""
        self.reading: list[Value] = []
        self.first_own = 0
        """Buffers before this one belong to an outer graph, and are never overwritten."""
        self.copied_transposes: dict[Node, int] = {}
        """The step of each Transpose that was copied, but could have been done in place."""
        self.transposes_in_place: set[Node] = set()
        self.kernel_stack = 0
        self.call_depth = 0
        """How deep the functions of the modules may be nested."""
        self.may_fail = False
        self._holders: dict[int, list[Value]] = {}
        self._weight_names: dict[tuple[DType, bytes], str] = {}
        self._indent = 0
        self._loops = 0

    # Statements

    def line(self, text: str) -> None:
        self.lines += ["    " * self._indent + part for part in text.split("\n")]

    def call(self, function: str, *arguments: object) -> None:
        self.line(f"{function}({', '.join(map(str, arguments))});")

    @contextmanager
    def block(self, head: str = "") -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self._indent += 1
        yield
        self._indent -= 1
        self.line("}")

    @contextmanager
    def loop(self, size: Any) -> Iterator[str]:
        """A counted loop, which gives its counter."""
        depth = self._loops
        name = _COUNTERS[depth] if depth < len(_COUNTERS) else f"i{depth}"
        self._loops += 1
        with self.block(f"for (int {name} = 0; {name} < {size}; {name}++)"):
            yield name
        self._loops -= 1

    @contextmanager
    def offsets(self, *views: View) -> Iterator[list[list[str]]]:
        """Loops over views of one shape. Gives the terms of each one's offset, for ``at``."""
        merged = merge_axes(views)
        terms: list[list[str]] = [[] for _ in views]
        with ExitStack() as stack:
            if merged[0].shape == (1,):
                stack.enter_context(self.block())
            for axis, size in enumerate(merged[0].shape):
                if size != 1:
                    counter = stack.enter_context(self.loop(size))
                    for own, view in zip(terms, merged):
                        own += scaled(counter, view.strides[axis])
            yield terms

    @contextmanager
    def items(self, *views: View) -> Iterator[list[str]]:
        """Loops over views of one shape. Gives each one's current item."""
        with self.offsets(*views) as terms:
            yield [self.at(view, own) for view, own in zip(views, terms)]

    def require(self, condition: str, status: str) -> None:
        """End the run with a status of the header unless ``condition`` holds."""
        self.may_fail = True
        self.line(f"if (!({condition})) return {self.naming.upper}_{status};")

    def needs_stack(self, size: int) -> None:
        """Declare the bytes of a kernel's local arrays. Ordinary frames are allowed for."""
        self.kernel_stack = max(self.kernel_stack, size)

    # Flash

    def weight(self, array: Array, name: str = "") -> str:
        """The name of a const array that holds ``array`` in row-major order."""
        flat = np.ascontiguousarray(array).reshape(-1)
        key = flat.dtype, hashlib.sha256(flat.view(np.uint8).data).digest()
        if key not in self._weight_names:
            claimed = self.names.claim(f"w_{short_name(name, self.subject)}")
            self._weight_names[key] = claimed
            self.weights[claimed] = flat.reshape(np.shape(array))
        return self._weight_names[key]

    def descriptor(self, ctype: str, **fields: object) -> str:
        """The address of a const struct, which lies in flash. None leaves a field zero."""
        name = self.names.claim(f"p_{self.subject}")
        given = ", ".join(f".{key} = {value}" for key, value in fields.items() if value is not None)
        self.descriptors.append(f"static const {ctype} {name} = {{{given}}};")
        return f"&{name}"

    @property
    def constant_bytes(self) -> int:
        return sum(x.nbytes for x in self.weights.values())

    @property
    def descriptor_bytes(self) -> int:
        return _DESCRIPTOR_BYTES * len(self.descriptors)

    # Reading

    def view(self, value: Value) -> View:
        if value not in self.views:
            assert value.known is not None
            return self.constant(value.known, value.name)
        return self.views[value]

    def constant(self, array: Array, name: str = "") -> View:
        shape = np.shape(array)
        return View(self.weight(array, name), None, array.dtype, shape, dense_strides(shape))

    def at(self, view: View, terms: Sequence[str] = ()) -> str:
        """The item of ``view`` at the sum of ``terms``."""
        return f"{self._base(view)}[{_sum(view, terms) or 0}]"

    def pointer(self, view: View, terms: Sequence[str] = ()) -> str:
        return " + ".join(filter(None, [self._base(view), _sum(view, terms)]))

    def item(self, value: Value) -> str:
        """The only item of ``value``."""
        if value.known is None:
            return self.at(self.view(value))
        text = literal(value.known, value.dtype)
        return f"({text})" if text.startswith("-") else text

    def dense(self, value: Value | None) -> str:
        """A pointer to the items of ``value`` in row-major order, or NULL."""
        return "NULL" if value is None else self.pointer(self.dense_view(self.view(value)))

    def dense_view(self, view: View) -> View:
        return view if view.is_dense else self.copied(view)

    def _base(self, view: View) -> str:
        if view.slot is not None:
            self.touch(self.numbers[view.slot])
        return view.base

    def touch(self, slot: int) -> None:
        self.buffers[slot].last = self.step
        self.touched.add(slot)

    # Writing

    def scratch(self, dtype: DType, shape: Sequence[Any], name: str = "") -> View:
        """New memory, which is live for as long as pointers into it are taken."""
        shape = sizes(shape)
        claimed = self.names.claim(f"t_{short_name(name, self.subject)}")
        size = aligned(count(shape) * dtype.itemsize)
        self.numbers[claimed] = len(self.buffers)
        self.buffers.append(Buffer(claimed, dtype, shape, size, self.step, self.step))
        return View(claimed, claimed, dtype, shape, dense_strides(shape))

    def allocate(self, value: Value, reuse: Iterable[Value | None] = ()) -> View:
        """Memory for a result: that of an operand in ``reuse``, if nothing reads that later.

        List only operands whose item is read before the result's item at that place is written.
        """
        shape = sizes(value.shape)
        spare = next((x for x in reuse if x is not None and self.is_spare(x, value)), None)
        if spare is None:
            view = self.scratch(value.dtype, shape, value.name)
        else:
            view = replace(self.views[spare], shape=shape, strides=dense_strides(shape))
        self.alias(value, view)
        return view

    def output(self, value: Value, reuse: Iterable[Value | None] = ()) -> str:
        """A pointer to what ``allocate`` gives."""
        return self.pointer(self.allocate(value, reuse))

    def alias(self, value: Value, view: View) -> None:
        self.views[value] = view
        if view.slot is not None:
            self._holders.setdefault(self.numbers[view.slot], []).append(value)

    def is_spare(self, operand: Value, result: Value) -> bool:
        """Whether ``result`` fits the memory of ``operand``, which no later step reads."""
        view = self.views.get(operand)
        if view is None or view.slot is None or not view.is_dense:
            return False
        number = self.numbers[view.slot]
        if number < self.first_own:
            return False
        if view.dtype != result.dtype or view.count != count(result.shape):
            return False
        if aligned(count(view.shape) * view.dtype.itemsize) < self.buffers[number].size:
            return False  # A part would keep the whole alive.
        is_last = self.unread.get(operand) == 1 and operand in self.reading
        return is_last and self.holders(number) == [operand]

    def holders(self, slot: int) -> list[Value]:
        """The values in a buffer that something has yet to read."""
        held = [x for x in self._holders[slot] if self.views[x].slot == self.buffers[slot].name]
        self._holders[slot] = [x for x in held if self.unread.get(x, 1)]
        return self._holders[slot]

    def copy(self, source: View, target: View) -> None:
        """Copy between views of one shape that do not overlap."""
        if not source.count:
            return
        source, target = merge_axes([source, target])
        run = count(source.shape[-1:])
        if source.strides[-1] == target.strides[-1] == 1 and run >= 8:
            rows = [
                replace(x, shape=x.shape[:-1], strides=x.strides[:-1]) for x in (target, source)
            ]
            size = run * source.dtype.itemsize
            if not rows[0].shape:
                self.call("memcpy", *map(self.pointer, rows), size)
                return
            with self.offsets(*rows) as terms:
                self.call("memcpy", *map(self.pointer, rows, terms), size)
            return
        with self.items(target, source) as (y, x):
            self.line(f"{y} = {x};")

    def copied(self, view: View, name: str = "") -> View:
        """A dense copy in new memory."""
        target = self.scratch(view.dtype, view.shape, name)
        self.copy(view, target)
        return target


def scaled(index: str, stride: Any) -> list[str]:
    """The term that ``index`` adds to an offset, if it adds any."""
    return [index if stride == 1 else f"{stride} * {index}"] if stride else []


def _sum(view: View, terms: Sequence[str]) -> str:
    return " + ".join([*([str(view.offset)] if view.offset else []), *terms]).replace("+ -", "- ")
