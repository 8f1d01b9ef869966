"""Running a module for a few calls in a row, to see what it writes and what form that has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from graphwright.frontends.torch.snapshot import Snapshot, is_tensor, preserved
from graphwright.frontends.torch.stateful.attributes import (
    Attribute,
    Key,
    attributes,
    is_plain,
    leaves,
    owners,
    rebuilt,
)
from graphwright.frontends.torch.stateless import is_real, run_once
from graphwright.ir import TensorType, dims
from graphwright.ir.types import Array, is_float
from graphwright.runtime.frameworks.torch import to_numpy

_CALLS = 3
_STYLES: tuple[Callable[[Array], Array], ...] = (
    lambda x: 100 * x,
    lambda x: x / 100,
    lambda x: -1 - np.abs(x),
    lambda x: 1 + np.abs(x),
)
"""Inputs on which zeros may turn out to be a wrong start, as they are for a running maximum."""


@dataclass(frozen=True)
class Example:
    """An input to trace on, and the names of its axes that may vary."""

    array: Array
    named_axes: Mapping[int, str] = field(default_factory=dict)

    @property
    def axes(self) -> tuple[int | str, ...]:
        return tuple(self.named_axes.get(axis, n) for axis, n in enumerate(self.array.shape))

    @property
    def sizes(self) -> dict[str, int]:
        return {name: self.array.shape[axis] for axis, name in self.named_axes.items()}

    @property
    def type(self) -> TensorType:
        shape = (dims.symbol(size) if isinstance(size, str) else size for size in self.axes)
        return TensorType(self.array.dtype, tuple(shape))


@dataclass
class Run:
    """Calls in a row from the module's present state. ``held`` is what each left, as arrays."""

    sizes: Mapping[str, int]
    inputs: list[list[Array]] = field(default_factory=list)
    results: list[list[Array]] = field(default_factory=list)
    held: list[dict[Attribute, Any]] = field(default_factory=list)


class Observer:
    """``call`` runs ``module`` on tensors like the ``examples``. The module is left as it was.

    One that ``is_brief`` makes only two single calls, at the examples' sizes.
    """

    def __init__(
        self,
        module: Any,
        call: Callable[..., Any],
        examples: Sequence[Example],
        is_brief: bool = False,
    ) -> None:
        self._is_brief = is_brief
        self.module, self.call, self.examples = module, call, examples
        self.sizes = {name: max(2, n) for x in examples for name, n in x.sizes.items()}
        self._owners, self._random = owners(module), np.random.default_rng(0)
        self._copies: dict[Attribute, Any] = {}
        """The first copy of each attribute, which the runs share while it stays the same."""
        self._present = list(attributes(self._owners))
        self.written: dict[Attribute, int] = {}
        """Each attribute that a call writes, and the last call of a run to do so, from 0."""
        self.paths: set[str] = set()
        """All that a call was seen to change, as ``Snapshot`` names it."""

    def never_written(self, paths: Sequence[str]) -> list[Attribute]:
        """The attributes among the ``paths`` of a ``Snapshot`` that no run writes."""
        _ = self.runs
        return [
            attribute
            for attribute in self._present
            if attribute not in self.written
            and any(f"{path}.".startswith(f"self.{attribute.path}.") for path in paths)
        ]

    def keeps_items(self) -> bool:
        """Whether what a call leaves depends on the items of its inputs."""
        first, second = (run.held[0] for run in self.runs[:2])
        return not all(is_equal(first.get(x), second.get(x)) for x in self.written)

    @cached_property
    def runs(self) -> list[Run]:
        """The first two are on ordinary inputs. A module need not take those of the others."""
        runs = [self._run(self.sizes) for _ in range(2)]
        for sizes, style in () if self._is_brief else self._variations():
            with suppress(Exception):
                runs.append(self._run(sizes, style))
        return runs

    def _variations(self) -> Iterator[tuple[Mapping[str, int], Callable[[Array], Array]]]:
        for name, size in self.sizes.items():
            yield from ((self.sizes | {name: other}, np.asarray) for other in (1, 2 * size))
        yield from ((self.sizes, style) for style in _STYLES)

    def initial(self, attribute: Attribute) -> Any:
        return self._copied(attribute.get(self.module))

    def _run(
        self,
        sizes: Mapping[str, int],
        style: Callable[[Array], Array] = np.asarray,
    ) -> Run:
        run = Run(sizes)
        with preserved(self.module, whole=True):
            self.module.eval()
            snapshot, marks = Snapshot(self.module, tensors=False), self._marks()
            for call in range(1 if self._is_brief else _CALLS):
                run.inputs.append([self._draw(x, sizes, style) for x in self.examples])
                run.results.append(run_once(self.module, self.call, run.inputs[-1]))
                before, marks = marks, self._marks()
                for attribute in {**before, **marks}:
                    if not _is_same(before.get(attribute), marks.get(attribute)):
                        self.written[attribute] = max(call, self.written.get(attribute, 0))
                run.held.append({x: mark.copy for x, mark in marks.items()})
            self.paths.update(snapshot.changed())
        return run

    def _draw(
        self, example: Example, sizes: Mapping[str, int], style: Callable[[Array], Array]
    ) -> Array:
        """Only the example's own integers are known to be valid."""
        shape = [sizes[size] if isinstance(size, str) else size for size in example.axes]
        array = example.array if example.array.size else np.ones(1, example.array.dtype)
        if is_float(array.dtype):
            return np.array(style(self._random.normal(size=shape)), array.dtype)
        return np.array(self._random.permutation(np.resize(array, shape).ravel())).reshape(shape)

    def _marks(self) -> dict[Attribute, _Mark]:
        marks = {}
        for attribute, value in attributes(self._owners).items():
            new = self._copied(value)
            old = self._copies.setdefault(attribute, new)
            marks[attribute] = _Mark(
                old if is_equal(old, new) else new, leaves(value), _versions(value)
            )
        return marks

    def _copied(self, tree: Any) -> Any:
        def array(key: Key, x: Any) -> Any:
            if not is_tensor(x):
                return x
            return to_numpy(x) if is_real(self.module) else np.array(x.numpy())

        return rebuilt(tree, array) if is_plain(tree) else None


@dataclass(frozen=True)
class _Mark:
    """What shows a write to an attribute, even one that leaves its items as they were."""

    copy: Any
    objects: Mapping[Key, Any]
    versions: Sequence[int]


def _versions(tree: Any) -> list[int]:
    with suppress(AttributeError, RuntimeError):  # Our own tensors count no writes.
        return [x._version for x in leaves(tree).values() if is_tensor(x)]
    return []


def _is_same(a: _Mark | None, b: _Mark | None) -> bool:
    if a is None or b is None or a.versions != b.versions or not is_equal(a.copy, b.copy):
        return False
    return all(x is b.objects[key] for key, x in a.objects.items() if is_tensor(x))


def is_equal(a: Any, b: Any) -> bool:
    """Whether two copies of an attribute hold the same."""
    first, second = leaves(a), leaves(b)
    return first.keys() == second.keys() and all(
        x is second[key] or _describe(x) == _describe(second[key]) for key, x in first.items()
    )


def _describe(leaf: Any) -> Any:
    return (leaf.dtype, leaf.shape, leaf.tobytes()) if isinstance(leaf, np.ndarray) else repr(leaf)
