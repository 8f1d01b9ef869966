"""Copies that torch makes only while some symbolic sizes are not 1, as ``reshape`` may."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations

from graphwright.ir import dims
from graphwright.ir.dims import Dim
from graphwright.ir.types import Shape
from graphwright.runtime.tensors.core.layout import Layout
from graphwright.runtime.tensors.core.tensor import Tensor


def copy_of(source: Tensor, copy: Tensor, is_view: Callable[[Layout, Shape], bool]) -> Tensor:
    """``copy``. A run stops if its sizes make that a view, and a write could show it.

    ``is_view`` takes the layout of the source and the shape of the copy.
    """
    if not source.is_traced:
        return copy
    old, shape = source.layout_, copy.dims
    free = [n for n in dict.fromkeys(old.shape) if dims.symbols(n) and not dims.at_least(n, 2)]

    def is_view_at(ones: tuple[Dim, ...]) -> bool:
        if any(list(dims.symbols(size)) != [str(size)] for size in ones):
            return True  # Which strides hold such a size is not known.
        chosen = dict.fromkeys(map(str, ones), 1)
        sizes, strides, wanted = (
            tuple(dims.substitute(n, chosen) for n in each)
            for each in (old.shape, old.strides, shape)
        )
        return is_view(Layout(sizes, strides), wanted)

    def aliasing() -> list[tuple[Dim, ...]]:
        found: list[tuple[Dim, ...]] = []
        for count in range(1, len(free) + 1):
            for ones in combinations(free, count):
                if not any(set(fewer) <= set(ones) for fewer in found) and is_view_at(ones):
                    found.append(ones)
        return found

    if free:
        source.traced_storage.pair(copy.traced_storage, aliasing)
    return copy
