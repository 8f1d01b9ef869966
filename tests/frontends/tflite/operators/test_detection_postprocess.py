import numpy as np
import pytest

import graphwright as gw
from graphwright.errors import ModelError
from tests.support.tflite_models import detector, normal, oracle_of


@pytest.mark.parametrize("background", [0, 1])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_classes_per_detection": 2},
        {"max_classes_per_detection": 4, "max_detections": 30},
        {"use_regular_nms": True, "detections_per_class": 1},
        {"use_regular_nms": True, "max_classes_per_detection": 2},
    ],
)
def test_against_litert(tmp_path, settings, background):
    path = detector(background=background, **settings).save(tmp_path / "m.tflite")
    model, oracle = gw.compile(path, engine="numpy"), oracle_of(path)
    counts = set()
    for seed, offset in enumerate([0, -1.5, -9, 1]):
        inputs = [normal(seed, 1, 24, 4), normal(9 + seed, 1, 24, 3 + background) + offset]
        inputs[1][0, 0, -1] = 0.5 if seed == 1 else inputs[1][0, 0, -1]  # Just at the threshold.
        results = model.run(dict(zip(["encodings", "scores"], inputs)))
        for y, wanted in zip(results.values(), oracle.run(inputs), strict=True):
            np.testing.assert_allclose(y, wanted, atol=1e-6, strict=True)
        counts.add(results["count"].item())
    assert 0 in counts and len(counts) > 1


@pytest.mark.parametrize("regular", [False, True])
def test_as_onnx(tmp_path, regular):
    path = detector(use_regular_nms=regular).save(tmp_path / "m.tflite")
    assert str(gw.convert(path, tmp_path / "m.onnx")).startswith("verified")


def test_absurd_options(tmp_path):
    with pytest.raises(ModelError, match="out of range"):
        gw.load(detector(max_detections=2**30).save(tmp_path / "m.tflite"))
