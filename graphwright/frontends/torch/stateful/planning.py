"""Choosing the tensors that carry a module's state, their shapes and their first values."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from graphwright.frontends.torch.snapshot import preserved
from graphwright.frontends.torch.stateful.attributes import Attribute, Key, leaves
from graphwright.frontends.torch.stateful.carrying import Carrier, Slot
from graphwright.frontends.torch.stateful.observing import Example, Observer, Run, is_equal
from graphwright.frontends.torch.stateless import agree, run_once
from graphwright.ir.names import unused_name
from graphwright.ir.state import State
from graphwright.ir.types import Array
from graphwright.runtime.inputs import first_value

_NUMBERS = {bool: np.bool_, int: np.int64, float: np.float64}


def find_carrier(observer: Observer, also: Collection[Attribute] = ()) -> Carrier | None:
    """The plainest carrier with which calls in a row give what the module's own do, if any.

    ``also`` are attributes to carry although no call was seen to write them.
    """
    return next(
        (x for x in candidates(observer, also) if x.forms and x.slots and _holds(x, observer)), None
    )


def candidates(observer: Observer, also: Collection[Attribute]) -> Iterator[Carrier]:
    """The carriers to try, from the plainest on.

    An attribute that starts as None often stands for zeros, or for an empty cache. Where it does
    not, the first call is told apart by a flag.
    """
    runs = observer.runs
    written = [x for x in dict.fromkeys([*observer.written, *also]) if _is_steady(x, runs)]
    changing = [x for x in written if x in also or not _is_table(x, observer)]
    batches = {x.axes[0] for x in observer.examples if x.axes}
    for chosen, tied, has_flag in (
        (changing, observer.sizes.keys(), False),
        (changing, observer.sizes.keys() & batches, False),
        (written, observer.sizes.keys(), True),
    ):
        taken = set(observer.sizes)
        slots = [slot for x in chosen for slot in _slots(x, observer, tied, taken, has_flag)]
        slots += [Slot(None, (), (), np.array(True))] * has_flag
        yield Carrier({x: runs[0].held[-1][x] for x in chosen}, slots)


def _is_steady(attribute: Attribute, runs: Sequence[Run]) -> bool:
    """Whether every call leaves it with the same containers, and the same kinds of leaves."""

    def kind(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray):
            return leaf.dtype, leaf.ndim
        return "number" if type(leaf) in _NUMBERS else repr(leaf)

    states = [held for run in runs for held in run.held]
    if not all(attribute in held for held in states):
        return False
    forms = [{key: kind(x) for key, x in leaves(held[attribute]).items()} for held in states]
    return all(form == forms[0] for form in forms)


def _is_table(attribute: Attribute, observer: Observer) -> bool:
    """Whether only the first call writes it, with what does not depend on the inputs' items."""
    first, *others = (x.held[0][attribute] for x in observer.runs if x.sizes == observer.sizes)
    return observer.written.get(attribute) == 0 and all(is_equal(first, other) for other in others)


def _slots(
    attribute: Attribute, observer: Observer, tied: Collection[str], taken: set[str], has_flag: bool
) -> Iterator[Slot]:
    initial = leaves(observer.initial(attribute))
    for key, leaf in leaves(observer.runs[0].held[-1][attribute]).items():
        seen = [(x.sizes, leaves(held[attribute])[key]) for x in observer.runs for held in x.held]
        start = initial.get(key)
        if isinstance(leaf, np.ndarray):
            axes = tuple(
                _axis(axis, seen, start, tied) or unused_name(_length(attribute, key), taken)
                for axis in range(leaf.ndim)
            )
            first = None if has_flag else _first(start, leaf, axes, observer.sizes)
            yield Slot(attribute, key, axes, leaf, first)
        elif type(leaf) in _NUMBERS:
            values = [value for _, value in seen]
            if not (has_flag and set(values) == {leaf} and repr(start) != repr(leaf)):
                is_float = any(type(value) is float for value in values)
                example: Array = np.array(leaf, _NUMBERS[float if is_float else type(leaf)])
                first = None if has_flag else _first(start, example, (), ())
                yield Slot(attribute, key, (), example, first, is_number=True)


def _length(attribute: Attribute, key: Key) -> str:
    words = "_".join(map(str, (attribute.name, *key, "length"))).strip("_")
    return words if words.isidentifier() else "length"


def _axis(axis: int, seen: Sequence[Any], start: Any, tied: Collection[str]) -> int | str | None:
    """The size that an axis always has, or that of the inputs which it follows, if either."""
    sizes = {leaf.shape[axis] for _, leaf in seen}
    if len(sizes) == 1:
        is_alike = isinstance(start, np.ndarray) and start.ndim == seen[0][1].ndim
        return None if is_alike and start.shape[axis] not in (1, *sizes) else int(*sizes)
    return next((name for name in tied if all(x.shape[axis] == s[name] for s, x in seen)), None)


def _first(
    start: Any, like: Array, axes: Sequence[int | str], tied: Collection[str]
) -> Array | None:
    """``start`` with the dtype, the rank and the fixed sizes of ``like``. None stands for zeros."""
    if not (isinstance(start, np.ndarray) or type(start) in _NUMBERS) or np.ndim(start) > like.ndim:
        return None
    first = np.array(start, like.dtype, ndmin=like.ndim)
    has_length = any(isinstance(size, str) and size not in tied for size in axes)
    if not first.size or not (has_length or first.any()):
        return None
    with suppress(ValueError):
        shape = [size if isinstance(size, int) else n for size, n in zip(axes, first.shape)]
        return np.broadcast_to(first, shape).copy()
    return None


def example_of(slot: Slot) -> Example:
    """A tracer takes an axis of fewer than 2 items to be fixed."""
    named = {axis: size for axis, size in enumerate(slot.axes) if isinstance(size, str)}
    shape = [max(n, 2) if axis in named else n for axis, n in enumerate(slot.example.shape)]
    return Example(np.resize(slot.example, shape), named)


def _holds(carrier: Carrier, observer: Observer) -> bool:
    """Whether the carrier gives each run's results and state again, from the first values."""
    module, count = observer.module, len(observer.examples)

    def call(*tensors: Any) -> Any:
        return carrier.call(module, partial(observer.call, *tensors[:count]), tensors[count:])

    with suppress(Exception):
        for run in observer.runs:
            state = [
                first_value(State("", x.name, x.first), example_of(x).type, run.sizes)
                for x in carrier.slots
            ]
            for inputs, expected, held in zip(run.inputs, run.results, run.held):
                with preserved(module):
                    results = run_once(module, call, [*inputs, *state])
                kept = [_kept(slot, held) for slot in carrier.slots]
                if not agree([*expected, *kept], results):
                    return False
                state = results[len(expected) :]
        return True
    return False


def _kept(slot: Slot, held: dict[Attribute, Any]) -> Array:
    leaf = True if slot.attribute is None else leaves(held[slot.attribute])[slot.key]
    return np.asarray(leaf, slot.dtype)
