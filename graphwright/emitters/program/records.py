"""The statements that record a model's ports in ``INPUTS``, ``OUTPUTS`` and ``LISTS``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from graphwright.emitters.names import Namespace
from graphwright.emitters.program import lists, printer
from graphwright.emitters.program import tree as t
from graphwright.emitters.structure.caches import Cache, PortList, numbered
from graphwright.ir.ports import PortRecord

_NAMES = ("INPUTS", "OUTPUTS")
_COMMENT = "# forward takes one list from this input on, whose entries have these lengths."

Entries = list[list[PortRecord]]


def record_lines(
    inputs: Sequence[PortRecord], outputs: Sequence[PortRecord], caches: Sequence[Cache]
) -> list[str]:
    """The ports of a cache are written in a loop, if its entries repeat."""
    lines: list[str] = []
    done = 0, 0

    def write_until(ends: tuple[int, int]) -> None:
        operator = "+=" if lines else "="
        for name, records, start, end in zip(_NAMES, (inputs, outputs), done, ends):
            if operator == "=" or start < end:
                lines.append(printer.source(f"{name} {operator} ", list(records[start:end]), 0))

    for past, present, _ in caches:
        sides = _entries(inputs, past), _entries(outputs, present)
        both = [given + made for given, made in zip(*sides)]
        step = lists.period([_numbered(entry, n, "{n}") for n, entry in enumerate(both)])
        if (count := len(both) // step * step) > step:
            write_until((past.span.start, present.span.start))
            lines.append(f"for n in range({count if step == 1 else f'0, {count}, {step}'}):")
            for name, entries in zip(_NAMES, sides):
                lines += _turn(name, entries[:step])
            written = sum(past.widths[:count])
            done = past.span.start + written, present.span.start + written
    write_until((len(inputs), len(outputs)))
    if caches:
        widths = (lists.written_short(list(map(t.Literal, x.past.widths))) for x in caches)
        pairs = (t.Pair(inputs[x.past.span.start][0], own) for x, own in zip(caches, widths))
        lines += [_COMMENT, printer.source("LISTS = ", t.Dict(tuple(pairs)), 0)]
    return lines


def _entries(records: Sequence[PortRecord], ports: PortList) -> Entries:
    own = iter(records[ports.span.start : ports.span.stop])
    return [[next(own) for _ in entry] for entry in ports.entries]


def _numbered(data: object, number: int, field: str) -> t.Expr:
    """``data``, in which each text that has ``number`` is an f-string with ``field`` for it."""
    if isinstance(data, list | tuple):
        return t.Items(tuple(_numbered(x, number, field) for x in data), isinstance(data, list))
    is_name = isinstance(data, str) and " " not in data  # A size such as "past + 1" is not.
    split = numbered(str(data)) if is_name else None
    if split is None or split.number != number:
        return t.Literal(data)
    before, after = (x.replace("{", "{{").replace("}", "}}") for x in (split.before, split.after))
    return t.Code("f" + printer.text(t.Literal(before + field + after)))


def _turn(name: str, entries: Entries) -> Iterator[str]:
    """The lines that add ``entries``, counted from ``n``. Long sizes that recur are named."""
    records = [
        _numbered(record, offset, f"{{n + {offset}}}" if offset else "{n}").children
        for offset, entry in enumerate(entries)
        for record in entry
    ]
    is_long = any(len(printer.wrapped("", t.lift(tuple(x)), ",", 2)) > 1 for x in records)
    shapes = dict.fromkeys(sizes for _, _, sizes in records)
    if is_long and len(shapes) < len(records):
        names = Namespace()
        named = {sizes: t.Variable(names.claim("sizes")) for sizes in shapes}
        yield from (printer.source(f"{x.name} = ", sizes) for sizes, x in named.items())
        records = [[port, kind, named[sizes]] for port, kind, sizes in records]
    yield printer.source(f"{name} += ", list(map(tuple, records)))
