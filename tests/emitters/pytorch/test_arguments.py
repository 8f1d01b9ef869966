"""What the instances of one class differ in becomes its arguments."""

import torch
from torch import nn

from tests.emitters.pytorch.originals import emitted, exported
from tests.support.files import assert_passes_ruff


class Unit(nn.Module):
    def __init__(self, activation, stride=1, groups=1):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 1, stride, groups=groups)
        self.activation = activation
        self.mix = nn.Conv2d(4, 4, 1)

    def forward(self, x):
        return self.mix(self.activation(self.conv(x))).sin() * 0.5


class Tapped(Unit):
    """Also reads what the activation is given, so it cannot stand for a class that does not."""

    def forward(self, x):
        x = self.conv(x)
        return self.mix(self.activation(x)).sin() + x


class Scaled(nn.Module):
    def __init__(self, anchors):
        super().__init__()
        self.conv, self.mix = nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1)
        self.anchors = torch.tensor(anchors).reshape(4, 1, 1)

    def forward(self, x):
        return self.mix(self.conv(x).sin() * self.anchors)


def source_of(tmp_path, **layers):
    torch.manual_seed(0)
    original, inputs = nn.Sequential().eval(), {"x": torch.randn(1, 4, 6, 6)}
    for name, layer in layers.items():
        original.add_module(name, layer.eval())
    file, text = emitted(exported(original, inputs), tmp_path)
    torch.testing.assert_close(file.load()(inputs["x"]), original(inputs["x"]))
    assert_passes_ruff(tmp_path)
    return text


def test_the_activation_is_an_argument_and_usual_values_are_defaults(tmp_path):
    text = source_of(
        tmp_path,
        first=Unit(nn.ReLU(), stride=2),
        second=Unit(nn.ReLU(), groups=4),
        third=Unit(nn.Tanh()),
        fourth=Unit(nn.Identity()),
        fifth=Unit(nn.LeakyReLU(0.2)),
    )
    assert "activation: type[nn.Module] = nn.ReLU" in text
    for arguments in ("stride=2", "groups=4", "activation=nn.Tanh", "activation=nn.Identity"):
        assert f"({arguments})\n" in text
    assert "negative_slope=0.2" in text


def test_one_activation_is_a_flag_and_a_list_is_one_argument(tmp_path):
    text = source_of(
        tmp_path,
        first=Unit(nn.LeakyReLU(0.2)),
        second=Unit(nn.Identity()),
        third=Tapped(nn.ReLU()),
        fourth=Tapped(nn.Identity()),
        fifth=Scaled([1.0, 2.0, 3.0, 4.0]),
        sixth=Scaled([5.0, 6.0, 7.0, 8.0]),
    )
    assert "nn.LeakyReLU(0.2) if activation else nn.Identity()" in text
    assert text.count("activation=False") == 1
    assert "([[[5.0]], [[6.0]], [[7.0]], [[8.0]]])\n" in text
