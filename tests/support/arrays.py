"""Small arrays for tests."""

import numpy as np


def floats_from(random):
    """A function from sizes to normal floats. With its own generator, a module's data is fixed."""
    return lambda *shape: random.standard_normal(shape).astype(np.float32)


def ints(*items):
    return np.array(items, np.int64)
