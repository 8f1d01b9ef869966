"""Take features from the middle of a model in Python: python examples/features.py"""

import tempfile
from pathlib import Path

import numpy as np
import small_model

import graphwright as gw

with tempfile.TemporaryDirectory() as folder:
    source = Path(folder, "small.onnx")
    small_model.write(source)

    model = gw.compile(gw.load(source, outputs=["pooled"]))
    images = np.random.default_rng(0).random((4, 3, 32, 32), np.float32)
    print(f"features of shape {model(images).shape}, from the {model.engine} engine")

    print(gw.convert(source, Path(folder, "backbone.onnx"), outputs=["pooled"]))
