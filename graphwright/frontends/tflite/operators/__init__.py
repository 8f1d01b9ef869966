"""The converters of TFLite's operators. Importing this registers them all."""

from graphwright.frontends.tflite.operators import (  # noqa: F401
    detection_postprocess,
    elementwise,
    indexing,
    layers,
    mediapipe,
    randomness,
    recurrent,
    reductions,
    shaping,
    stablehlo,
)
