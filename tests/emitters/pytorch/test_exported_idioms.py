"""What torch's exporter spells at length comes back as short as it was written."""

import torch
from torch import nn

from tests.emitters.pytorch.originals import emitted, exported
from tests.support.routes import NUMPY_SOURCE, assert_route_matches


class Edges(nn.Module):
    def forward(self, x):
        y = x * 2 + torch.zeros_like(x)
        y[..., 0] = 0.5
        y[..., -1] = x[..., 1]
        y[:, 1] = x[:, 2] * torch.exp(-torch.zeros_like(x[:, 2]))
        y[:, 0, 2] = 3.0
        return y / torch.full_like(x, 4.0) - torch.ones_like(x[:, :1]).expand(-1, 3, -1).cumsum(1)


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x, y):
        return self.b(torch.tanh(self.a(x)) * y) - x


class Gates(nn.Module):
    """The first gate alone is given an ``x`` that no weight has touched."""

    def __init__(self):
        super().__init__()
        self.pre, self.one, self.two, self.three = nn.Linear(4, 4), Gate(), Gate(), Gate()

    def forward(self, x):
        y = self.pre(x)
        return self.three(self.two(self.one(x.cos(), y), y), y)


def test_assignments_to_slices_need_no_indices(tmp_path):
    inputs = {"x": torch.randn(2, 3, 4)}
    model = exported(Edges(), inputs)
    file, text = emitted(model, tmp_path)
    x = torch.randn(5, 3, 4)
    torch.testing.assert_close(file.load()(x), Edges()(x))
    assert_route_matches(model, NUMPY_SOURCE, {"x": x.numpy()})
    assert text.count("index_put") == 1
    assert "torch.exp" not in text and "torch.zeros" not in text


def test_equal_modules_take_their_inputs_in_one_order(tmp_path):
    original, inputs = Gates(), {"x": torch.randn(2, 4)}
    file, text = emitted(exported(original, inputs), tmp_path)
    torch.testing.assert_close(file.load()(inputs["x"]), original(inputs["x"]))
    assert text.count("class ") == 2
