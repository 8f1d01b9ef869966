"""examples/core_ml.py. Core ML cannot run on Linux, so the package is read back instead."""

import runpy
import sys
from pathlib import Path

import onnx
import pytest

from tests.support.models import parse

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def run_example(monkeypatch, tmp_path):
    pytest.importorskip("coremltools")
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run


def test_the_package_has_the_layers_the_names_and_a_free_batch(run_example, capsys):
    from coremltools.models.utils import load_spec

    run_example("small_model.py", "small.onnx")
    run_example("core_ml.py", "small.onnx", "Small.mlpackage", "--shape", "image=1..8,3,32,32")
    printed = capsys.readouterr().out
    assert printed.startswith("verified") and "has not been run" in printed

    spec = load_spec("Small.mlpackage")
    (image,), (result,) = spec.description.input, spec.description.output
    assert (image.name, result.name) == ("image", "probabilities")
    ranges = image.type.multiArrayType.shapeRange.sizeRanges
    assert [(r.lowerBound, r.upperBound) for r in ranges] == [(1, 8), (3, 3), (32, 32), (32, 32)]
    (block,) = spec.mlProgram.functions["main"].block_specializations.values()
    assert {"conv", "relu", "max_pool", "linear", "softmax"} <= {o.type for o in block.operations}


def test_a_branch_is_not_traced_away(run_example):
    text = """net (float[2] x, bool flag) => (float[2] y) {
        y = If<then_branch = a () => (p) { p = Relu(x) },
               else_branch = b () => (q) { q = Exp(x) }>(flag)
    }"""
    onnx.save(parse(text), "branch.onnx")
    with pytest.raises(SystemExit, match="settle it with --fix"):
        run_example("core_ml.py", "branch.onnx", "Branch.mlpackage")
