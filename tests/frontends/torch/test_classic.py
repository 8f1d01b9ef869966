"""Models that lean on padding, views and packed sequences, against real torch."""

import pytest

from tests.support.classic import EXAMPLES, PATH, subject
from tests.support.torch_models import TRACERS, our_file


@pytest.mark.parametrize("name", EXAMPLES)
def test_runs_eagerly(name):
    subject(name).assert_runs_eagerly()


def test_the_files_own_examples_are_built_on_our_runtime():
    for kind, inputs in our_file(PATH).cases().items():
        assert [x.shape for x in inputs] == [tuple(x.shape) for x in EXAMPLES[kind.__name__]]


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("name", EXAMPLES)
def test_converts(name, tracer, tmp_path):
    routes = ["numpy", "onnx"] + ["native"] * (tracer == "source")
    subject(name).assert_converts(tracer, routes, tmp_path)
