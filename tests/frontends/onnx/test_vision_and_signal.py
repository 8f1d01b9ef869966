"""The rarer ops on images and signals, with constant settings, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

from graphwright.errors import GraphwrightError
from graphwright.frontends import onnx as onnx_frontend
from graphwright.runtime.model import CompiledModel
from tests.support.arrays import floats_from
from tests.support.files import emit
from tests.support.models import assert_matches, make_model, run_onnxruntime
from tests.support.routes import ROUTES, assert_route_matches, run_route

RANDOM = np.random.default_rng(0)
floats = floats_from(RANDOM)


def digits(*shape, dtype=np.float32):
    """Few distinct values, so that there are ties."""
    return RANDOM.integers(0, 3, shape).astype(dtype)


def form(kind, fed, fixed=(), outputs=1, opset=21, **attrs):
    """A node whose operands are the inputs ``fed`` and then the constants ``fixed``."""
    inputs = {f"x{index}": x for index, x in enumerate(fed)}
    constants = {f"c{index}": x for index, x in enumerate(fixed) if x is not None}
    operands = [*inputs, *("" if x is None else f"c{index}" for index, x in enumerate(fixed))]
    names = [f"y{index}" for index in range(outputs)]
    node = helper.make_node(kind, operands, names, **attrs)
    return lambda symbolic: (make_model([node], inputs, names, constants, opset, symbolic), inputs)


IMAGE = floats(2, 4, 7, 9)
BOXES = np.float32([[0, 0, 8, 6], [2.5, 1.2, 3.1, 9], [-4, -3, 2, 2], [4, 4, 4, 4], [20, 1, 30, 5]])
OWNERS = np.int64([0, 1, 1, 0, 1])
REGIONS = [IMAGE, BOXES, OWNERS]
BINS = {"output_height": 2, "output_width": 3}
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 3]}
LIMITS = [np.int64([4]), np.float32([0.1]), np.float32([0])]
MEL = [np.int64(n) for n in (20, 400, 16000)] + [np.float32(20), np.float32(7600)]

FORMS = {
    "indices": form("MaxPool", [digits(2, 3, 7, 9)], outputs=2, ceil_mode=1, **WINDOW),
    "indices_dilated": form(
        "MaxPool",
        [digits(2, 3, 7, 9, dtype=np.uint8)],
        outputs=2,
        dilations=[2, 3],
        pads=[1, 1, 2, 0],
        storage_order=1,
        **WINDOW,
    ),
    "indices_same": form("MaxPool", [IMAGE], outputs=2, auto_pad="SAME_LOWER", kernel_shape=[2, 3]),
    "indices_3d": form(
        "MaxPool", [digits(1, 2, 3, 4, 5)], outputs=2, kernel_shape=[2] * 3, storage_order=1
    ),
    "unpool": form(
        "MaxUnpool",
        [floats(2, 1, 2), np.int64([[[0, 2]], [[4, 7]]])],
        kernel_shape=[2],
        strides=[2],
    ),
    "lp_ceil": form("LpPool", [IMAGE], p=3, ceil_mode=1, pads=[1, 0, 0, 0], **WINDOW),
    "lp_same": form("LpPool", [IMAGE], opset=7, p=1, auto_pad="SAME_UPPER", kernel_shape=[2, 3]),
    "lp_global": form("GlobalLpPool", [IMAGE], p=3),
    "lrn": form("LRN", [IMAGE], size=3, alpha=0.5, beta=0.6, bias=2.0),
    "fold": form("Col2Im", [floats(2, 8, 9)], [[4, 4], [2, 2]]),
    "fold_uneven": form(
        "Col2Im",
        [floats(2, 8, 8)],
        [[4, 5], [2, 2]],
        pads=[1, 0, 0, 1],
        dilations=[1, 2],
        strides=[1, 2],
    ),
    "deform": form(
        "DeformConv",
        [IMAGE, floats(6, 2, 3, 2), 2 * floats(2, 24, 4, 3), floats(6), floats(2, 12, 4, 3)],
        group=2,
        offset_group=2,
        pads=[1, 0, 1, 1],
        dilations=[1, 2],
        **WINDOW,
    ),
    "align": form("RoiAlign", REGIONS, spatial_scale=0.9, **BINS),
    "align_old": form("RoiAlign", REGIONS, opset=10, sampling_ratio=2, **BINS),
    "align_max": form("RoiAlign", REGIONS, mode="max", **BINS),
    "roi_pool": form("MaxRoiPool", [IMAGE, np.float32(np.c_[OWNERS, BOXES])], pooled_shape=[2, 3]),
    "boxes": form("NonMaxSuppression", [floats(2, 30, 4), digits(2, 3, 30)], LIMITS),
    "boxes_centred": form(
        "NonMaxSuppression",
        [abs(floats(1, 30, 4)), floats(1, 2, 30)],
        [np.int64([2**63 - 1])],
        center_point_box=1,
    ),
    "boxes_none": form("NonMaxSuppression", [floats(1, 5, 4), -abs(floats(1, 2, 5))], LIMITS),
    "det": form(
        "Det", [np.stack([floats(5, 5), np.eye(5, dtype="f")[::-1], np.ones((5, 5), "f")])]
    ),
    "unique": form("Unique", [digits(3, 4, dtype=np.int64)], outputs=4, sorted=0),
    "unique_axis": form("Unique", [digits(2, 20, 1)], outputs=4, axis=-2),
    "compress": form("Compress", [IMAGE], [[True, False, True]], axis=-1),
    "dft_old": form("DFT", [floats(2, 6, 3, 2)], opset=17, inverse=1),
    "dft_padded": form("DFT", [floats(2, 3, 6, 1)], [16], onesided=1),
    "dft_cut": form("DFT", [floats(9, 3, 2)], [7, 0]),
    "dft_real": form("DFT", [floats(2, 5, 2)], [9], onesided=1, inverse=1),
    "stft": form("STFT", [floats(2, 50, 1)], [7, floats(12)]),
    "stft_plain": form("STFT", [floats(2, 50)], [5, None, 16], onesided=0),
    "hamming": form("HammingWindow", [], [11], periodic=0),
    "mel": form("MelWeightMatrix", [], MEL),
}


@pytest.mark.parametrize("route", ["numpy", "pytorch", "onnx"])
@pytest.mark.parametrize("name", FORMS)
def test_form_with_symbolic_sizes(name, route):
    model, inputs = FORMS[name](True)
    assert_route_matches(model, route, inputs)


@pytest.mark.parametrize("name", FORMS)
def test_form_with_fixed_sizes(name):
    model, inputs = FORMS[name](False)
    assert_route_matches(model, "numpy", inputs)


@pytest.mark.parametrize("name", ["align", "boxes", "det", "dft_real", "stft", "unique_axis"])
def test_form_runs_wholly_in_c(name):
    model, inputs = FORMS[name](True)
    compiled = CompiledModel(onnx_frontend.load(model), engine="native", threads=1)
    assert not compiled.fallbacks
    assert_matches(list(compiled.run(inputs).values()), run_onnxruntime(model, inputs))


@pytest.mark.parametrize(
    ("name", "opset"),
    [("align", 13), ("align_old", 10), ("deform", 22), ("dft_padded", 20), ("fold_uneven", 18)],
)
def test_form_in_another_opset(name, opset, tmp_path):
    model, inputs = FORMS[name](False)
    emit("onnx", onnx_frontend.load(model), tmp_path / "model.onnx", opset=opset)
    assert_matches(run_onnxruntime(tmp_path / "model.onnx", inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("route", ["numpy", "pytorch"])
@pytest.mark.parametrize("symbolic", [False, True])
def test_aligning_no_regions(symbolic, route):
    model, inputs = form("RoiAlign", [IMAGE, BOXES[:0], OWNERS[:0]], **BINS)(symbolic)
    assert_matches(run_route(model, route, inputs)[0], [np.zeros((0, 4, 2, 3), np.float32)])


@pytest.mark.parametrize("route", ROUTES)
def test_an_even_response_window_leans_to_later_channels(route):
    model, inputs = form("LRN", [np.float32([[1, 2, 3]])], size=2, alpha=2.0, beta=1.0)(False)
    assert_matches(run_route(model, route, inputs)[0], [np.float32([[1 / 6, 2 / 14, 3 / 10]])])


@pytest.mark.parametrize("route", ["numpy", "native"])
def test_a_computed_axis_out_of_range_is_refused(route):
    model, inputs = form("DFT", [floats(2, 4, 1), np.array(4), np.array(2)])(False)
    with pytest.raises(GraphwrightError, match="axis of a DFT"):
        run_route(model, route, inputs)
