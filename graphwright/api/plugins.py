"""Custom ops: the public decorator, and running plug-in files for a command."""

from graphwright.frontends.onnx.plugins.definitions import custom_op, plugged_in

__all__ = ["custom_op", "plugged_in"]
