"""Attribute-heavy ops with constant operands, on every route, against ONNX Runtime.

Each model holds many random nodes, so that the native route compiles once for them all.
"""

import numpy as np
import pytest
from onnx import helper

from tests.support.models import assert_matches, make_model, run_onnxruntime
from tests.support.routes import ROUTES, run_route

NODES = 14
CHANNELS = 4


def integers(random, low, high, count):
    return random.integers(low, high + 1, count).tolist()


def window(random, count, dilated):
    kernel = integers(random, 1, 3, count)
    attrs = {"kernel_shape": kernel, "strides": integers(random, 1, 3, count)}
    auto_pad = random.choice(["NOTSET"] * 4 + ["VALID", "SAME_UPPER", "SAME_LOWER"])
    if auto_pad == "NOTSET":
        attrs["pads"] = [int(random.integers(width)) for width in kernel * 2]
        if dilated:
            attrs["dilations"] = integers(random, 1, 2, count)
    else:
        # With a stride beyond the kernel, ONNX Runtime's SAME padding goes negative.
        attrs |= {"auto_pad": str(auto_pad), "strides": list(map(min, attrs["strides"], kernel))}
    return attrs


def pad(random, rank):
    axes = random.permutation(rank)[: random.integers(1, rank + 1)]
    mode = str(random.choice(["constant", "reflect", "edge", "wrap"]))
    amounts = [
        int(random.integers(-2, 3) if axis > 1 else random.integers(2)) for axis in [*axes] * 2
    ]
    operands = [
        np.int64(amounts),
        np.float32(-1.5),
        axes - rank * random.integers(2, size=len(axes)),
    ]
    return "Pad", operands, {"mode": mode}


def slices(random, rank):
    axes = random.permutation(rank)[: random.integers(1, rank + 1)]
    bounds = [*range(-12, 13), 2**63 - 1, -(2**63) + 1]
    starts, ends = (random.choice(bounds, len(axes)) for _ in range(2))
    steps = random.choice([1, 1, 2, 3, -1, -2], len(axes))
    return "Slice", [starts, ends, axes, steps], {}


def pool(random, rank):
    attrs = window(random, rank - 2, dilated=True)
    if "pads" in attrs:
        attrs["ceil_mode"] = int(random.integers(2))
    if random.integers(2):
        return "MaxPool", [], attrs
    return "AveragePool", [], attrs | {"count_include_pad": int(random.integers(2))}


def weights(random, *shape):
    return random.standard_normal(shape, dtype=np.float32)


def convolution(random, rank):
    attrs, group = window(random, rank - 2, dilated=True), int(random.choice([1, 2, CHANNELS]))
    outputs = group * int(random.integers(1, 4))
    weight = weights(random, outputs, CHANNELS // group, *attrs["kernel_shape"])
    operands = [weight, weights(random, outputs)][: random.integers(1, 3)]
    return "Conv", operands, attrs | {"group": group}


def transposed(random, rank):
    attrs, group = window(random, rank - 2, dilated=True), int(random.choice([1, 2, CHANNELS]))
    if "pads" in attrs:
        attrs["output_padding"] = [int(random.integers(stride)) for stride in attrs["strides"]]
    weight = weights(random, CHANNELS, 2, *attrs["kernel_shape"])
    operands = [weight, weights(random, 2 * group)][: random.integers(1, 3)]
    return "ConvTranspose", operands, attrs | {"group": group}


def random_model(family, seed, symbolic):
    """A model with inputs of one, two and three spatial axes, and its sets of inputs."""
    random = np.random.default_rng(seed)

    def draw(batch):
        shapes = [(batch, CHANNELS, *integers(random, 7, 11, count)) for count in (1, 2, 3)]
        return {f"x{len(shape)}": weights(random, *shape) - 2 for shape in shapes}

    nodes, constants = [], {}
    for index in range(NODES):
        rank = int(random.choice([3, 4, 4, 5]))
        kind, operands, attrs = family(random, rank)
        named = {f"c{index}_{slot}": operand for slot, operand in enumerate(operands)}
        nodes.append(helper.make_node(kind, [f"x{rank}", *named], [f"y{index}"], **attrs))
        constants |= named
    input_sets = [draw(2), draw(3)] if symbolic else [draw(2)]
    outputs = [node.output[0] for node in nodes]
    free = (0, 2, 3, 4) if symbolic else ()
    return make_model(nodes, input_sets[0], outputs, constants, symbolic=free), input_sets


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])
@pytest.mark.parametrize("family", [pad, slices, pool, convolution, transposed])
def test_matches_onnxruntime(family, symbolic, route):
    for seed in range(1 if route == "native" else 3):
        model, input_sets = random_model(family, [seed, symbolic], symbolic)
        for inputs, actual in zip(input_sets, run_route(model, route, *input_sets)):
            assert_matches(actual, run_onnxruntime(model, inputs))
