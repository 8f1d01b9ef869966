"""Modules to script or trace, and ways to save, edit and compare them."""

import enum
import warnings
import zipfile
from typing import Any, NamedTuple, Optional

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import rnn
from torch.utils import _pytree as pytree

import graphwright as gw


def save(module, path, *example, freeze=False):
    """Script ``module``, or trace it if there is an example."""
    with warnings.catch_warnings(action="ignore"):
        module = module.eval() if isinstance(module, nn.Module) else module
        made = torch.jit.trace(module, example) if example else torch.jit.script(module)
        torch.jit.save(torch.jit.freeze(made) if freeze else made, str(path))
    return path


def edited(path, change, suffix=".py"):
    """Apply ``change`` to the text of the members that end in ``suffix``."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            if name.endswith(suffix):
                content = change(content.decode("latin-1")).encode("latin-1")
            archive.writestr(name, content)
    return path


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def assert_same(path, calls, engine="numpy", **options):
    """A stream gives what torch gives for each of ``calls`` in turn. Returns the graph."""
    graph = gw.load(path, **options)
    stream = gw.compile(graph, engine=engine).stream()
    with warnings.catch_warnings(action="ignore"):
        model = torch.jit.load(str(path)).eval()
    for inputs in calls:
        given = {k: torch.tensor(x) if np.ndim(x) else x for k, x in inputs.items()}
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            result = model(**given, **options.get("fix", {}))
        expected = [
            torch.as_tensor(y, dtype=torch.float64 if type(y) is float else None).numpy()
            for y in pytree.tree_leaves(result)
            if y is not None
        ]
        actual = stream.run({name: np.asarray(x) for name, x in inputs.items()})
        for got, wanted in zip(actual.values(), expected, strict=True):
            np.testing.assert_allclose(got, wanted, 1e-4, 1e-5, strict=True)
    return graph


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4)
        self.norm.running_mean.normal_()

    def forward(self, x):
        return torch.relu(x + self.norm(self.conv(x)))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3)
        self.blocks, self.head = nn.Sequential(Block(), Block()), nn.Linear(4, 5)

    def forward(self, x):
        x = F.interpolate(self.blocks(self.stem(x)), scale_factor=2.0, mode="bilinear")
        return self.head(F.adaptive_avg_pool2d(x, 1).view(x.size(0), -1))


class Flow(nn.Module):
    def forward(self, x: Tensor, turns: int, gain: float, negate: bool):
        assert x.size(0) < 9, "too many rows"
        rows, count = [], 0
        for turn in range(turns):
            if turn == 1:
                continue
            rows.append(x[turn % x.size(0)] * gain)
        while x.abs().sum() < 100:
            x = x * 2
            count += 1
            if count > 3:
                break
        for i in range(x.size(0) - 1, 0, -2):
            x[i] += 1
        return {"rows": torch.stack(rows), "x": -x if negate else x}, count / 2, count > 2


class Mode(enum.Enum):
    PLAIN = 1
    DOUBLE = 2


class Pair(NamedTuple):
    values: Tensor
    count: int


class Box:
    def __init__(self, content: Tensor):
        self.content = content

    def scaled(self, factor: float = 3.0):
        return self.content * factor


class Restored(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift = torch.arange(3.0)

    def forward(self, x):
        return x + self.shift

    @torch.jit.export
    def __getstate__(self):
        return self.shift, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[Tensor, bool]):
        self.shift, self.training = state[0] * 2, state[1]


def halve(x):
    return x / 2


def double_input(module, given: tuple[Tensor]) -> tuple[Tensor]:
    return (given[0] * 2,)


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.mode, self.weights, self.table = Mode.DOUBLE, [0.5, 1.5], {"a": 1, "b": 2}
        self.heads = nn.ModuleDict({"from": nn.Linear(3, 3), "a-b": Restored()})
        self.heads["from"].register_forward_pre_hook(double_input)
        self.register_forward_pre_hook(double_input)

    def forward(self, x: Tensor):
        with torch.no_grad():
            for head in self.heads.values():
                x = head(x)
        if self.mode == Mode.DOUBLE:
            x = Box(x).scaled() * self.mode.value
        for index, weight in enumerate(self.weights):
            x = x * weight + index + self.table["b"]
        sizes = [size * 2 for size in x.shape]
        sizes += [int(round(1.25 * len(sizes)) * 1.0) + sizes[0] // 3]
        del sizes[0]
        anything: Any = sizes
        if torch.jit.isinstance(anything, list[int]):
            x = x.clamp(max=float("inf")) + max(anything) + 2 ** sizes[0]
        x = torch.jit.wait(torch.jit.fork(halve, x)).to(torch.device("cpu"), torch.float64)
        x[x > 40] = -1.0
        best: Optional[Tensor] = None  # noqa: UP045
        if x.sum() > 0:
            best = x.max()
        return Pair(x if best is None else x - best, len(f"{sizes[0]}")), torch.tensor(sizes)


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(3, 4, 2, bidirectional=True), nn.GRU(8, 2, batch_first=True)

    def forward(self, x: Tensor, lengths: Tensor):
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        y, (last, _) = self.lstm(packed)
        padded, _ = rnn.pad_packed_sequence(y, batch_first=True, padding_value=0.5)
        return self.gru(padded)[0], last


class Encoder(nn.Module):
    def __init__(self, **settings):
        super().__init__()
        layer = nn.TransformerEncoderLayer(8, 2, 16, **settings)
        self.encoder = nn.TransformerEncoder(
            layer, 2, enable_nested_tensor="norm_first" not in settings
        )
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x: Tensor, padding: Tensor):
        x = self.encoder(x, src_key_padding_mask=padding)
        return self.attention(x, x, x)


class Streaming(nn.Module):
    """It keeps each kind of state, and writes three attributes that are no state."""

    hidden: Optional[tuple[Tensor, Tensor]]  # noqa: UP045

    def __init__(self):
        super().__init__()
        self.cell, self.hidden, self.calls = nn.LSTMCell(3, 2), None, 0
        self.past, self.last = torch.zeros([0]), torch.zeros(1)
        self.register_buffer("total", torch.ones(3))
        self.has_warned, self.scales = False, [torch.ones(1)]

    def forward(self, x: Tensor):
        if not self.has_warned:
            warnings.warn("this keeps state", stacklevel=2)
            self.has_warned = True
        self.scales = [scale.to(x.dtype) for scale in self.scales]
        x = x * self.scales[0]
        self.calls += 1
        if self.calls % 3 == 0:
            self.hidden, self.past = None, torch.zeros([0])
        hidden = self.cell(x, self.hidden)
        self.hidden, self.last = hidden, x
        self.total[1:] += x.sum()
        self.past = torch.cat([self.past, x.unsqueeze(1)], 1)
        return hidden[0] + self.past.mean(), self.total * 1


class Nested(nn.Module):
    def forward(
        self,
        images: list[Tensor],
        batch: dict[str, Tensor],
        mode: str,
        mask: Optional[Tensor] = None,  # noqa: UP045
        power: int = 2,
    ):
        y = (images[0] - images[1] * batch["gain"]) ** power
        return y if mask is None or mode != "masked" else y * mask


class Remembering(nn.Module):
    """Its first call fills in a text. Unless it ``is_idle``, later calls differ by that."""

    def __init__(self, is_idle):
        super().__init__()
        self.kind, self.is_idle = "", is_idle

    def forward(self, x):
        if self.kind == "":
            self.kind = "double"
            x = x if self.is_idle else -x
        return x * 2 if self.kind == "double" else x
