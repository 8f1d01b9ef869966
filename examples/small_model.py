"""Write a small image classifier as an ONNX file, and perhaps some inputs for it.

python examples/small_model.py [MODEL.onnx [INPUTS.npz]]
"""

import sys
from pathlib import Path

import numpy as np
import onnx

TEXT = """
<ir_version: 10, opset_import: ["" : 21]>
classifier (float[batch, 3, 32, 32] image) => (float[batch, 10] probabilities) {
    features = Conv <pads = [1, 1, 1, 1]> (image, "conv.weight", "conv.bias")
    active = Relu (features)
    pooled = MaxPool <kernel_shape = [4, 4], strides = [4, 4]> (active)
    flat = Flatten (pooled)
    logits = Gemm <transB = 1> (flat, "head.weight", "head.bias")
    probabilities = Softmax (logits)
}
"""

WEIGHTS = {
    "conv.weight": (8, 3, 3, 3),
    "conv.bias": (8,),
    "head.weight": (10, 512),
    "head.bias": (10,),
}


def write(path: Path) -> None:
    """Save the classifier, with seeded random weights."""
    model = onnx.parser.parse_model(TEXT)
    random = np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        weight = random.normal(0, 0.1, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, path)


if __name__ == "__main__":
    write(Path(sys.argv[1] if len(sys.argv) > 1 else "small.onnx"))
    if len(sys.argv) > 2:
        np.savez(sys.argv[2], image=np.random.default_rng(0).random((16, 3, 32, 32), np.float32))
