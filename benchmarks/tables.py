"""Markdown tables with a row for each model."""

from __future__ import annotations

import math
import statistics
import tempfile
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from graphwright import GraphwrightError


class Table:
    """Any cell may be missing. Columns of ratios get a geometric mean."""

    def __init__(self) -> None:
        self._rows: dict[str, dict[str, str]] = defaultdict(dict)
        self._columns: list[str] = []
        self._ratios: dict[tuple[str, str], list[float]] = defaultdict(list)

    def amount(self, model: str, column: str, value: float) -> None:
        """Add a measurement, to three significant digits or as a whole number."""
        decimals = max(0, 2 - math.floor(math.log10(value))) if value else 0
        self._put(model, column, f"{value:.{decimals}f}")

    def ratio(self, model: str, column: str, value: float, format_: str = ".2f") -> None:
        self._put(model, column, format(value, format_))
        self._ratios[column, format_].append(value)

    def _put(self, model: str, column: str, text: str) -> None:
        """A new column goes after the last that this row has."""
        row = self._rows[model]
        if column not in self._columns:
            self._columns.insert(max(map(self._columns.index, row), default=-1) + 1, column)
        row[column] = text

    def __str__(self) -> str:
        means = dict.fromkeys(self._columns, "")
        for (column, format_), values in self._ratios.items():
            some = f" (of {len(values)})" if len(values) < len(self._rows) else ""
            means[column] = format(statistics.geometric_mean(values), format_) + some
        rows = [["model", *self._columns], ["---", *["---:"] * len(self._columns)]]
        for model, cells in {**self._rows, "geometric mean": means}.items():
            rows.append([model, *(cells.get(column, "-") for column in self._columns)])
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def tabulate(
    models: Iterable[tuple[str, Path]],
    measure: Callable[[Path, Table, Namespace, Path], None],
    options: Namespace,
) -> int:
    """Measure each named model in a scratch folder, print the table, and give the exit status."""
    table, failures = Table(), []
    for name, path in models:
        try:
            with tempfile.TemporaryDirectory() as work:
                measure(path, table, options, Path(work))
        except GraphwrightError as error:
            failures.append(f"- {name}: {error}")
    print(table, *failures, sep="\n")
    return int(bool(failures))
