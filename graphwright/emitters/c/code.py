"""Statements and sizes: the half of the writer that knows nothing of tensors.

Generated statements can use ``m`` (the model), ``pool``, ``s`` (sizes), ``t`` (tensors) and ``w``
(weights), with the indices that ``symbols`` names. They stand in functions that return a status.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from string import Template

from graphwright.emitters.c.scalars import literal, string
from graphwright.emitters.c.text import bare
from graphwright.emitters.c.unit import State, Unit, read_template
from graphwright.ir import dims
from graphwright.ir.dims import Dim, Sym
from graphwright.ir.guards import Guard
from graphwright.ir.types import INT64, Array, Shape

_SIZE_FUNCTIONS = {
    "floordiv": "gw_floor_div",
    "mod": "gw_floor_mod",
    "min": "gw_min",
    "max": "gw_max",
    "broadcast": "gw_broadcast",
}


class Code:
    """Appends lines of C, and keeps track of which sizes have a variable at this point."""

    def __init__(self) -> None:
        self.unit = Unit()
        self.lines: list[str] = []
        self.subject = ""
        """What messages name as the place of a failure."""
        self.layer = ""
        """The name of the present layer, after which its tensors, sizes and weights are called."""
        self.shape: Shape = ()
        """The shape of that layer's result."""
        self.weight_names: dict[int, tuple[str, str]] = {}
        """The name in C and the name in the model of a constant, by the identity of its array."""
        self._depth = 0
        self._sizes: ChainMap[Dim, str] = ChainMap()
        self._checked: ChainMap[tuple[str, Dim, Dim], None] = ChainMap()

    # Statements

    def line(self, text: str) -> None:
        self.lines += ["    " * self._depth + line for line in text.splitlines()]

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        """Braces after ``head``. Sizes that are worked out inside are forgotten at their end."""
        self.line(f"{head} {{")
        self._depth += 1
        self._sizes, self._checked = self._sizes.new_child(), self._checked.new_child()
        yield
        self._sizes, self._checked = self._sizes.parents, self._checked.parents
        self._depth -= 1
        self.line("}")

    @contextmanager
    def aside(self) -> Iterator[list[str]]:
        """Collect the lines written inside the block in a list of their own."""
        outer = self.lines, self._depth
        self.lines, self._depth = [], 0
        yield self.lines
        self.lines, self._depth = outer

    def call(self, function: str, *arguments: object) -> None:
        """A call as a statement. Arguments may be dims."""
        self.line(f"{function}({self._arguments(arguments)});")

    def attempt(self, function: str, *arguments: object) -> None:
        """As ``call``, for a function that returns a status: a failure ends the run."""
        self.line(f"GW_TRY({function}({self._arguments(arguments)}));")

    def _arguments(self, arguments: Iterable[object]) -> str:
        return ", ".join(bare(self.dim(x) if isinstance(x, Sym) else str(x)) for x in arguments)

    def require(self, condition: str, message: str, *numbers: Dim | str) -> None:
        """End the run unless ``condition`` holds. Each {} in ``message`` takes one number."""
        parts = message.split("{}") if numbers else [message]
        parts[0] = f"{self.subject}: {parts[0]}"
        text = string("%lld".join(part.replace("%", "%%") for part in parts))
        values = "".join(f", (long long)({self._arguments([n])})" for n in numbers)
        self.line(f"if (!({condition}))\n    return gw_refuse(m, {text}{values});")

    # Shared parts

    def include(self, *names: str) -> None:
        """Put library files, such as "gemm.c", and all that they need into the source."""
        for name in names:
            self.unit.include(name)

    def function(self, stem: str, text: str) -> str:
        """Define a function, called ``$name`` in ``text``, and return its name. Twins are one."""
        if text not in self.unit.functions:
            self.unit.functions[text] = self.unit.names.claim("", stem)
        return self.unit.functions[text]

    def instantiate(self, template: str, **fields: object) -> str:
        """As ``function``, from a file in ``templates/c/typed`` with its ``$fields`` filled."""
        text = Template(read_template("typed", f"{template}.c.in"))
        return self.function(template, text.substitute(fields, name="${name}"))

    def weight(self, array: Array, *, bytewise: bool = False) -> str:
        """An untyped pointer to the dense items of ``array``, which also serves in ``state``.

        With ``bytewise`` it may be unaligned, which lets a large table stay in its file.
        That holds only if every use of the array says so.
        """
        unit = self.unit
        if id(array) not in unit.weight_indices:
            name, source = self.weight_names.get(id(array), (f"{self.layer}_constant", ""))
            description = f"{array.dtype}{list(array.shape)} {source[-64:]}".rstrip()
            symbol = unit.symbols.weight(name, description)
            unit.weight_indices[id(array)] = len(unit.weights), symbol
            unit.bytewise.add(len(unit.weights))
            unit.weights.append(array)
        index, symbol = unit.weight_indices[id(array)]
        if not bytewise:
            unit.bytewise.discard(index)
        return f"w[{symbol}]"

    def state(self, ctype: str, create: str, destroy: str) -> str:
        """The address of a zeroed ``ctype`` that is part of the model. Runs must only read it.

        ``create`` is an expression that fills it and is false if memory runs out, and ``destroy``
        a call that empties it; ``$`` in both is the address. Equal states are one.
        """
        state = State(ctype, create, destroy)
        if state not in self.unit.states:
            self.unit.states[state] = self.unit.symbols.prepared(self.layer)
        return f"&model->{self.unit.states[state]}"

    # Sizes

    def dim(self, size: Dim) -> str:
        """An int64_t expression that needs no brackets. It may write lines, so use it in order."""
        if isinstance(size, int):
            return literal(max(min(size, 2**63 - 1), -(2**63)), INT64)
        if size in self._sizes:
            return self._sizes[size]
        if size.atom is None:
            return f"({self._polynomial(size)})"
        assert size.atom.args, f"{self.subject}: nothing has given the size {size} a value"
        arguments = self._arguments(size.atom.args)
        self.line(f"{self.declare(size)} = {_SIZE_FUNCTIONS[size.atom.kind]}({arguments});")
        return self._sizes[size]

    def _polynomial(self, size: Sym) -> str:
        terms = []
        for monomial, coefficient in size.terms:
            factors = [self.dim(dims.from_atom(atom)) for atom in monomial]
            if coefficient != 1 or not factors:
                factors.insert(0, self.dim(coefficient))
            terms.append(" * ".join(factors))
        return " + ".join(terms).replace("+ -", "- ")

    def dims(self, sizes: Iterable[Dim]) -> str:
        """An array of int64_t."""
        return f"(const int64_t[]){{{', '.join(bare(self.dim(n)) for n in sizes) or 0}}}"

    def knows(self, size: Dim) -> bool:
        """Whether ``size`` can be computed at this point."""
        if isinstance(size, int) or size in self._sizes:
            return True
        if size.atom is not None:
            return bool(size.atom.args) and all(map(self.knows, size.atom.args))
        return all(self.knows(dims.from_atom(a)) for monomial, _ in size.terms for a in monomial)

    def declare(self, size: Dim) -> str:
        """Give ``size`` a variable, which the caller must assign."""
        self._sizes[size] = f"s[{self.unit.symbols.size(self._size_name(size))}]"
        return self._sizes[size]

    def _size_name(self, size: Dim) -> str:
        atom = size.atom if isinstance(size, Sym) else None
        if atom is not None and atom.name and not dims.is_fresh(atom.name):
            return atom.name
        suffix = f"dim{self.shape.index(size)}" if size in self.shape else "size"
        return f"{self.layer}_{suffix}"

    def size_text(self, size: Dim) -> str:
        """``size`` for a comment, in the names of its variables. This writes no lines."""
        if isinstance(size, int):
            return str(size)
        atoms = (dims.from_atom(atom) for monomial, _ in size.terms for atom in monomial)
        if size not in self._sizes and not all(atom in self._sizes for atom in atoms):
            return "_"
        return bare(self.dim(size)).replace("s[S_", "").replace("]", "").replace(" * ", " x ")

    def variable(self, expression: str) -> Dim:
        """A dim that holds the present value of a C expression; fit for sums and products only."""
        size = dims.fresh()
        self.line(f"{self.declare(size)} = {expression};")
        return size

    def define(self, size: Dim, expression: str, what: str = "a size") -> None:
        """Say what ``size`` is at run time: a fresh one takes the value, any other must have it."""
        if not self.knows(size):
            self.line(f"{self.declare(size)} = {expression};")
        elif (known := self.dim(size)) != expression:
            message = f"{what} must be {{}}, not {{}}"
            self.require(f"{expression} == {known}", message, known, expression)

    def check(self, guard: Guard) -> None:
        """End the run unless ``guard`` holds."""
        key = (guard.relation, guard.left, guard.right)
        if key in self._checked:
            return
        self._checked[key] = None
        left, right = self.dim(guard.left), self.dim(guard.right)
        condition, wanted = {
            "==": (f"{left} == {right}", ""),
            ">=": (f"{left} >= {right}", "at least "),
            "fits": (f"{left} == 1 || {left} == {right}", "1 or "),
        }[guard.relation]
        self.require(condition, f"{guard.subject} must be {wanted}{{}}, not {{}}", right, left)
