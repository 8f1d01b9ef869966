"""Custom ops that users define by their decomposition.

A definition is expanded as the model is read, so no graph, target or pickle ever holds a custom op.
``definitions`` keeps them, ``tracing`` is what they are written with, and ``splicing`` lends them
to ONNX Runtime.
"""
