"""Appending operators to a subgraph, computing sizes in it, and the table of spellings."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from graphwright.emitters.half import stored
from graphwright.emitters.tflite.empty import computes_on_nothing
from graphwright.emitters.tflite.model import TENSOR_TYPES, Operator, Subgraph, Tensor
from graphwright.errors import ShapeError, UnsupportedError
from graphwright.ir import Dim, Graph, Node, TensorType, Value, dims
from graphwright.ir.types import BOOL, FLOAT32, INT32, INT64, DType

Spell = Callable[["Writer", Node], None]
FLOATS, NUMBERS = (FLOAT32,), (FLOAT32, INT32, INT64)
WIDE = (*NUMBERS, BOOL)
MOVABLE = (*WIDE, *map(np.dtype, ("int8", "uint8", "int16")))
"""The dtypes of the builtins that only move items."""


class Spelling(NamedTuple):
    spell: Spell
    dtypes: Collection[DType]
    """Those that the operand which the op computes on may have."""
    rank: int
    """The most axes of any operand or result."""
    supports: Callable[[Node], bool]


SPELLINGS: dict[str, Spelling] = {}


def spelling(
    *kinds: str,
    dtypes: Collection[DType] = FLOATS,
    rank: int = 8,
    supports: Callable[[Node], bool] = lambda _: True,
) -> Callable[[Spell], Spell]:
    def register(spell: Spell) -> Spell:
        SPELLINGS.update(dict.fromkeys(kinds, Spelling(spell, dtypes, rank, supports)))
        return spell

    return register


def computed_dtype(node: Node) -> DType:
    return (
        node.output.dtype
        if node.kind in ("Where", "Dims") or node.op.random
        else node.operands[0].dtype
    )


def highest_rank(node: Node) -> int:
    return max(value.rank for value in node.operands + node.outputs)


def is_spelled(node: Node) -> bool:
    found = SPELLINGS.get(node.kind)
    values = node.operands + node.outputs
    if not found or not all(
        isinstance(v.type, TensorType) and v.dtype in TENSOR_TYPES for v in values
    ):
        return False
    if node.subgraphs:
        return found.supports(node)
    fits = computed_dtype(node) in found.dtypes and highest_rank(node) <= found.rank
    return fits and not computes_on_nothing(node) and found.supports(node)


class Writer:
    """Fills one subgraph. What it needs of an outer one is listed in ``captured``."""

    def __init__(
        self, name: str, defaults: Mapping[str, int], half: bool, outer: Writer | None = None
    ) -> None:
        self.subgraph = Subgraph(name)
        self.defaults, self.half, self.outer = defaults, half, outer
        self.subgraphs: list[Subgraph] = outer.subgraphs if outer else []
        self.subgraphs.append(self.subgraph)
        self.captured: dict[Tensor, Tensor] = {}
        self.producers: dict[Tensor, Operator] = {}
        self._tensors: dict[Value, Tensor] = {}
        self._axes: dict[str, tuple[Tensor, int]] = {}
        self._shapes: dict[Tensor, Tensor] = {}
        self._sizes: dict[Dim, Tensor] = {}
        self._vectors: dict[tuple[Dim, ...], Tensor] = {}

    def nested(self, name: str) -> Writer:
        return Writer(f"{name}_{len(self.subgraphs)}", self.defaults, self.half, self)

    def write_nodes(self, graph: Graph) -> None:
        for node in graph.nodes:
            SPELLINGS[node.kind].spell(self, node)

    def blank(self, dtype: DType, shape: Sequence[Dim], name: str = "") -> Tensor:
        free = tuple(axis for axis, size in enumerate(shape) if not isinstance(size, int))
        return Tensor(dtype, tuple(map(self._default, shape)), free, name)

    def _default(self, size: Dim) -> int:
        with suppress(ShapeError, ZeroDivisionError):
            size = dims.substitute(size, {x: self.defaults.get(x, 1) for x in dims.symbols(size)})
        return max(size, 0) if isinstance(size, int) else 1

    def define(self, value: Value, tensor: Tensor | None = None) -> Tensor:
        """Give ``value`` a tensor, from which its sizes can then be read."""
        shape = value.shape if value.has_rank else (dims.fresh(),)
        self._tensors[value] = tensor = tensor or self.blank(value.dtype, shape, value.name)
        for axis, size in enumerate(shape):
            if isinstance(size, dims.Sym) and size.name and not self.knows(size):
                self._axes[size.name] = tensor, axis
        return tensor

    def tensor(self, x: Value | Tensor | np.ndarray[Any, Any] | np.generic) -> Tensor:
        if isinstance(x, Tensor):
            return x
        if not isinstance(x, Value):
            return Tensor.of(np.asarray(x))
        if x in self._tensors:
            return self._tensors[x]
        if x.data is None:
            assert self.outer is not None
            return self.capture(self.outer.tensor(x))
        if not x.data.size:  # A buffer cannot be empty.
            empty = self.blank(x.dtype, x.shape)
            self.add("FILL", [self.vector(x.shape), np.float32(0)], zeros := empty.like(FLOAT32))
            return self.define(x, self.cast(zeros, x.dtype))
        tensor = Tensor.of(x.data, x.name)
        if (narrow := stored(x, self.half)) is not x.data:
            tensor.half = narrow
        return self.define(x, tensor)

    def capture(self, outer: Tensor) -> Tensor:
        if outer.data is not None:
            return outer
        return self.captured.setdefault(outer, outer.like(outer.dtype, outer.quantization))

    def add(
        self, name: str, inputs: Sequence[Any], *outputs: Value | Tensor, **options: Any
    ) -> Any:
        """Append an operator, and return its first result."""
        operands = [None if x is None else self.tensor(x) for x in inputs]
        results = [self.define(y) if isinstance(y, Value) else y for y in outputs]
        operator = Operator(name, operands, results, options, effect=not results)
        self.subgraph.operators.append(operator)
        self.producers.update(dict.fromkeys(results, operator))
        return results[0] if results else None

    def same(self, name: str, x: Value | Tensor, *others: Any) -> Tensor:
        """The result of an operator that keeps the type of its first operand."""
        x = self.tensor(x)
        return self.add(name, [x, *others], x.like(x.dtype))

    def cast(self, x: Value | Tensor, dtype: DType) -> Tensor:
        x = self.tensor(x)
        if x.dtype == dtype:
            return x
        if x.data is not None:
            return Tensor.of(x.data.astype(dtype))
        maker = self.producers.get(x)
        is_widened = maker and maker.name == "CAST" and x.dtype == INT64
        if maker and is_widened and maker.inputs[0].dtype == dtype == INT32:
            return maker.inputs[0]
        return self.add("CAST", [x], x.like(dtype))

    def reshaped(self, x: Value | Tensor, shape: Sequence[Dim], name: str = "") -> Tensor:
        """One free size is written as -1, which keeps the shape a constant for delegates."""
        x = self.tensor(x)
        assert x.dtype is not None
        if not x.free and x.shape == tuple(shape):
            return x
        if x.data is not None and all(isinstance(size, int) for size in shape):
            return Tensor.of(x.data.reshape(self.blank(x.dtype, shape).shape), x.name)
        wanted = [size if isinstance(size, int) else -1 for size in shape]
        is_plain = -1 not in wanted or (wanted.count(-1) == 1 and 0 not in wanted)
        y = self.blank(x.dtype, shape, name)
        y.quantization = x.quantization
        return self.add("RESHAPE", [x, self.vector(wanted if is_plain else shape)], y)

    def copy(self, x: Tensor) -> Tensor:
        shape = self.shape_of(x) if x.free else self.vector(x.shape)
        return self.add("RESHAPE", [x, shape], x.like(x.dtype, x.quantization))

    def require(self, condition: Value | Tensor, message: str) -> None:
        """TFLite has no assertion, but reading past the end of a table stops a run."""
        index = self.cast(self.same("LOGICAL_NOT", condition), INT32)
        result = Tensor(INT32, index.shape, name=message)
        self.add("GATHER", [np.zeros(1, INT32), index], result, Axis=0)
        self.producers[result].effect = True

    def shape_of(self, x: Tensor) -> Tensor:
        if x not in self._shapes:
            self._shapes[x] = self.add(
                "SHAPE", [x], Tensor(INT32, (len(x.shape),)), OutType="INT32"
            )
        return self._shapes[x]

    def knows(self, size: Dim) -> bool:
        return all(
            name in self._axes or (self.outer and self.outer.knows(dims.symbol(name)))
            for name in dims.symbols(size)
        )

    def ints(self, x: Value) -> Tensor:
        """A list of sizes as an int32 vector."""
        if x.dims is not None:
            return self.vector(x.dims)
        return self.cast(x if x.rank == 1 else self.reshaped(x, [dims.product(x.shape)]), INT32)

    def vector(self, sizes: Sequence[Dim]) -> Tensor:
        if all(isinstance(size, int) for size in sizes):
            return Tensor.of(np.array(sizes, INT32))
        if (key := tuple(sizes)) not in self._vectors:
            self._vectors[key] = self.joined(list(map(self.size, sizes)))
        return self._vectors[key]

    def joined(self, parts: Sequence[Tensor]) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        whole = Tensor(parts[0].dtype, (sum(part.shape[0] for part in parts),))
        return self.add("CONCATENATION", parts, whole, Axis=0)

    def size(self, size: Dim) -> Tensor:
        """An int32 vector of one item, computed from the first tensors that have its symbols."""
        if isinstance(size, int):
            limits = np.iinfo(INT32)
            return self.vector([min(max(size, limits.min), limits.max)])
        if size not in self._sizes:
            self._sizes[size] = self._computed(size)
        return self._sizes[size]

    def _computed(self, size: dims.Sym) -> Tensor:
        if self.outer and self.outer.knows(size):
            return self.capture(self.outer.size(size))
        if (atom := size.atom) is None:
            products = []
            for monomial, coefficient in size.terms:
                factors: list[Dim] = [dims.from_atom(atom) for atom in monomial]
                factors += [coefficient] * (coefficient != 1 or not factors)
                products.append(
                    reduce(lambda a, b: self.same("MUL", a, b), map(self.size, factors))
                )
            return reduce(lambda a, b: self.same("ADD", a, b), products)
        if atom.kind == "symbol":
            if atom.name not in self._axes:
                raise UnsupportedError(f"TFLite cannot compute the size {size}: no tensor has it")
            x, axis = self._axes[atom.name]
            bounds = self.vector([axis]), self.vector([1])
            return self.add("SLICE", [self.shape_of(x), *bounds], Tensor(INT32, (1,)))
        a, b = map(self.size, atom.args)
        if atom.kind == "broadcast":
            return self.same("BROADCAST_ARGS", a, b)
        return self.same(_SIZE_FUNCTIONS[atom.kind], a, b)


_SIZE_FUNCTIONS = {"floordiv": "FLOOR_DIV", "mod": "FLOOR_MOD", "min": "MINIMUM", "max": "MAXIMUM"}
