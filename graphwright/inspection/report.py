"""A survey as text for a terminal, and as JSON."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphwright.inspection import wording
from graphwright.inspection.rows import Row, listed, overview, relative, rows_of
from graphwright.inspection.survey import Figures, Survey
from graphwright.inspection.wording import memory, short
from graphwright.ir import Node, Value
from graphwright.ir.labels import column_labels, label_notes
from graphwright.ir.state import State
from graphwright.text import aligned, one_line

_HEADINGS = ("Module", "Kind", "Output shape", "Parameters", "Multiply-adds", "Activations")
_LONGEST_FORMULA = 60
"""An output whose sizes take more letters than this, in terms of the inputs', gets numbers."""
_NUMBERS = range(3, 6)
"""The columns that are aligned to the right."""


def as_text(
    survey: Survey,
    depth: int | None,
    width: int | None = None,
    name_of: Callable[[Sequence[Node]], str] | None = None,
) -> str:
    """Inputs, outputs, the table and its totals. With no ``depth``, about a screen of rows.

    If the table is wider than ``width``, each name leaves out that of the module around it.
    ``name_of`` gives what ``model.py`` calls some nodes. Where that differs, it gets a column.
    """
    graph, rows = survey.graph, rows_of(survey, survey.root)
    shown = overview(survey, rows) if depth is None else list(listed(rows, depth))
    others = [name_of(row.nodes) if name_of and not row.is_merged else "" for _, row in shown]
    others = ["" if f"{x}.".startswith(f"{row.name}.") else x for x, (_, row) in zip(others, shown)]
    heading, *body, total = _table(survey, shown, others)
    if width is not None and max(map(len, [heading, *body])) > width:
        heading, *body, total = _table(survey, list(relative(shown)), others)
    rule = "-" * max(map(len, [heading, *body]))

    notes = [survey.basis(), *survey.caveats()]
    if any(len({user.origin.scope for user in value.consumers}) > 1 for value in survey.parameters):
        notes.append("A weight that modules share counts once, for the first.")
    if depth is None and len(shown) < sum(1 for _ in listed(rows, None)):
        notes.append("--depth N lists every module down to N levels.")
    paragraphs = [
        [one_line(survey.title)],
        _ports(survey, "Inputs", [value.name for value in graph.inputs], graph.inputs),
        _ports(survey, "Outputs", graph.output_names, graph.outputs),
        [f"{note[0].upper()}{note[1:]}." for note in label_notes(graph)],
        _state(graph.state),
        [heading, rule, *body, rule, total],
        aligned(list(totals(survey).items())),
        list(filter(None, notes)),
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def totals(survey: Survey) -> dict[str, str]:
    """The figures of the whole model, by their headings."""
    figures = survey.totals
    macs, activations = figure_texts(figures)[1:]
    peak = memory(survey.peak_bytes()) + ("" if figures.whole_activations else " +?")
    return {
        "Parameters": _in_full(short(figures.parameters), figures.parameters),
        "Multiply-adds": _in_full(macs, figures.macs),
        "Weights": memory(survey.weight_bytes),
        "Activations": f"{activations} in all, {peak} at the peak, with the inputs",
    }


def _in_full(rounded: str, count: int) -> str:
    return f"{rounded} ({count:,})" if count >= 1000 else str(count) if rounded == "-" else rounded


def figure_texts(figures: Figures) -> list[str]:
    """Parameters, multiply-adds and memory. ``+?`` marks a sum that lacks something."""

    def text(count: int, written: str, is_whole: bool = True) -> str:
        if is_whole:
            return written if count else "-"
        return f"{written} +?" if count else "?"

    return [
        text(figures.parameters, short(figures.parameters)),
        text(figures.macs, short(figures.macs), figures.whole_macs),
        text(figures.activation_bytes, memory(figures.activation_bytes), figures.whole_activations),
    ]


def _ports(survey: Survey, title: str, names: Sequence[str], values: Sequence[Value]) -> list[str]:
    table = []
    for name, value in zip(names, values):
        declared, now = value.type, survey.tally.type_of(value)
        is_long = value.producer is not None and len(str(declared)) > _LONGEST_FORMULA
        sized = wording.shape_text(now)
        cells = [wording.type_text(now if is_long else declared), ""]
        if not is_long and sized != wording.shape_text(declared):
            cells[1] = f"here {sized}"
        table.append([f"  {name}", *cells])
    return [title, *(aligned(table) or ["  none"])]


def _state(state: Sequence[State]) -> list[str]:
    rows = [[f"  {x.output} -> {x.input}", f"starts as {_first(x)}"] for x in state]
    return ["State", *aligned(rows)] if rows else []


def _first(pair: State) -> str:
    return "zeros" if pair.first is None else "stored values"


def _table(survey: Survey, shown: Sequence[tuple[int, Row]], others: Sequence[str]) -> list[str]:
    body = ([*_cells(survey, *entry), other] for entry, other in zip(shown, others))
    headings = [*_HEADINGS, "In model.py" if any(others) else ""]
    total = ["Total", "", "", *figure_texts(survey.totals), ""]
    return aligned([headings, *body, total], _NUMBERS)


def _cells(survey: Survey, level: int, row: Row) -> list[str]:
    name = "  " * level + (f"... to {row.name}" if row.is_merged else row.name)
    shape = "" if row.result is None else wording.shape_text(survey.tally.type_of(row.result))
    return [name, row.kind, shape, *figure_texts(row.figures)]


def as_json(survey: Survey, depth: int | None) -> dict[str, Any]:
    """The same facts, unrounded. With no ``depth``, every module."""
    graph, caveats = survey.graph, survey.caveats()

    def port(name: str, value: Value) -> dict[str, Any]:
        dtype, shape = wording.dtype_text(value.type), wording.plain_shape(value.type)
        return {"name": name, "dtype": dtype, "shape": shape}

    def module(level: int, row: Row) -> dict[str, Any]:
        result = row.result
        return {
            "name": row.name,
            "kind": row.kind,
            "depth": level + 1,
            "output": result and survey.names[result],
            "output_shape": result and wording.plain_shape(survey.tally.type_of(result)),
            **_counts(row.figures),
        }

    return {
        **_counts(survey.totals),
        "peak_activation_bytes": survey.peak_bytes(),
        "weight_bytes": survey.weight_bytes,
        "sizes": survey.sizes,
        "exact": not caveats,
        "notes": caveats,
        "inputs": [port(value.name, value) for value in graph.inputs],
        "outputs": list(map(port, graph.output_names, graph.outputs)),
        **({"labels": labels} if (labels := column_labels(graph)) else {}),
        "state": [{"output": x.output, "input": x.input, "first": _first(x)} for x in graph.state],
        "modules": [module(*entry) for entry in listed(rows_of(survey, survey.root), depth)],
    }


def _counts(figures: Figures) -> dict[str, int]:
    return {key: getattr(figures, key) for key in ("parameters", "macs", "activation_bytes")}
