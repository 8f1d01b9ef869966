"""A TFLite model as plain objects, which refer to each other directly and not by index."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graphwright.ir.types import Array, DType, Ints

_DTYPE_NAMES = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 bool"
TENSOR_TYPES: tuple[DType, ...] = tuple(map(np.dtype, _DTYPE_NAMES.split()))
"""The dtypes that CAST converts between, and so those that a value may have."""

MOVES = """
    RESHAPE TRANSPOSE STRIDED_SLICE SLICE GATHER GATHER_ND SPLIT_V TILE BROADCAST_TO""".split()  # noqa: SIM905
"""Operators whose results have only items of their first operand, and so its quantisation."""


class Quantization(NamedTuple):
    """One scale and zero point, or one of each for every index along ``axis``."""

    scales: tuple[float, ...]
    zero_points: Ints
    axis: int = 0


@dataclass(eq=False)
class Tensor:
    """``shape`` holds the default sizes, and ``free`` the axes that may take others.

    A variable's handle has no dtype.
    """

    dtype: DType | None
    shape: Ints
    free: Ints = ()
    name: str = ""
    data: Array | None = None
    quantization: Quantization | None = None
    half: Array | None = None
    """The float16 array to store in place of ``data``."""

    @classmethod
    def of(cls, data: Array, name: str = "", quantization: Quantization | None = None) -> Tensor:
        return cls(data.dtype, data.shape, (), name, data, quantization)

    def like(self, dtype: DType | None, quantization: Quantization | None = None) -> Tensor:
        """A new computed tensor of the same shape."""
        return Tensor(dtype, self.shape, self.free, self.name, None, quantization)


@dataclass(eq=False)
class Operator:
    """``options`` has the schema's field names, and a ``Subgraph`` in place of its index."""

    name: str
    inputs: list[Any]
    outputs: list[Tensor]
    options: dict[str, Any] = field(default_factory=dict)
    effect: bool = False
    """It must run even if nothing reads its results."""

    @property
    def output(self) -> Tensor:
        return self.outputs[0]


@dataclass(eq=False)
class Subgraph:
    name: str
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)

    def producers(self) -> dict[Tensor, Operator]:
        return {y: operator for operator in self.operators for y in operator.outputs}

    def use_counts(self) -> dict[Tensor, int]:
        counts: dict[Tensor, int] = defaultdict(int)
        for x in (*self.outputs, *(x for operator in self.operators for x in operator.inputs)):
            counts[x] += 1
        return counts

    def remove_dead_operators(self) -> None:
        needed, live = set(self.outputs), []
        for operator in reversed(self.operators):
            if operator.effect or not needed.isdisjoint(operator.outputs):
                needed.update(operator.inputs)
                live.append(operator)
        self.operators = live[::-1]


@dataclass
class Model:
    """The first subgraph is the entry, and its ports' names are those of the signature."""

    subgraphs: list[Subgraph]
    description: str
    metadata: dict[str, bytes]
