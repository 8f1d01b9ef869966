"""Functions along axes: totals, statistics, extremes and orderings."""
# ruff: noqa: F403

from graphwright.runtime.torch.reductions.ordering import *
from graphwright.runtime.torch.reductions.totals import *
