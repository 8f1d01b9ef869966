"""Static int8 quantisation: from a float graph and calibration data to a QDQ graph.

``calibration`` runs the steps in order: ``folding``, ``placement``, ``equalization``, ``ranges``,
``float_layers``, ``narrowing``, ``biases`` and ``writing``. They all measure with ``simulation``.
"""

from graphwright.quantization.static.calibration import Calibrated, quantize_static
from graphwright.quantization.static.data import Batches, Progress

__all__ = ["Batches", "Calibrated", "Progress", "quantize_static"]
