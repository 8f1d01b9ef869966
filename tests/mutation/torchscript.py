"""Writes sound TorchScript files into a folder. It runs apart, since it imports torch."""

import sys
from pathlib import Path

import torch
from torch import nn

from tests.frontends.torch.script import scripted


class Around(nn.Module):
    """Tracing this keeps the scripted code inside it, and records the input's shape."""

    def __init__(self, inner, *arguments):
        super().__init__()
        self.inner, self.arguments = torch.jit.script(inner.eval()), arguments

    def forward(self, x):
        return self.inner(x, *self.arguments)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.calls = nn.GRUCell(3, 3), 0

    def forward(self, x):
        self.calls += 1
        rows = []
        for turn in range(x.size(0)):
            x = self.cell(x) if x.sum() > turn else x * self.calls
            rows.append(x)
        return torch.stack(rows)


if __name__ == "__main__":
    torch.manual_seed(0)
    folder = Path(sys.argv[1])
    scripted.save(scripted.Classifier(), folder / "traced.pt", torch.ones(2, 3, 8, 8))
    scripted.save(Around(Counting()), folder / "scripted.pt", torch.ones(2, 3))
    scripted.save(Around(scripted.Restored()), folder / "restored.pt", torch.ones(2, 3))
