"""Custom ops that users define by their decomposition.

A definition is expanded as the model is read, so no graph, target or pickle ever holds a custom op.
``common.plugins`` holds the definitions, ``tracing`` has the tensors and operators that they are
written with, and ``splicing`` expands them in a copy of the model for ONNX Runtime.
"""
