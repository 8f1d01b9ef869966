"""What the model's ``forward`` does with a cache first: start an empty one, and check its sizes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from graphwright.emitters.program import hints, lists, printer
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.context import Context
from graphwright.emitters.structure.caches import Cache, PortList
from graphwright.ir import Dim, Graph, Value

_LOOP_ROOM = printer.WIDTH - len(printer.INDENT * printer.BODY_DEPTH + "for in :")
_WRONG_SHAPE = "has a tensor of the wrong shape"


def optional_lists(graph: Graph, caches: Sequence[Cache]) -> list[PortList]:
    """The lists that a caller may leave out: the last arguments, if they start as zeros."""
    found, end = [], len(graph.inputs)
    for cache in reversed(caches):
        if cache.past.span.stop != end or not cache.starts_as_zeros:
            break
        found.append(cache.past)
        end = cache.past.span.start
    return found


class CacheInputs:
    def __init__(self, graph: Graph, lowering: Context) -> None:
        self.lowering = lowering
        self.state = {pair.input for pair in graph.state}
        self.axes: dict[Dim, list[tuple[Value, int]]] = defaultdict(list)
        for value in graph.inputs:
            for axis, size in enumerate(value.shape if value.has_rank else ()):
                self.axes[size].append((value, axis))

    def _size(self, size: Dim) -> t.Expr:
        return self.lowering.size(*self.axes[size][0])

    def _first_size(self, size: Dim) -> t.Expr:
        is_given = isinstance(size, int) or self.axes[size][0][0].name not in self.state
        return self._size(size) if is_given else t.Literal(0)

    def start(self, ports: PortList, whole: t.Variable) -> None:
        """Put zeros in the place of None."""
        lowering = self.lowering
        kinds = {x: (x.dtype, tuple(map(self._first_size, x.shape))) for x in ports.places}
        zeros = {}
        with lowering.nested() as body:
            for dtype, shape in dict.fromkeys(kinds.values()):
                made = lowering.make(lowering.arrays.zeros, *(shape or [()]), dtype=dtype)
                name = "empty" if t.Literal(0) in shape else "zeros"
                zeros[dtype, shape] = lowering.let(made, name)
            entries = [lists.entry(ports, [zeros[kinds[x]] for x in xs]) for xs in ports.entries]
            lowering.add(t.Assign, lists.written_short(entries), whole)
        lowering.add(t.If, t.binary(whole, "is", None), blocks=(body, []))

    def check(self, ports: PortList, whole: t.Variable) -> None:
        """Refuse an entry whose sizes are not those that the code after this takes for granted."""
        target, items = lists.entry_target(ports, _LOOP_ROOM - len(whole.name))
        sources: list[tuple[t.Expr, t.Expr]] = [(target, whole)]
        tests: list[tuple[t.Expr, str]] = []
        seen: dict[tuple[tuple[Dim, ...], ...], t.Expr] = {}
        for item, column in zip(items, ports.columns):
            shapes, actual = tuple(x.shape for x in column), item.attribute("shape")
            wanted = seen.get(shapes) or self._shape_in_loop(ports, column, items)
            if wanted is None:
                wanted = t.Variable("shape")
                sources.append((wanted, self._shapes(column)))
            seen.setdefault(shapes, actual)
            labels = _labels(column[0]) if len(set(shapes)) == 1 else ""
            tests.append((t.binary(actual, "!=", wanted), labels))
        with self.lowering.nested() as body:
            for test, labels in _joined(tests):
                problem = f"must hold {labels}" if labels else _WRONG_SHAPE
                self.lowering.refuse_if(test, f"{ports.name} {problem}")
        lists.loop(self.lowering, sources, body)

    def check_uneven(self, ports: PortList, whole: t.Variable) -> None:
        """The same for entries of several lengths, in each of which all have one shape."""
        lowering, shapes = self.lowering, self._shapes([entry[0] for entry in ports.entries])
        entry, shape, item = map(t.Variable, ("entry", "shape", "tensor"))
        with lowering.nested() as outer:
            with lowering.nested() as inner:
                differs = t.binary(item.attribute("shape"), "!=", shape)
                lowering.refuse_if(differs, f"{ports.name} {_WRONG_SHAPE}")
            lists.loop(lowering, [(item, entry)], inner)
        lists.loop(lowering, [(entry, whole), (shape, shapes)], outer)

    def _shapes(self, values: Sequence[Value]) -> t.Variable:
        """A list of the shapes that ``values`` must have."""
        shapes = {x.shape: t.lift(tuple(map(self._size, x.shape))) for x in values}
        named = {shape: self.lowering.let(sizes, "shape") for shape, sizes in shapes.items()}
        return self.lowering.let(lists.written_short([named[x.shape] for x in values]), "shapes")

    def _shape_in_loop(
        self, ports: PortList, column: Sequence[Value], items: Sequence[t.Expr]
    ) -> t.Expr | None:
        """One expression for the shapes of ``column``. A size may be each entry's own."""

        def source(size: Dim, value: Value) -> Dim | tuple[int, int]:
            if isinstance(size, int) or len(ports.entries) == 1:
                return size
            (first, axis), (last, _) = self.axes[size][0], self.axes[size][-1]
            entries = {ports.places.get(x, (None,))[0] for x in (first, last, value)}
            return (ports.places[first][1], axis) if len(entries) == 1 else size

        shapes = {tuple(source(size, value) for size in value.shape) for value in column}
        if len(shapes) > 1:
            return None
        sizes = (
            items[size[0]].attribute("shape")[size[1]]
            if isinstance(size, tuple)
            else self._size(size)
            for size in shapes.pop()
        )
        return t.lift(tuple(sizes))


def _labels(value: Value) -> str:
    sizes = enumerate(value.shape)
    names = (str(n) if isinstance(n, int) else hints.size_name(value, axis) for axis, n in sizes)
    return f"[{', '.join(names)}]"


def _joined(tests: list[tuple[t.Expr, str]]) -> list[tuple[t.Expr, str]]:
    """Tests with one message as one condition, while that fits on a line."""
    joined = tests[:1]
    for test, labels in tests[1:]:
        both = t.binary(joined[-1][0], "or", test)
        if labels == joined[-1][1] and printer.fits(t.If(both), printer.BODY_DEPTH + 2):
            joined[-1] = both, labels
        else:
            joined.append((test, labels))
    return joined
