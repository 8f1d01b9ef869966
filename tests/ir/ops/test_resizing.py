"""Resizing and sampling with constant operands, as real files have them, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

from graphwright.emitters.c.program import generate
from graphwright.errors import GraphwrightError
from graphwright.frontends.onnx import load
from tests.support.files import emit
from tests.support.models import assert_matches, make_model, run_onnxruntime
from tests.support.routes import ROUTES, assert_route_matches, run_route

TRANSFORMS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
SCALES = [0.3, 0.5, 0.6, 0.7, 0.75, 1, 1.1, 1.25, 1.5, 1.7, 2, 2, 2.5, 3, 4]
TORCH_NEAREST = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def image(*shape, seed=0):
    return {"x": np.random.default_rng(seed).standard_normal(shape).astype(np.float32)}


def resize_node(constants, output="y", source="x", **attrs):
    names = [
        next((n for n in constants if n.startswith(k)), "") for k in ("roi", "scales", "sizes")
    ]
    return helper.make_node("Resize", [source, *names], [output], **attrs)


def resize_model(inputs, scales=None, sizes=None, opset=19, symbolic=False, **attrs):
    constants = {"scales": np.float32(scales)} if scales else {"sizes": np.int64(sizes)}
    node = resize_node(constants, **attrs)
    return make_model([node], inputs, constants=constants, opset=opset, symbolic=symbolic)


def draw_resize(rng, name):
    """The constants and attributes of a resize of the last two of four axes."""
    mode = str(rng.choice(["nearest", "linear", "cubic"]))
    transform = str(rng.choice([*TRANSFORMS, "half_pixel_symmetric", "tf_crop_and_resize"]))
    attrs = {"mode": mode, "coordinate_transformation_mode": transform}
    crops = transform == "tf_crop_and_resize"
    if mode == "nearest":
        attrs["nearest_mode"] = str(rng.choice(ROUNDINGS))
    elif not crops and rng.random() < 0.3:
        attrs |= {"antialias": 1, "exclude_outside": int(rng.integers(2))}
    if mode == "cubic":
        attrs["cubic_coeff_a"] = float(rng.choice([-0.5, -0.75]))
        attrs["exclude_outside"] = int(rng.integers(2))
    kept = 0 if rng.random() < 0.4 else 2
    if not kept:
        attrs["axes"] = [[2, 3], [3, 2]][rng.integers(2)]
    if crops:
        # ONNX Runtime ignores the roi of an axis that keeps its size, so none does.
        starts, ends = rng.uniform(-0.2, 0.4, 2), rng.uniform(0.6, 1.2, 2)
        return {
            f"roi{name}": np.float32([0] * kept + [*starts] + [1] * kept + [*ends]),
            f"scales{name}": np.float32([1] * kept + [*rng.choice([0.3, 0.6, 1.5, 2], 2)]),
        }, attrs | {"extrapolation_value": 3.0}
    if rng.random() < 0.5:
        return {f"scales{name}": np.float32([1] * kept + [*rng.choice(SCALES, 2)])}, attrs
    if not kept:
        attrs["keep_aspect_ratio_policy"] = str(
            rng.choice(["stretch", "not_larger", "not_smaller"])
        )
    sizes = [2, 3][:kept] + [*rng.integers(1 if kept else 4, 24, 2)]
    return {f"sizes{name}": np.int64(sizes)}, attrs


def random_resizes(seed, symbolic, count=12):
    """A model of several resizes, which costs one compilation, and its sets of inputs."""
    rng = np.random.default_rng(seed)
    inputs = [image(2, 3, *rng.integers(4, 15, 2), seed=seed) for _ in range(3 if symbolic else 1)]
    nodes, constants = [], {}
    for index in range(count):
        own, attrs = draw_resize(rng, index)
        nodes.append(resize_node(own, f"y{index}", **attrs))
        constants |= own
    outputs = [node.output[0] for node in nodes]
    return make_model(nodes, inputs[0], outputs, constants, 19, symbolic and (2, 3)), inputs


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("route", "seed"),
    [(route, seed) for route in ROUTES for seed in range(1 if route == "native" else 3)],
)
def test_random_resizes(route, seed, symbolic):
    model, inputs = random_resizes(seed, symbolic)
    assert_route_matches(model, route, *inputs)


@pytest.mark.parametrize("route", ["numpy", "pytorch", "onnx"])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("kind", "opset", "scales"),
    [("Upsample", 7, [2, 1.7]), ("Upsample", 9, [1.5, 3]), ("Resize", 10, [0.7, 1.7])],
)
def test_early_opsets(kind, opset, scales, mode, route):
    inputs, scales = image(1, 2, 5, 7), np.float32([1, 1, *scales])
    if opset < 9:
        node = helper.make_node(kind, ["x"], ["y"], mode=mode, scales=scales.tolist())
    else:
        node = helper.make_node(kind, ["x", "scales"], ["y"], mode=mode)
    model = make_model([node], inputs, constants={"scales": scales}, opset=opset, symbolic=True)
    assert_route_matches(model, route, inputs)


@pytest.mark.parametrize("route", ["numpy", "pytorch", "onnx"])
@pytest.mark.parametrize(
    "attrs",
    [
        TORCH_NEAREST,
        {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "ceil"},
        {"coordinate_transformation_mode": "pytorch_half_pixel", "mode": "linear"},
    ],
)
def test_resize_to_the_size_of_another_tensor(attrs, route):
    constants = {"roi": np.float32([]), "scales": np.float32([]), "front": np.int64([1, 2])}
    nodes = [
        helper.make_node("Shape", ["like"], ["extent"]),
        helper.make_node("Concat", ["front", "extent"], ["sizes"], axis=0),
        resize_node([*constants, "sizes"], **attrs),
    ]
    sets = [image(1, 2, 14, 6) | {"like": np.zeros(s, np.float32)} for s in [(46, 20), (1, 6)]]
    model = make_model(nodes, sets[0], constants=constants, opset=11, symbolic=True)
    for axis, size in enumerate((1, 2)):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_value = size
    assert_route_matches(model, route, *sets)


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 13, 19])
def test_upsampling_stays_one_node_in_every_opset(opset, tmp_path):
    inputs = image(1, 2, 3, 4)
    model = resize_model(inputs, [2, 3], symbolic=True, axes=[2, 3], **TORCH_NEAREST)
    emit("onnx", load(model), tmp_path / "y.onnx", opset=opset)
    assert_matches(run_onnxruntime(tmp_path / "y.onnx", inputs), run_onnxruntime(model, inputs))
    assert b"Gather" not in (tmp_path / "y.onnx").read_bytes()


@pytest.mark.parametrize("antialias", [0, 1])
@pytest.mark.parametrize("scales", [(1.1, 1.1), (1.1, 2), (2, 1.1)])
def test_scale_that_changes_no_size(scales, antialias):
    inputs = image(1, 2, 5, 6)
    model = resize_model(inputs, [1, 1, *scales], mode="linear", antialias=antialias)
    assert_route_matches(model, "numpy", inputs)


@pytest.mark.parametrize("route", ["numpy", "pytorch", "onnx"])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(("dtype", "low"), [("uint8", 0), ("int32", -99)])
def test_antialiased_integers_are_rounded_after_each_axis(dtype, low, mode, route):
    inputs = {"x": np.random.default_rng(0).integers(low, 256, (1, 2, 7, 6)).astype(dtype)}
    model = resize_model(inputs, [1, 1, 0.61, 1.73], mode=mode, antialias=1)
    assert_route_matches(model, route, inputs)


@pytest.mark.parametrize("route", ["numpy", "onnx"])
def test_antialiased_bytes_keep_their_sign(route):
    inputs = {"x": np.full((1, 1, 4, 4), -7, np.int8)}
    model = resize_model(inputs, [1, 1, 0.5, 0.5], mode="linear", antialias=1)
    assert_matches(run_route(model, route, inputs)[0], [inputs["x"][..., :2, :2]])


def test_whole_scales_keep_sizes_exact():
    graph = load(resize_model(image(1, 2, 3, 4), [1, 1, 2, 0.5], symbolic=True))
    batch, channels, height, width = graph.inputs[0].shape
    assert graph.outputs[0].shape == (batch, channels, 2 * height, width // 2)


@pytest.mark.parametrize(
    ("scale", "attrs", "call"),
    [
        (2, TORCH_NEAREST, 'scale_factor=2, mode="nearest"'),
        (0.5, TORCH_NEAREST, 'scale_factor=0.5, mode="nearest"'),
        (3, {}, 'scale_factor=3, mode="nearest"'),
        (0.5, {"mode": "linear"}, 'scale_factor=0.5, mode="bilinear", align_corners=False'),
    ],
)
def test_pytorch_interpolates(scale, attrs, call, tmp_path):
    inputs = image(1, 2, 6, 5)
    model = resize_model(inputs, [1, 1, scale, scale], symbolic=True, **attrs)
    emit("pytorch", load(model), tmp_path)
    assert f"F.interpolate(x, {call})" in (tmp_path / "model.py").read_text()
    assert_route_matches(model, "pytorch", inputs)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_channels_stay_last_across_a_resize(mode):
    constants = {"scales": np.float32([1, 1, 2, 2]), "w": image(8, 8, 3, 3)["x"]}
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"]),
        resize_node(constants, "b", "a", mode=mode),
        helper.make_node("Conv", ["b", "w"], ["y"]),
    ]
    model = make_model(nodes, image(1, 8, 6, 6), constants=constants, symbolic=(0, 2, 3))
    program = generate(load(model))
    assert not program.hosted
    assert [node.kind for node in program.graph.nodes].count("Transpose") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scales": [1, 1, 0, 2]}, "positive"),
        ({"scales": [2, 2]}, "length of scales"),
        ({"sizes": [1, 1, -3, 2]}, "a size"),
        ({"scales": [1, 1, 2, 2], "mode": "area"}, "area"),
        ({"scales": [1, 1, 2, 2], "coordinate_transformation_mode": "tf_crop_and_resize"}, "roi"),
    ],
)
def test_bad_resize_is_refused(options, message):
    with pytest.raises(GraphwrightError, match=message):
        load(resize_model(image(1, 1, 3, 3), **options))


@pytest.mark.parametrize("route", ["numpy", "pytorch", "onnx"])
@pytest.mark.parametrize("spatial", [(4, 8), (1, 5), (4, 2, 3)])
def test_grid_sample_far_outside_and_on_ties(spatial, route):
    rng = np.random.default_rng(0)
    grid = rng.integers(-32, 33, (2, *[5] * len(spatial), len(spatial))) / 8
    inputs = image(2, 3, *spatial) | {"grid": grid.astype(np.float32)}
    nodes = [
        helper.make_node(
            "GridSample",
            ["x", "grid"],
            [f"{mode}_{padding}_{align}"],
            mode=mode,
            padding_mode=padding,
            align_corners=align,
        )
        for mode in ["nearest", "linear", "cubic"][: 5 - len(spatial)]
        for padding in ["zeros", "border", "reflection"]
        for align in [0, 1]
    ]
    outputs = [node.output[0] for node in nodes]
    assert_route_matches(make_model(nodes, inputs, outputs, symbolic=(0,)), route, inputs)


@pytest.mark.parametrize("route", ["numpy", "pytorch", "onnx"])
@pytest.mark.parametrize("size", [(3, 4), (1, 4), (2, 3, 4)])
@pytest.mark.parametrize("align", [0, 1])
def test_affine_grid(size, align, route):
    inputs = image(2, len(size), len(size) + 1)
    node = helper.make_node("AffineGrid", ["x", "size"], ["y"], align_corners=align)
    model = make_model([node], inputs, constants={"size": np.int64([2, 3, *size])})
    assert_route_matches(model, route, inputs)


@pytest.mark.parametrize("route", ROUTES)
def test_blocks_and_centre_crops_with_symbolic_sizes(route):
    nodes = [
        helper.make_node("DepthToSpace", ["x"], ["dcr"], blocksize=2),
        helper.make_node("DepthToSpace", ["x"], ["crd"], blocksize=2, mode="CRD"),
        helper.make_node("SpaceToDepth", ["x"], ["stacked"], blocksize=2),
        helper.make_node("CenterCropPad", ["x", "shape"], ["centre"], axes=[-1, 2]),
    ]
    sets, outputs = [image(2, 8, 4, 6), image(1, 4, 8, 2)], [node.output[0] for node in nodes]
    model = make_model(nodes, sets[0], outputs, {"shape": np.int64([3, 7])}, symbolic=True)
    assert_route_matches(model, route, *sets)
