"""Lists of tensors whose length only a run decides.

Such a list stays a Python list, so that every reference to it sees an append. One of its items is
a ``Stretch``, which stands for any number of tensors; the list is then called open.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

from graphwright.ir import Value, op
from graphwright.ir.types import FLOAT32, INT64, DType
from graphwright.runtime.tensors.core.errors import unsupported
from graphwright.runtime.tensors.core.numbers import number, scalar
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.core.tracing import TracedStorage


def refuse(*_: Any) -> NoReturn:
    raise unsupported(
        "the length of this list depends on the data: it can be appended to, indexed, looped over "
        "with for, and given to len, torch.stack or torch.cat"
    )


@dataclass(eq=False)
class Stretch:
    """The tensors of a sequence value, as one item of a list."""

    storage: TracedStorage

    @staticmethod
    def of(value: Value) -> Stretch:
        return Stretch(TracedStorage(value))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        refuse()

    __bool__ = __iter__ = __getitem__ = __add__ = __radd__ = __mul__ = __rmul__ = refuse


def is_open(items: Any) -> bool:
    return isinstance(items, list | tuple) and Stretch in map(type, items)


def closed(items: Any) -> Any:
    """``items``, unless it is an open list."""
    return refuse() if is_open(items) else items


def sequence(items: Any, dtype: DType = FLOAT32) -> Value:
    """A list of tensors as a sequence value. ``dtype`` serves if it is empty."""
    if not all(isinstance(item, Tensor | Stretch) for item in items):
        raise unsupported("a list that depends on the data can hold only tensors")
    if not items:
        return op.SequenceEmpty(dtype=dtype)
    places = [index for index, item in enumerate(items) if isinstance(item, Stretch)]
    if not places:
        return op.SequenceConstruct(*(item.value for item in items))
    if len(places) > 1:
        refuse()
    value = items[places[0]].storage.checked().value
    for item in reversed(items[: places[0]]):
        value = op.SequenceInsert(value, item.value, 0)
    for item in items[places[0] + 1 :]:
        value = op.SequenceInsert(value, item.value)
    return value


def length(items: Any) -> Any:
    return number(op.SequenceLength(sequence(items)))


def item_at(items: Any, position: Any) -> Tensor:
    """One tensor of a list, where the list or the position is known only to a run."""
    index = position.value if isinstance(position, Tensor) else position
    tensor = Tensor.from_value(op.SequenceAt(sequence(items), scalar(index, INT64)))
    may_share(tensor, items)
    return tensor


def may_share(new: Tensor | Stretch, sources: Any) -> None:
    """Note that ``new`` is, in some runs, on the memory of one of ``sources``."""
    for source in sources:
        if isinstance(source, Tensor | Stretch):
            _storage(new).entangle(_storage(source))


def _storage(item: Tensor | Stretch) -> TracedStorage:
    return item.storage if isinstance(item, Stretch) else item.traced_storage
