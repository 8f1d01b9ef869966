"""A TFLite file as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from graphwright.ir.types import Array, DType


@dataclass(frozen=True, eq=False)
class Quantization:
    """An item stands for ``scale * (item - zero_point)``.

    Both arrays have one axis, with one item in all or one for each place along ``axis``.
    """

    scale: Array
    zero_point: Array
    axis: int = 0


@dataclass(eq=False)
class Tensor:
    """``signature`` is ``shape`` with -1 for each free size. Sparse ``data`` is made dense.

    ``dtype`` is None for a resource or a variant. A tensor that ``is_variable`` is updated in place
    by its operator, and lasts from one call to the next.
    """

    index: int
    name: str
    dtype: DType | None
    shape: tuple[int, ...]
    signature: tuple[int, ...]
    quantization: Quantization | None = None
    data: Array | None = None
    is_variable: bool = False


@dataclass(eq=False)
class Operator:
    """``kind`` is the builtin's name, as ``CONV_2D``, or the custom operator's own.

    ``options`` has the fields of its options table, and ``defaulted`` names those that are at the
    schema's default. A custom operator has the one option ``custom_options``, which is bytes.
    """

    index: int
    kind: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    options: dict[str, Any] = field(default_factory=dict)
    defaulted: frozenset[str] = frozenset()
    intermediates: list[Tensor] = field(default_factory=list)
    is_custom: bool = False

    @property
    def name(self) -> str:
        """An operator has no name of its own, so it goes by its first result's."""
        return (self.outputs[0].name if self.outputs else "") or f"{self.kind.lower()}_{self.index}"


@dataclass(eq=False)
class Subgraph:
    """The main graph, a signature's, a branch or a part of a loop."""

    index: int
    name: str
    tensors: list[Tensor]
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]


@dataclass(frozen=True)
class Signature:
    """An entry point, with names for the ports of its subgraph."""

    subgraph: Subgraph
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


@dataclass(eq=False)
class Model:
    """A whole file. ``metadata`` has the bytes of each named entry."""

    title: str
    subgraphs: list[Subgraph]
    signatures: dict[str, Signature]
    description: str
    metadata: dict[str, Array]
