"""What shape rules demand of sizes.

A demand that is plainly false raises ``ShapeError``. One that depends on symbols becomes a
``Guard`` on the node, which compiled code checks before it touches memory.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from graphwright.errors import ShapeError
from graphwright.ir import dims
from graphwright.ir.dims import Dim, Sym

_LONGEST_BROADCAST = 300
"""Past this length of its text, a broadcast size becomes a fresh symbol: nesting doubles it."""


@dataclass(frozen=True)
class Guard:
    """``left == right``, ``left >= right``, or for "fits", ``left in (1, right)``."""

    relation: Literal["==", ">=", "fits"]
    left: Dim
    right: Dim
    subject: str

    def __str__(self) -> str:
        wanted = {"==": "", ">=": "at least ", "fits": "1 or "}[self.relation]
        return f"{self.subject} must be {wanted}{self.right}, not {self.left}"


_recorded: ContextVar[list[Guard] | None] = ContextVar("guards", default=None)


@contextmanager
def recording() -> Iterator[list[Guard]]:
    """Collect the guards that are demanded inside the block."""
    guards: list[Guard] = []
    token = _recorded.set(guards)
    try:
        yield guards
    finally:
        _recorded.reset(token)


def require(guard: Guard) -> None:
    """Raise if ``guard`` cannot hold, and record it unless it always does."""
    left, right = guard.left, guard.right
    if guard.relation == ">=":
        holds, fails = dims.at_least(left, right), dims.at_least(right, left + 1)
    else:
        options = [right, 1] if guard.relation == "fits" else [right]
        holds = left in options
        fails = not holds and all(isinstance(left - option, int) for option in options)
    if fails:
        raise ShapeError(str(guard))
    recorded = _recorded.get()
    if not holds and recorded is not None and guard not in recorded:
        recorded.append(guard)


def same(actual: Dim, expected: Dim, subject: str) -> Dim:
    """Demand that two sizes are equal, and return the plainer one."""
    require(Guard("==", actual, expected, subject))
    return actual if isinstance(actual, int) else expected


def same_sizes(actual: Sequence[Dim], expected: Sequence[Dim], subject: str) -> None:
    """Demand that two shapes are equal."""
    same(len(actual), len(expected), f"the rank of {subject}")
    for axis, (size, wanted) in enumerate(zip(actual, expected)):
        same(size, wanted, f"axis {axis} of {subject}")


def no_less(actual: Dim, least: Dim, subject: str) -> Dim:
    """Demand ``actual >= least``, and return ``actual``."""
    require(Guard(">=", actual, least, subject))
    return actual


def broadcast_shapes(*shapes: Sequence[Dim]) -> tuple[Dim, ...]:
    """NumPy's broadcasting of symbolic shapes."""
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = [shape[axis] for shape in shapes if len(shape) >= -axis]
        size = sizes[0]
        for other in sizes[1:]:
            size = dims.broadcast(size, other)
            if dims.is_unwieldy(size):
                size = dims.fresh()
                break
        if isinstance(size, Sym) and size not in sizes and len(repr(size)) > _LONGEST_BROADCAST:
            size = dims.fresh()
        for other in sizes:
            if other != size and other != 1:
                require(Guard("fits", other, size, f"to broadcast, axis {axis}"))
        result.append(size)
    return tuple(result)


def broadcasts_to(shape: Sequence[Dim], target: Sequence[Dim], subject: str) -> None:
    """Demand that ``shape`` broadcasts to ``target`` without changing it."""
    if len(shape) > len(target):
        raise ShapeError(f"{subject} has {len(shape)} axes, more than {len(target)}")
    for size, wanted in zip(reversed(shape), reversed(target)):
        require(Guard("fits", size, wanted, f"an axis of {subject}"))


def axis_index(axis: int, rank: int) -> int:
    """``axis`` counted from the front."""
    if not -rank <= axis < rank:
        raise ShapeError(f"axis {axis} is out of range for {rank} axes")
    return axis % rank


def axis_indices(axes: Sequence[int], rank: int) -> list[int]:
    """Distinct ``axes`` counted from the front."""
    indices = [axis_index(axis, rank) for axis in axes]
    if len(set(indices)) < len(indices):
        raise ShapeError(f"axes {list(axes)} name one axis twice")
    return indices
