"""What the two generators share: templates with choices, and inputs on which sums are exact."""

import re

import numpy as np

LARGEST = 1000
"""A step is dropped if it gives a larger number, so that nothing overflows."""
MOST_ITEMS = 50_000


def choose(template, random):
    """``template`` with one alternative for each ``{a|b|c}``, the innermost first."""
    count = 1
    while count:
        template, count = re.subn(
            r"\{([^{}]*\|[^{}]*)\}", lambda match: random.choice(match[1].split("|")), template
        )
    return template


def quarters(shape, random):
    """Multiples of a quarter: they add up exactly in any order, and ties are common."""
    return (np.random.default_rng(random.getrandbits(32)).integers(-8, 9, shape) / 4).astype("f")


def is_tame(x):
    """Whether a result is worth building on: not empty, not huge, and finite."""
    return 0 < x.size <= MOST_ITEMS and bool(np.all(np.abs(x.astype(float)) <= LARGEST))


def is_exact(x):
    """Whether ``x`` is free of rounding, so that every framework decides alike on it."""
    return not np.any(x.astype(float) * 64 % 1)
