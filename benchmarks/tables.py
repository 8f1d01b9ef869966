"""Markdown tables with a row for each model."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict


class Table:
    """Columns appear in the order of their first use. Those of ratios get a geometric mean."""

    def __init__(self) -> None:
        self._rows: dict[str, dict[str, str]] = defaultdict(dict)
        self._columns: dict[str, list[float]] = defaultdict(list)
        self._formats: dict[str, str] = {}

    def amount(self, model: str, column: str, value: float) -> None:
        """Add a measurement, to three significant digits or as a whole number."""
        decimals = max(0, 2 - math.floor(math.log10(value))) if value else 0
        self._rows[model][column] = f"{value:.{decimals}f}"
        self._columns.setdefault(column, [])

    def ratio(self, model: str, column: str, value: float, format_: str = ".2f") -> None:
        self._rows[model][column] = format(value, format_)
        self._columns[column].append(value)
        self._formats[column] = format_

    def __str__(self) -> str:
        rows = [["model", *self._columns]]
        for model, cells in self._rows.items():
            rows.append([model, *(cells.get(column, "-") for column in self._columns)])
        rows.append(["geometric mean", *map(self._mean, self._columns)])
        rows.insert(1, ["---", *["---:"] * len(self._columns)])
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)

    def _mean(self, column: str) -> str:
        values = self._columns[column]
        if not values:
            return ""
        some = f" (of {len(values)})" if len(values) < len(self._rows) else ""
        return format(statistics.geometric_mean(values), self._formats[column]) + some
