"""Drawing inputs that a graph accepts, for when the user gives none."""

from graphwright.runtime.sampling.search import draw_sizes
from graphwright.runtime.sampling.values import draw_inputs

__all__ = ["draw_inputs", "draw_sizes"]
