"""The converters of TFLite's operators. Importing this registers them all."""

from graphwright.frontends.tflite.operators import (  # noqa: F401
    elementwise,
    indexing,
    layers,
    mediapipe,
    randomness,
    reductions,
    shaping,
)
