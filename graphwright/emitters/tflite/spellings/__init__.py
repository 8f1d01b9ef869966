"""The builtin operators for each op, by family. Importing them registers them.

LiteRT's kernels set the dtypes and the ranks.
"""

from graphwright.emitters.tflite.spellings import (  # noqa: F401
    elementwise,
    indexing,
    layers,
    layout,
    quantization,
    randomness,
    reductions,
    sizes,
)
