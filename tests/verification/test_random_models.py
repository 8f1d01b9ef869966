"""Random models are compared by giving both sides the same noise."""

from pathlib import Path

import pytest

import graphwright as gw
from tests.verification.models import model

DRAWS = [
    "r = RandomNormalLike <mean = 1.0, scale = %s> (x) y = Add (x, r)",
    "r = RandomUniform <shape = [6], low = -1.0, high = %s> () y = Add (x, r)",
    "k = Constant <value = float {%s}> () p = Sigmoid (x) q = Mul (p, k) y = Bernoulli (q)",
    "k = Constant <value = float {%s}> () t = Constant <value = bool {1}> () y = Dropout (x, k, t)",
    """k = Constant <value = float {%s}> () s = Mul (x, k)
    drawn = Multinomial <sample_size = 50> (s) y = Cast <to = 1> (drawn)""",
]
MODULE = """
import torch
class Net(torch.nn.Module):
    def forward(self, x):
        return %s
"""


def random_model(body):
    return model(f"g (float[n, 6] x) => (float[] y) {{ {body} }}")


@pytest.mark.parametrize("body", DRAWS)
@pytest.mark.parametrize("dest", ["out.onnx", "out"])
def test_a_draw_is_verified_and_a_wrong_one_is_caught(body, dest, tmp_path):
    verdict = gw.convert(random_model(body % 0.5), tmp_path / dest)
    assert verdict.status == "verified"
    assert "same numbers for their random draws" in str(verdict)
    with pytest.raises(gw.MismatchError):
        gw.verify(random_model(body % 0.9), tmp_path / dest)


@pytest.mark.parametrize(
    "result",
    [
        "x + torch.randn_like(x) * torch.rand(6)",
        "x + torch.normal(x, 0.5)",
        "x + torch.randint(2, 9, (6,))",
        "torch.nn.functional.dropout(x, 0.3, training=True)",
        "torch.bernoulli(x.sigmoid())",
        "torch.multinomial(x.softmax(-1), 3, replacement=True)",
    ],
)
def test_a_module_is_given_the_same_noise(cli, save, result):
    Path("net.py").write_text(MODULE % result)
    assert "\nverified" in cli("convert net.py:Net --shape x=n,6 -o out.onnx --tracer own")


@pytest.mark.parametrize("to", ["c", "numpy"])
def test_draws_that_cannot_be_replaced_are_named(to, tmp_path):
    verdict = gw.convert(random_model(DRAWS[0] % 0.5), tmp_path / "out", to)
    assert verdict.status == "partly verified"
    assert "were not checked" in str(verdict)
