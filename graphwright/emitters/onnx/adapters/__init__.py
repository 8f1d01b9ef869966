"""Where the IR and an ONNX opset differ, a family to a module. Importing this registers them."""

from graphwright.emitters.onnx.adapters import (
    control,
    elementwise,
    layers,
    layout,
    maths,
    quantization,
    reductions,
    resizing,
    vision,
    windows,
)

__all__ = [
    "control",
    "elementwise",
    "layers",
    "layout",
    "maths",
    "quantization",
    "reductions",
    "resizing",
    "vision",
    "windows",
]
