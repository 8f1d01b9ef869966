"""Modules that keep state in the ways that people write it. Each takes (batch, steps, 4)."""

import torch
from torch import nn


class InPlace(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.arange(4.0))
        self.count = torch.zeros((), dtype=torch.int64)

    def forward(self, x):
        self.total.add_(x.mean((0, 1)))
        self.count += 1
        return x + self.total / self.count


class Replaced(nn.Module):
    """Its buffer gains the batch in the first call."""

    def __init__(self):
        super().__init__()
        self.register_buffer("peak", torch.full((4,), -torch.inf))

    def forward(self, x):
        self.peak = torch.maximum(self.peak, x.amax(1))
        return {"scaled": x - self.peak[:, None], "peak": self.peak}


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, batch_first=True)
        self.hidden = None

    def forward(self, x):
        y, self.hidden = self.lstm(x, self.hidden)
        return y


class Cache:
    keys = None


class Growing(nn.Module):
    def __init__(self):
        super().__init__()
        self.caches = [Cache()]

    def forward(self, x):
        cache = self.caches[0]
        cache.keys = x * 1 if cache.keys is None else torch.cat([cache.keys, x], 1)
        return (x @ cache.keys.transpose(1, 2)).softmax(-1) @ cache.keys


class Average(nn.Module):
    """No first value makes its first call like the others."""

    last = None

    def forward(self, x):
        mean = x.mean(1)
        self.last = mean if self.last is None else 0.9 * self.last + 0.1 * mean
        return self.last, x * 2


class Calibrated(nn.Module):
    def __init__(self):
        super().__init__()
        self.is_ready, self.cache = False, {}

    def forward(self, x):
        if not self.is_ready:
            self.cache["offset"], self.is_ready = x.mean(), True
        return x - self.cache["offset"]


class Position(nn.Module):
    def __init__(self):
        super().__init__()
        self.offset, self.gain, self.table = 5, 1.0, None

    def forward(self, x):
        if self.table is None:
            self.table = torch.arange(4.0).cos()
        y = x * self.gain + (torch.arange(x.shape[1]) + self.offset)[:, None] * self.table
        self.offset += x.shape[1]
        self.gain *= 0.9
        return y


class Delay(nn.Module):
    """Its input comes out only after more calls than are run while tracing."""

    def __init__(self):
        super().__init__()
        self.line = [torch.zeros(4) for _ in range(5)]

    def forward(self, x):
        self.line.append(x.mean((0, 1)))
        return x + self.line.pop(0)


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleList([Replaced(), InPlace()])

    def forward(self, x):
        return self.parts[1](self.parts[0](x)["scaled"])


class Late(nn.Module):
    """It writes ``anchor`` only on a branch that its first calls do not take."""

    def __init__(self):
        super().__init__()
        self.steps, self.anchor = 0, torch.zeros(4)

    def forward(self, x):
        self.steps += 1
        if self.steps == 5:
            self.anchor = x.mean((0, 1))
        return x - self.anchor


class Rare(nn.Module):
    """No drawn input makes it write."""

    def __init__(self):
        super().__init__()
        self.anchor = torch.zeros(4)

    def forward(self, x):
        if x[0, 0, 0] == 7:
            self.anchor = x.mean((0, 1))
        return x - self.anchor


class Regrown(InPlace):
    """Beside its state, it has a table that it builds again for a longer input."""

    def __init__(self):
        super().__init__()
        self.table = torch.arange(100.0).sin()

    def forward(self, x):
        if x.shape[1] > len(self.table):
            self.table = torch.arange(x.shape[1]).float().sin()
        return super().forward(x) + self.table[: x.shape[1], None]


class Learning(nn.Module):
    def __init__(self):
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(4))

    def forward(self, x):
        self.bias.data.add_(x.mean((0, 1)))
        return x + self.bias


class Scratch(nn.Module):
    """Nothing that it writes is read by a later call."""

    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.ones(4))
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        self.scale.copy_(x.abs().amax((0, 1)))
        return x / self.scale


class Switched(nn.Module):
    def forward(self, x, training, h, scale: torch.Tensor):
        h = h + x.mean(1) * scale.exp()
        return (x * 0 if training else x + h[:, None]), h


class Ring(Scratch):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.ones(2, 4))
        self.register_buffer("bias", torch.ones(4))

    def forward(self, x):
        self.rows[1] = self.rows[0]
        self.rows[0].add_(x.mean((0, 1)))
        return super().forward(x) + self.rows[1] + self.bias
