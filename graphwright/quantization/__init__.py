"""Quantisation: one step from a float graph to a quantised one, before any target.

``step`` checks a request and hands it to ``static`` or to ``weights``. ``rows`` streams the data,
and ``report`` measures what was lost. This module imports nothing, because ``--help`` lists MODES.
"""

from collections.abc import Callable

STATIC = "int8"
WEIGHT_BITS = {"int8-weights": 8, "int4-weights": 4}
MODES = (STATIC, *WEIGHT_BITS)

Bar = Callable[[str, int, int], None]
"""Gets the name of a stage, how much of it is done, and how much there is."""


def no_bar(stage: str, done: int, total: int) -> None:
    """The ``Bar`` that shows nothing."""
