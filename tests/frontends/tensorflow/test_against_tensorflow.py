"""Fresh random cases, and TensorFlow as the oracle of conversions. See scripts/test-tensorflow."""

import os
from functools import partial

import pytest

import graphwright as gw
from graphwright.frontends.tensorflow.importer import KNOWN_OPS
from graphwright.frontends.tensorflow.nodes import OUTPUTS
from graphwright.frontends.tensorflow.registry import CONVERTERS
from graphwright.frontends.tensorflow.tensors import attribute
from tests.frontends.tensorflow.examples import assert_right, model_in, stored_names

make_fixtures = pytest.importorskip("tests.frontends.tensorflow.make_fixtures")
registry = pytest.importorskip("tensorflow.python.framework.op_def_registry")

SEEDS = range(1, 1 + int(os.environ.get("GRAPHWRIGHT_TENSORFLOW_SEEDS", 3)))
HARMLESS = """N message use_cudnn_on_gpu grad_a grad_b grad_x grad_y incompatible_shape_error seed
    seed2 validate_indices validate_shape use_locking summarize align sorted num_elements
    clear_after_read identical_element_shapes tensor_array_name element_shape element_shape_except0
    num_split shape"""
"""The attributes that converters ignore. They tune TensorFlow, or only say what is an error."""


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", [x for x in stored_names() if x != "unreadable"])
def test_random_case(name, seed, tmp_path):
    folder = make_fixtures.write(name, seed, tmp_path / "example")
    assert_right(folder, "numpy", tmp_path)


def test_keras_model(tmp_path):
    from tests.frontends.tensorflow.saved_models import keras_model

    writer = partial(make_fixtures.write_saved, keras_model)
    assert_right(make_fixtures.write("keras", 0, tmp_path / "example", writer), "native", tmp_path)


def test_the_table_agrees_with_tensorflows_definitions():
    faults = []
    for name in sorted(x for x in KNOWN_OPS if not x.startswith("_")):
        definition = registry.get(name)
        outputs = tuple(output.name for output in definition.output_arg)
        if len(outputs) > 1 and OUTPUTS.get(name) != outputs:
            faults.append(f"the outputs of {name}")
        for attr in definition.attr if name in CONVERTERS else ():
            keywords = CONVERTERS[name].keywords
            if attr.name not in keywords:
                if "type" not in attr.type and attr.name not in HARMLESS.split():
                    faults.append(f"{name} ignores {attr.name}")
            elif attr.HasField("default_value"):
                default = attribute(attr.default_value)
                expected = pytest.approx(default) if attr.type == "float" else default
                if keywords[attr.name] != expected:
                    faults.append(f"the default of {name}'s {attr.name}")
    assert not faults, faults


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("layers", {}),
        ("layers", {"inputs": ["conv/Relu"], "outputs": ["pooled"]}),
        ("streaming", {}),
        ("first_generation", {"fix": {"gain": 3}}),
        ("unreadable", {"outputs": ["before"]}),
        ("recurrence_v1", {}),
        ("nested_loops_v2", {"fix": {"x1": 2}}),
    ],
)
def test_tensorflow_verifies_a_conversion(name, options, stored, tmp_path):
    result = gw.convert(model_in(stored / name), tmp_path / "model.onnx", **options)
    assert str(result).startswith("verified") and "TensorFlow" in str(result), str(result)
