"""A folder that was cloned without its large files."""

import pytest

import graphwright as gw
from tests.support.models import parse


@pytest.mark.parametrize("to", ["pytorch", "numpy", "onnx-python", "c", "torchsharp"])
def test_a_pointer_in_place_of_the_weights_is_named(to, tmp_path):
    source = parse("net (float[n, 2] x) => (y) <float[2, 2] w = {1, 2, 3, 4}> {y = MatMul (x, w)}")
    gw.convert(source, tmp_path / "out", to, verify=False)
    (weights,) = (tmp_path / "out").glob("model.[sbd]*")
    weights.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\n")
    with pytest.raises(gw.GraphwrightError, match=f"{weights.name} is a Git LFS pointer"):
        gw.verify(source, tmp_path / "out")
