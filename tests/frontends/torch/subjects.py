"""Modules whose behaviour one trace does not show. Both tracers read this file."""

import functools

import torch
import torch.nn.functional as F
from torch import nn

TOTALS = {"calls": 0}


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Sequential(nn.Linear(4, 5), nn.ReLU(True), nn.Dropout(), nn.Linear(5, 3))

    def forward(self, x):
        return F.softmax(self.head(x.mean(1, keepdim=True).squeeze()).float() * 2, dim=-1)


class Score(nn.Module):
    def forward(self, x):
        return x.sum((1, 2), keepdim=True).squeeze().sigmoid()


class NamedSqueeze(nn.Module):
    def forward(self, x):
        return x[:, :1].squeeze(0) + 1


class SqueezeThenSoftmax(nn.Module):
    def forward(self, x):
        return x[:, 0].squeeze().softmax(0)


class SqueezeThenRank(nn.Module):
    def forward(self, x):
        y = x[:, 0].squeeze()
        return y * y.dim()


class SqueezeThenView(nn.Module):
    def forward(self, x):
        return x[:, 0].squeeze().view(-1, 4)


class SqueezeThenBroadcast(nn.Module):
    def forward(self, x):
        return x[:, 0].squeeze() + x[:, 1]


class WriteAfterContiguous(nn.Module):
    def forward(self, x):
        y = x[:, 0] + 1
        y.t().contiguous().add_(10)
        return y


class WriteAfterReshape(nn.Module):
    def forward(self, x):
        y = x[:, 0] + 1
        flat = y.t().reshape(-1)
        y.mul_(2)
        return flat


class WriteToAnyCopy(nn.Module):
    def forward(self, x):
        y = x + 1
        return y.transpose(1, 2).contiguous().add_(10).sum(1) + y.sum(2)


class Chunks(nn.Module):
    def forward(self, x):
        return sum(part.sum(0) + 1 for part in x.chunk(3))


class Limited(nn.Module):
    def forward(self, x):
        if x.shape[0] > 4:
            raise ValueError(LONG_MESSAGE)
        return x + 1


LONG_MESSAGE = (
    'rows: at most 4 of "them" fit, 100% {} \\ é; ' + "and this goes on for a while, " * 4
)


class Average(nn.Module):
    last = None

    def forward(self, x):
        self.last = x * 1.0 if self.last is None else 0.9 * self.last + 0.1 * x
        return self.last


class Warmup(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = 0

    def forward(self, x):
        self.steps += 1
        return x * 2 if self.steps > 1000 else x + 1


class History(nn.Module):
    def __init__(self):
        super().__init__()
        self.seen = []

    def forward(self, x):
        self.seen.append(x)
        return torch.stack(self.seen).mean(0)


class FirstInput(nn.Module):
    def __init__(self):
        super().__init__()
        self.cache = {}

    def forward(self, x):
        return x - self.cache.setdefault("offset", x.mean())


class Global(nn.Module):
    def forward(self, x):
        TOTALS["calls"] += 1
        return x * TOTALS["calls"]


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = None

    def forward(self, x):
        if self.table is None:
            self.table = torch.arange(4.0).sin()
        self.kept = x + self.table + ramp()
        return self.kept


@functools.cache
def ramp():
    return torch.arange(4.0)


class Encoder(nn.Module):
    mask_check = True

    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(4), mask_check=self.mask_check)

    def forward(self, x, ids):
        return self.encoder(x, src_key_padding_mask=ids == 0)


class UncheckedEncoder(Encoder):
    mask_check = False
