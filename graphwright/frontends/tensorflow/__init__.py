"""The TensorFlow frontend: frozen graphs and SavedModels, read without TensorFlow.

``files`` reads a model, ``cutting`` chooses the part that is asked for, and ``importer`` converts
it. ``registry`` says how to add an op. This module is imported at every start, so it stays small.
"""

from __future__ import annotations

import os
from typing import Any

from graphwright.files import first_bytes

SAVED_MODEL = "saved_model.pb"
SAVED_MODEL_START = b"\x08\x01\x12"


def is_model(spec: Any) -> bool:
    """Whether ``spec`` is a SavedModel's folder, or a ``.pb`` file that is not one of ONNX's."""
    if not isinstance(spec, str):
        return False
    if os.path.isdir(spec):
        return os.path.lexists(os.path.join(spec, SAVED_MODEL))
    if not (spec.lower().endswith(".pb") and os.path.isfile(spec)):
        return False
    start = first_bytes(spec) if os.access(spec, os.R_OK) else b""
    # ONNX's models and tensors start with a number, and a GraphDef with a message.
    return start.startswith(SAVED_MODEL_START) or not start.startswith((b"\x08", b"\x10"))
