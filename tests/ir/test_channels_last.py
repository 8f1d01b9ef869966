"""Only the ports that are channels-first images are transposed."""

import numpy as np

import graphwright as gw
from tests.support.models import assert_matches, parse, run_onnxruntime

MODEL = """g (float[n, 2, 4, 6] image, float[n, 4, 6, 2] last, float[1, 2, 3, 5] other)
    => (float[n, 2, 2, 3] heat, float[1, 2, 3, 5] scores) {
    turned = Transpose <perm = [0, 3, 1, 2]> (last)
    both = Add (image, turned)
    pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (both)
    heat = Sigmoid (pooled)
    scores = Softmax (other) }"""


def test_image_ports_become_nhwc(tmp_path):
    rng, model, dest = np.random.default_rng(0), parse(MODEL), tmp_path / "m.onnx"
    shapes = {"image": (3, 2, 4, 6), "last": (3, 4, 6, 2), "other": (1, 2, 3, 5)}
    inputs = {name: rng.standard_normal(shape).astype("f4") for name, shape in shapes.items()}
    assert gw.convert(model, dest, data=inputs, channels_last=True).status == "verified"
    image, scores = run_onnxruntime(model, inputs)
    actual = run_onnxruntime(dest, inputs | {"image": inputs["image"].transpose(0, 2, 3, 1).copy()})
    assert_matches(actual, [image.transpose(0, 2, 3, 1), scores])


def test_a_model_without_images_is_told_so(tmp_path):
    model = parse("g (float[1, 2, 3, 4] x) => (float[1, 2, 3, 4] y) { y = Relu (x) }")
    assert "changed nothing" in str(gw.convert(model, tmp_path / "m.onnx", channels_last=True))
