"""What spellings work with: operands in the form that they need, members, and statements."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from graphwright.emitters.program import hints
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.literals import nested_numbers, number, torch_dtype
from graphwright.emitters.program.members import would_rename
from graphwright.emitters.program.tree import Expr, Variable, nn, torch
from graphwright.errors import UnsupportedError
from graphwright.ir import Dim, Node, Role, Sym, TensorType, UnknownRank, Value, dims
from graphwright.ir.types import BOOL, FLOAT32, INT64, DType, is_float

_MOST_WRITTEN_OUT = 8
"""A buffer with more items than this gets its values only from the weights file."""


class Context:
    """The state of lowering one list of nodes to one class."""

    def __init__(self, member_key: Callable[[Node | None, list[Value], str, str], str]) -> None:
        self.module = t.Class()
        self.block = self.module.body
        self._node: Node | None = None
        self._tensors: dict[Value, Expr] = {}
        self._integers: dict[Value, list[Expr]] = {}
        self._sizes: ChainMap[Dim, Expr] = ChainMap()
        self._layers: dict[tuple[Any, ...], t.Member] = {}
        self._member_key = member_key
        self._device = Variable("device")
        self._float_dtypes: dict[DType, Variable] = {}

    @property
    def node(self) -> Node:
        """The node that is being spelled."""
        assert self._node is not None
        return self._node

    # Statements

    def add(
        self, kind: type[t.Statement], value: Any, *targets: Variable, blocks: Any = ()
    ) -> None:
        self.block.append(kind(t.lift(value), self._node, targets, blocks))

    def let(self, value: Any, name: str = "") -> Variable:
        """A variable that holds ``value``. It is inlined again if it is used only once."""
        variable = Variable(name or "y", telling=bool(name))
        self.add(t.Assign, value, variable)
        return variable

    def variable(self, value: Value) -> Variable:
        """A new variable that stands for ``value`` from now on."""
        hint = hints.value_name(value)
        variable = self._tensors[value] = Variable(hint, value.type, telling=False)
        return variable

    def alias(self, value: Value, expr: Expr) -> None:
        self._tensors[value] = expr

    def suggest(self, value: Value | None, name: str) -> None:
        """Give a computed tensor a line of its own, under ``name``."""
        variable = None if value is None else self._tensors.get(value)
        if isinstance(variable, Variable) and not variable.telling:
            variable.name, variable.telling = name, True

    @contextmanager
    def nested(self) -> Iterator[list[t.Statement]]:
        """Collect statements in a block of their own."""
        outer = self.block, self._sizes
        self.block, self._sizes = [], self._sizes.new_child()
        yield self.block
        self.block, self._sizes = outer

    def lower_nodes(self, nodes: Sequence[Node]) -> None:
        """Spell each node with its ``emit_<Op>`` method."""
        outer = self._node
        for node in nodes:
            self._node = node
            try:
                result = getattr(self, f"emit_{node.kind}")(*node.inputs, **node.attrs)
            except UnknownRank:
                message = f"PyTorch source for {node.label} needs the ranks of its operands"
                raise UnsupportedError(message) from None
            if isinstance(result, list):
                for value, item in zip(node.outputs, result, strict=True):
                    self.add(t.Assign, item, self.variable(value))
            elif result is not None:
                kind = t.Assign if node.op.outputs == 1 else t.Unpack
                self.add(kind, result, *map(self.variable, node.outputs))
        self._node = outer

    # Operands

    def tensor(self, value: Value) -> Expr:
        """``value`` as a tensor."""
        if value in self._tensors:
            return self._tensors[value]
        if value in self._integers:
            items = self._integers[value]
            made = self.make(torch.tensor, items if value.rank else items[0], dtype=value.dtype)
            return self.let(made.method("reshape", *value.shape) if value.rank > 1 else made)
        if value.role is Role.LITERAL and value.rank == 0:
            return self.let(self.make(torch.tensor, self.number(value), dtype=value.dtype))
        return self._store(value)

    def result(self, value: Value) -> Expr:
        """``value`` as a tensor to hand out, which is never a member itself."""
        tensor = self.tensor(value)
        is_member = value.data is not None and not isinstance(tensor, Variable)
        return tensor.method("clone") if is_member else tensor

    def optional(self, value: Value | None) -> Expr | None:
        return None if value is None else self.tensor(value)

    def number(self, value: Value) -> Expr | None:
        """A one-item value as a Python number, if it is fixed or computed from sizes."""
        if len(self._integers.get(value, ())) == 1:
            return self._integers[value][0]
        if value.role is Role.PARAMETER or value.scalar is None:
            return None
        return t.Literal(number(value.scalar, value.dtype))

    def item(self, value: Value) -> Expr:
        """A one-item value as a Python number, read at run time if need be."""
        return self.number(value) or self.tensor(value).method("item")

    def operand(self, value: Value, beside: Value) -> Expr:
        """A number where that broadcasts with the tensor ``beside`` as ``value`` does."""
        fits = value.has_rank and value.rank <= (beside.rank if beside.has_rank else 0)
        return (self.number(value) if fits else None) or self.tensor(value)

    def pair(self, a: Value, b: Value) -> tuple[Expr, Expr]:
        """Two operands, of which at most one is a Python number."""
        if self.number(b) is None:
            return self.operand(a, b), self.tensor(b)
        return self.tensor(a), self.operand(b, a)

    def integer_list(self, value: Value) -> Expr:
        """A list of sizes, axes or amounts, as one Python list."""
        if value.ints is not None or value in self._integers:
            return t.lift(self.integers(value))
        vector = self.tensor(value)
        is_flat = value.has_rank and value.rank == 1
        return (vector if is_flat else vector.method("flatten")).method("tolist")

    def integers(self, value: Value, name: str = "size") -> list[Expr]:
        """Each item of a list of fixed length, as a Python integer."""
        if value.ints is not None:
            return [t.Literal(item) for item in value.ints]
        if value in self._integers:
            return list(self._integers[value])
        count = dims.product(value.shape)
        if not isinstance(count, int):
            raise UnknownRank(value.name)
        if count == 1:
            return [self.let(self.item(value), name)]
        items = [Variable(name) for _ in range(count)]
        self.add(t.Unpack, self.integer_list(value), *items)
        return list(items)

    def spread(self, value: Value) -> list[Expr]:
        """A list of integers as the arguments of a method such as ``reshape``."""
        whole = self.integer_list(value)
        return list(whole.items) if isinstance(whole, t.Items) and whole.items else [whole]

    def new_sizes(self, shape: Value) -> list[Expr]:
        """The arguments of the current Reshape. No -1 can be worked out for an empty tensor."""
        sizes, result = self.spread(shape), self.node.output
        if t.Literal(-1) in sizes and len(sizes) > 1 and result.has_rank:
            axis = sizes.index(t.Literal(-1))
            if isinstance(result.shape[axis], int):
                sizes[axis] = t.Literal(result.shape[axis])
        return sizes

    def define_integers(self, value: Value, items: list[Expr]) -> None:
        """Keep ``value`` as Python integers until something needs it as a tensor."""
        self._integers[value] = []
        for item, size in zip(items, value.dims or [0] * len(items)):
            if item.children and isinstance(size, Sym):
                item = self._sizes[size] = self._sizes.get(size) or self.let(item, "size")
            self._integers[value].append(self.let(item, "size") if item.children else item)

    def size(self, value: Value, axis: int) -> Expr:
        """The size of an axis as a Python integer. Equal sizes are read once."""
        if not value.has_rank:
            return self.tensor(value).attribute("shape")[axis]
        size = value.shape[axis]
        if isinstance(size, int):
            return t.Literal(size)
        if size not in self._sizes:
            targets = [Variable(hints.size_name(value, index)) for index in range(value.rank)]
            self.add(t.Unpack, self.tensor(value).attribute("shape"), *targets)
            for dim, target in zip(value.shape, targets):
                self._sizes.setdefault(dim, target)
        return self._sizes[size]

    # New tensors

    def dtype(self, dtype: DType) -> Expr:
        """A float dtype follows the model's own tensors, so that ``.double()`` reaches it."""
        if not is_float(dtype):
            return torch_dtype(dtype)
        return self._float_dtypes.setdefault(dtype, Variable("dtype"))

    def make(self, factory: Expr, *arguments: Any, dtype: DType) -> Expr:
        """A call of a tensor factory, on the model's device."""
        is_implied = dtype == INT64 and factory in (torch.arange, torch.tensor, torch.full)
        spelled = None if is_implied else self.dtype(dtype)
        return factory(*arguments, dtype=spelled, device=self._device)

    def define_placement(self, inputs: Sequence[Value]) -> None:
        """Start ``forward`` by reading the device and the float dtypes that it needs."""
        stored = [value for value in self._tensors if value.data is not None]
        given = [value for value in inputs if isinstance(value.type, TensorType)]
        anchors = [(value.dtype, self._tensors[value]) for value in given + stored]
        weights = (value for member in self.module.members for value in member.weights.values())
        trained = {value.dtype for value in weights if value.role is Role.PARAMETER}
        if len(trained) == 1:
            anchors.append((trained.pop(), t.builtins.next(t.Code("self").method("parameters"))))
        device = anchors[0][1].attribute("device") if anchors else t.Literal("cpu")
        prelude = [t.Assign(device, None, (self._device,))]
        for dtype, variable in self._float_dtypes.items():
            found = (tensor.attribute("dtype") for own, tensor in anchors if own == dtype)
            prelude.append(t.Assign(next(found, torch_dtype(dtype)), None, (variable,)))
        self.module.body[:0] = prelude

    # Members

    def layer(
        self,
        constructor: t.Call,
        parameters: dict[str, Value | None],
        buffers: dict[str, Value] | None = None,
    ) -> Expr | None:
        """A layer that owns these constants, or None where the functional form is needed.

        That is so if one of them is computed, is not trainable, or belongs to another member.
        """
        trained = {key: value for key, value in parameters.items() if value is not None}
        weights = trained | (buffers or {})
        values = list(weights.values())
        key = (repr(constructor), tuple(values) or self.node)
        if key in self._layers:
            return self._layers[key]
        if any(value.data is None or value in self._tensors for value in values):
            return None
        if any(value.role is not Role.PARAMETER for value in trained.values()):
            return None
        if len(set(values)) < len(values) or would_rename(constructor, weights):
            return None
        if values and values[0].dtype != FLOAT32:
            dtype = t.Keyword("dtype", torch_dtype(values[0].dtype))
            constructor = t.Call(constructor.function, (*constructor.arguments, dtype))
        assert isinstance(constructor.function, t.Global)
        fallback = hints.layer_name(constructor.function.name, self.node)
        member = self._layers[key] = self._add_member("layer", fallback, constructor, weights)
        self._tensors.update({value: member.attribute(slot) for slot, value in weights.items()})
        return member

    def _store(self, value: Value) -> Expr:
        assert value.data is not None
        shape, dtype = value.shape or [()], torch_dtype(value.dtype)
        spelled = None if value.dtype == FLOAT32 else dtype
        if value.role is Role.PARAMETER and is_float(value.dtype):
            fresh = torch.randn(*shape, dtype=spelled) * 0.02
            kind, fallback, initial = "parameter", "weight", nn.Parameter(fresh)
        elif 0 < value.data.size <= _MOST_WRITTEN_OUT:
            spelled = None if value.dtype in (INT64, BOOL) else spelled
            initial = torch.tensor(nested_numbers(value.data), dtype=spelled)
            kind, fallback = "buffer", "constant"
        else:
            kind, fallback, initial = "buffer", "table", torch.zeros(*shape, dtype=spelled)
        self._tensors[value] = self._add_member(kind, fallback, initial, {"": value})
        return self._tensors[value]

    def _add_member(
        self, kind: str, fallback: str, initial: Expr, weights: dict[str, Value]
    ) -> t.Member:
        node = self._node
        key = self._member_key(node, list(weights.values()), fallback, kind)
        member = t.Member(key, kind, initial, weights, node)
        self.module.members.append(member)
        return member
