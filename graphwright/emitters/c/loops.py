"""The loop that computes a chain of elementwise nodes."""

from __future__ import annotations

from textwrap import indent

from graphwright.emitters.c.formulas import COSTLY, scalar_formula, vector_formula
from graphwright.emitters.c.fusion import Chain
from graphwright.emitters.c.scalars import C_TYPES, literal
from graphwright.emitters.c.views import View, merge_axes
from graphwright.emitters.c.writer import Writer
from graphwright.emitters.integer_form.operands import BYTES
from graphwright.ir.graph import Role, Value
from graphwright.ir.types import BOOL, FLOAT32

_FUNCTION = """\
{prefix} void $name(const gw_patch *p) {{
    const int64_t count = p->count;
    for (int64_t row = 0; row < p->rows; row++) {{
{rows}
        {loop} {{
{items}
        }}
    }}
}}
"""


def write_chain(c: Writer, chain: Chain) -> None:
    result = chain.nodes[-1].output
    stored = [value for value in chain.operands if not _is_literal(value)]
    sources = [c.view(value).broadcast(result.shape) for value in stored]
    views = merge_axes([*sources, c.allocate(result, reuse=stored)])
    loop = _VectorLoop() if chain.on_vectors else _ScalarLoop()
    c.include("map.c", loop.library)
    kinds = dict.fromkeys(node.kind.lower().removeprefix("c.") for node in chain.nodes)
    stem = "_".join(kinds)[:40].rstrip("_")
    function = c.function(stem, loop.text(chain, stored, views))
    cycles = loop.cycles * (len(views) + sum(8 if n.kind in COSTLY else 1 for n in chain.nodes))
    described = "".join(f"\n    {c.describe(view)}," for view in views)
    operands = f"(gw_view *[]){{{described}\n}}"
    c.call("gw_map", "pool", function, f"{cycles:.2f}", "GW_TILE_ITEMS", len(views), operands)


def _is_literal(value: Value) -> bool:
    """Learned numbers stay out of the source, so that layers can share a function."""
    return value.role is Role.LITERAL and value.scalar is not None


def _as_number(value: Value, item: str) -> str:
    """Formulas take a bool as 0 or 1, but any byte can mean true: Pillow's masks hold 255."""
    return f"{item} != 0" if value.dtype == BOOL else item


class _ScalarLoop:
    """One item at a time, for the compiler to vectorise."""

    library = "scalar.c"
    prefix = "GW_VECTORIZED"
    head = "GW_INDEPENDENT for (int64_t i = 0; i < count; i++)"
    cycles = 0.4
    formula = staticmethod(scalar_formula)

    def text(self, chain: Chain, stored: list[Value], views: list[View]) -> str:
        names: dict[Value, str] = {}
        rows: list[str] = []
        items: list[str] = []

        def assign(lines: list[str], value: Value, expression: str) -> None:
            names[value] = f"v{len(names)}"
            lines.append(f"const {self.ctype(value)} {names[value]} = {expression};")

        def row(k: int) -> str:
            return f"({views[k].ctype} *)p->data[{k}] + row * p->down[{k}]"

        for k, (value, view) in enumerate(zip(stored, views)):
            rows.append(f"const {view.ctype} *x{k} = {row(k)};")
            if view.strides[-1] == 0:
                assign(rows, value, self.repeat(value, f"*x{k}"))
            else:
                step = "1" if view.strides[-1] == 1 else f"p->step[{k}]"
                assign(items, value, self.load(value, f"x{k}", step))
        for value in chain.operands:
            if value not in names:
                assign(rows, value, self.repeat(value, literal(value.data, value.dtype)))
        rows.append(f"{views[-1].ctype} *y = {row(len(stored))};")
        for node in chain.nodes:
            formula = self.formula(node)
            assert formula is not None
            assign(items, node.output, formula.format(*(names[x] for x in node.operands)))
        result = chain.nodes[-1].output
        items.append(self.store(result, names[result]))
        return _FUNCTION.format(
            prefix=self.prefix,
            loop=self.head,
            rows=indent("\n".join(rows), " " * 8),
            items=indent("\n".join(items), " " * 12),
        )

    def ctype(self, value: Value) -> str:
        return C_TYPES[value.dtype]

    def repeat(self, value: Value, item: str) -> str:
        return _as_number(value, item)

    def load(self, value: Value, row: str, step: str) -> str:
        return _as_number(value, f"{row}[i]" if step == "1" else f"{row}[i * {step}]")

    def store(self, value: Value, name: str) -> str:
        return f"y[i] = {name};"


class _VectorLoop(_ScalarLoop):
    """A vector of float32 at a time, with masks for bool and 32-bit lanes for bytes."""

    library = "lanes.c"
    prefix = "static"
    head = "for (int64_t i = 0; i < count; i += GW_LANES)"
    cycles = 0.15
    formula = staticmethod(vector_formula)

    def ctype(self, value: Value) -> str:
        return "gw_vec" if value.dtype == FLOAT32 else "gw_ivec"

    def repeat(self, value: Value, item: str) -> str:
        if value.dtype in BYTES:
            return f"gw_splat_lanes({item})"
        return f"gw_splat_mask({item})" if value.dtype == BOOL else f"gw_splat({item})"

    def load(self, value: Value, row: str, step: str) -> str:
        if value.dtype in BYTES:
            is_signed = "true" if value.dtype.kind == "i" else "false"
            return f"gw_load_strided_bytes({row} + i * {step}, {step}, count - i, {is_signed})"
        if value.dtype != BOOL and step == "1":
            return f"gw_load_part({row} + i, count - i)"
        function = "gw_load_mask" if value.dtype == BOOL else "gw_load_strided"
        return f"{function}({row} + i * {step}, {step}, count - i)"

    def store(self, value: Value, name: str) -> str:
        functions = {FLOAT32: "gw_store_part", BOOL: "gw_store_mask"}
        function = functions.get(value.dtype, "gw_store_byte_lanes")
        return f"{function}(y + i, {name}, count - i);"
