"""Functions along axes: totals, statistics, extremes and orderings."""
