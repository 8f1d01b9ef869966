"""Models that between them make the calls which the classic ones leave out."""

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(4)
        self.up = nn.Linear(4, width)
        self.out = nn.Linear(width, 4, bias=False)

    def forward(self, x):
        return x + self.out(F.gelu(self.up(self.norm(x))))


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(Block(8), Block(8), Block(6))
        self.params = nn.Parameter(torch.randn(4))

    def forward(self, x):
        return (self.blocks(x) * self.params)[:, 1:-1], x[:, -1]


class Arithmetic(nn.Module):
    def forward(self, x, n):
        unit = x.sigmoid() * 0.9
        heads = x.unsqueeze(1)
        return (
            unit.sqrt() + unit.reciprocal() + unit.exp() + unit.log() + unit.erf() + x.abs(),
            unit.sin() + unit.cos() + unit.tan() + unit.asin() + 2 * unit.acos() + unit.atan(),
            x.sinh() + x.cosh() + x.asinh() + (unit + 1).acosh() + unit.atanh(),
            x.floor() + x.ceil() * 3 + x.round() * 7 + x.sign(),
            F.relu6(x * 9) + F.silu(x) + F.hardswish(x) + F.hardsigmoid(x) + F.leaky_relu(x, 0.2),
            F.gelu(x, approximate="tanh") + x.log_softmax(-1) + 2 / unit + unit.pow(3) + unit**x,
            torch.where((x > 0) & ~(x >= 1), x, 0.5) + torch.where(x < 0, -1.0, x),
            x.clamp(min=0.1) + x.clamp(-1, 1) + torch.maximum(x, unit) - 2 * torch.minimum(x, unit),
            x.sum(1) + x.mean(1) + x.amax(1) - x.amin(1) + x.sum() + x.mean() + x.amax(),
            x.argmax(-1) + 9 * x.argmin(-1) + torch.arange(x.shape[1]),
            torch.div(n, 2, rounding_mode="trunc") + 9 * (n % 3) + 99 * (n // 2),
            x.flip(1)[:, ::2].repeat(1, 2, 1),
            x.gather(2, x.argmax(2, keepdim=True)) + x.split([1, 3], 2)[1] + x[:, :, n],
            F.scaled_dot_product_attention(heads, heads, heads, is_causal=True, scale=0.3),
        )


class UnevenGrowth(nn.Module):
    def __init__(self):
        super().__init__()
        self.grow = nn.ConvTranspose2d(1, 1, 3, stride=2, output_padding=(1, 0))

    def forward(self, x):
        return self.grow(x)


class Windows(nn.Module):
    def __init__(self):
        super().__init__()
        self.volume = nn.Conv3d(4, 2, (2, 1, 3), stride=(1, 2, 1), padding=1)
        self.grow = nn.ConvTranspose2d(4, 4, (3, 2), stride=2, output_padding=1, groups=2)
        self.line = nn.ConvTranspose1d(4, 2, 3, stride=2, padding=1, dilation=2)
        self.groups = nn.GroupNorm(2, 4)
        self.weight = nn.Parameter(torch.randn(2, 4, 2, 2))
        self.rnn = nn.RNN(6, 3, nonlinearity="relu", bias=False)

    def forward(self, x):
        line, volume = x[:, :, 0], x.unsqueeze(2).repeat(1, 1, 3, 1, 1)
        return (
            *(self.volume(volume), self.grow(x), self.line(line), self.groups(x)),
            F.conv2d(x, self.weight.tanh(), stride=2, padding=(1, 0)),
            F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
            F.avg_pool1d(line, 2) + F.max_pool1d(line, 2),
            F.avg_pool3d(volume, 2) + F.max_pool3d(volume, 2),
            F.adaptive_avg_pool2d(x, (2, 4)),
            F.interpolate(x, size=(7, 9), mode="bilinear", align_corners=True),
            F.interpolate(x, size=(7, 9), mode="bicubic"),
            F.interpolate(line, scale_factor=2, mode="linear"),
            self.rnn(line)[0],
        )
