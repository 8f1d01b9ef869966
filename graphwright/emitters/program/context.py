"""What spellings work with: operands in the form that they need, members, and statements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from graphwright.emitters.program import hints
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.literals import number
from graphwright.emitters.program.members import would_rename
from graphwright.emitters.program.tree import Expr, Variable
from graphwright.errors import UnsupportedError
from graphwright.ir import Dim, Node, Role, Sym, UnknownRank, Value, dims
from graphwright.ir.types import FLOAT32, DType, is_float

MOST_WRITTEN_OUT = 8
"""A constant with more items than this gets its values only from the weights file."""


def on_floats(node: Node) -> bool:
    return is_float(node.operands[0].dtype)


class Context(ABC):
    """The state of lowering one list of nodes to one class. A target adds its spellings.

    ``emit_<Op>`` is called like the op, on values. It returns an expression, a list with one for
    each output, or None if it has defined the outputs itself. ``supports_<Op>`` is static and
    optional, and says whether ``emit_<Op>`` takes this node.
    """

    dialect: ClassVar[t.Dialect]
    float32_layers = False
    """The target's layer classes hold float32 alone."""

    def __init__(self, member_key: Callable[[Node | None, list[Value], str, str], str]) -> None:
        self.module = t.Class()
        self.block = self.module.body
        self._node: Node | None = None
        self._tensors: dict[Value, Expr] = {}
        self._integers: dict[Value, list[Expr]] = {}
        self._sizes: ChainMap[Dim, Expr] = ChainMap()
        self._layers: dict[tuple[Any, ...], t.Member] = {}
        self._member_key = member_key
        self.arrays = t.Library(self.dialect.arrays)

    @classmethod
    def accepts(cls, node: Node) -> bool:
        """Whether ``node`` has an ``emit_<Op>`` method that takes it."""
        check = getattr(cls, f"supports_{node.kind}", None)
        return hasattr(cls, f"emit_{node.kind}") and (check is None or check(node))

    @staticmethod
    def activation_layer(call: Expr) -> t.Call | None:
        """The constructor of a layer that does what ``call`` does, if that is an activation."""
        return None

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

    def refuse_if(self, failed: Expr, message: str) -> None:
        error = t.Raise(t.builtins.ValueError(message), self._node)
        self.add(t.If, failed, blocks=([error], []))

    def let(self, value: Any, name: str = "") -> Variable:
        """A variable that holds ``value``. It is inlined again if it is used only once."""
        variable = Variable(name or hints.temporary_name(t.lift(value)), telling=bool(name))
        self.add(t.Assign, value, variable)
        return variable

    def variable(self, value: Value) -> Variable:
        """A new variable that stands for ``value`` from now on."""
        hint = hints.value_name(value)
        telling = hints.needs_own_line(value, hint)
        variable = self._tensors[value] = Variable(hint, value.type, telling=telling)
        return variable

    def has(self, value: Value) -> bool:
        """Whether the class has computed or been given ``value``."""
        return value in self._tensors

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
                message = (
                    f"{self.dialect.name} source for {node.label} needs the ranks of its operands"
                )
                raise UnsupportedError(message) from None
            if isinstance(result, list):
                for value, item in zip(node.outputs, result, strict=True):
                    self.add(t.Assign, item, self.variable(value))
            elif result is not None:
                kind = t.Assign if node.op.outputs == 1 else t.Unpack
                self.add(kind, result, *map(self.variable, node.outputs))
        self._node = outer

    def emit_MatMul(self, a: Value, b: Value) -> Expr:
        return t.binary(self.tensor(a), "@", self.tensor(b))

    # Operands

    def tensor(self, value: Value) -> Expr:
        """``value`` as a tensor."""
        if value in self._tensors:
            return self._tensors[value]
        if value in self._integers:
            items = self._integers[value]
            made = self.from_numbers(items if value.rank else items[0], value.dtype)
            return self.let(made.method("reshape", *value.shape) if value.rank > 1 else made)
        if value.role is Role.LITERAL and value.rank == 0:
            return self.let(self.from_numbers(self.number(value), value.dtype))
        kind, fallback, initial = self.stored_form(value)
        key = self._member_key(self._node, [value], fallback, kind)
        self._tensors[value] = self.add_member(key, kind, initial, {"": value})
        return self._tensors[value]

    def result(self, value: Value) -> Expr:
        """``value`` as a tensor to hand out, which is never a member itself."""
        tensor = self.tensor(value)
        is_member = value.data is not None and not isinstance(tensor, Variable)
        return tensor.method(self.dialect.copy) if is_member else tensor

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

    @abstractmethod
    def dtype(self, dtype: DType) -> Expr: ...

    @abstractmethod
    def make(self, factory: Expr, *arguments: Any, dtype: DType) -> Expr:
        """A call of a factory. ``zeros`` and ``ones`` are given each size as an argument."""

    @abstractmethod
    def shape_tensor(self, shape: Expr) -> Expr:
        """A tensor's ``shape``, or a slice of it, as an int64 tensor."""

    def from_numbers(self, numbers: Any, dtype: DType) -> Expr:
        return self.make(self.dialect.from_numbers, numbers, dtype=dtype)

    def define_placement(self, inputs: Sequence[Value]) -> None:  # noqa: B027
        """Start ``forward`` with whatever ``dtype`` and ``make`` have referred to."""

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
        if self.float32_layers and any(value.dtype != FLOAT32 for value in trained.values()):
            return None
        if key in self._layers:
            return self._layers[key]
        if any(value.data is None or value in self._tensors for value in values):
            return None
        if any(value.role is not Role.PARAMETER for value in trained.values()):
            return None
        assert isinstance(constructor.function, t.Global)
        if len(set(values)) < len(values) or would_rename(constructor.function.name, weights):
            return None
        fallback = hints.layer_name(constructor.function.name, self.node)
        if values and values[0].dtype != FLOAT32:
            dtype = t.Keyword("dtype", t.Global(self.dialect.arrays, values[0].dtype.name))
            constructor = t.Call(constructor.function, (*constructor.arguments, dtype))
        name = self._member_key(self._node, values, fallback, "layer")
        member = self._layers[key] = self.add_member(name, "layer", constructor, weights)
        self._tensors.update({value: member.attribute(slot) for slot, value in weights.items()})
        return member

    @abstractmethod
    def stored_form(self, value: Value) -> tuple[str, str, Expr]:
        """For a constant that no layer owns: its kind of member, a name, and its initial value."""

    def add_member(self, key: str, kind: str, initial: Expr, weights: dict[str, Value]) -> t.Member:
        self.module.members.append(member := t.Member(key, kind, initial, weights))
        return member
