"""With no tracer named, whichever serves is used, and the report says which."""

import numpy as np
import pytest

import graphwright as gw

NET = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x):
        return {}
"""
LOOP = "torch.while_loop(lambda y: y.abs().max() < 9, lambda y: (y * 2 + 1,), (x.abs(),))[0]"


def convert(folder, body, shape, **options):
    (folder / "net.py").write_text(NET.format(body))
    return gw.convert(f"{folder}/net.py:Net", folder / "m.gw", shapes={"x": shape}, **options)


@pytest.mark.parametrize(
    ("body", "shape", "tracer"),
    [
        ("self.layer(x)", "3,4", "torch.export"),
        ("self.layer(x)", "rows,4", "PyTorch's dispatcher"),
        ("self.layer(x) if x.sum() > 0 else x", "3,4", "PyTorch's dispatcher"),
        (LOOP, "rows,4", "torch.export"),
        ("torch.stack([self.layer(row) for row in x])", "rows,4", "graphwright's own tracer"),
    ],
)
def test_the_tracer_that_serves_is_named(body, shape, tracer, tmp_path):
    verdict = convert(tmp_path, body, shape)
    assert verdict.status == "verified"
    assert f"traced with {tracer}" in verdict.details
    rows = 3 if shape == "3,4" else 1
    assert gw.compile(tmp_path / "m.gw", "numpy")(np.ones((rows, 4), "f4")).shape == (rows, 4)


@pytest.mark.parametrize(
    ("body", "tracer"), [("x.reshape(8)", None), ("torch.stack([row for row in x])", "torch")]
)
def test_no_tracer_fixes_a_size_in_silence(body, tracer, tmp_path):
    with pytest.raises(gw.GraphwrightError, match=r"(?s)rows .* fixes it at 2.*net\.py:11"):
        convert(tmp_path, body, "rows,4", tracer=tracer)
