"""Putting text in messages and reports. What comes from a model may hold anything."""

from __future__ import annotations

from collections.abc import Sequence


def one_line(text: str) -> str:
    """``text`` with its line breaks and other controls spelled out, as in a Python string."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def count_of(count: int, noun: str, plural: str = "") -> str:
    """As in "1 row" and "2,048 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def aligned(table: Sequence[Sequence[str]], to_right: Sequence[int] = ()) -> list[str]:
    """A line for each row, with its cells in columns. Those in ``to_right`` are for numbers."""
    table = [list(map(one_line, cells)) for cells in table]
    widths = [max(map(len, column)) for column in zip(*table)]
    return [
        "  ".join(
            cell.rjust(width) if index in to_right else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(cells, widths))
        ).rstrip()
        for cells in table
    ]
