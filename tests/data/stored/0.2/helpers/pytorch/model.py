"""A PyTorch model. Its weights are in model.safetensors, beside this file.

Inputs:
    x: float32[rows, 2]
    image: float32[1, 1, height, width]
    steps: float32[time, 3, 2]
    lengths: int32[3]
    index: int64[1, 2]
    size: int64[2]

Outputs:
    quantised: float32[?, 2]
    projected: float32[?, 2]
    logs: float32[?, 2]
    sums: float32[?, 2]
    picked: float32[1, 2]
    scattered: float32[?, 2]
    product: float32[]
    reversed: float32[?, ?]
    wrapped: float32[?, ?]
    reshaped: float32[?, ?]
    nearest: float32[1, 1, ?, ?]
    blended: float32[1, 1, ?, ?]
    states: float32[?, 1, 3, 1]

Usage:
    from model import load
    model = load()
    outputs = model(*inputs)
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

# The name, dtype and sizes of each, as the original model has them.
INPUTS = [
    ("x", "float32", ["rows", 2]),
    ("image", "float32", [1, 1, "height", "width"]),
    ("steps", "float32", ["time", 3, 2]),
    ("lengths", "int32", [3]),
    ("index", "int64", [1, 2]),
    ("size", "int64", [2]),
]
OUTPUTS = [
    ("quantised", "float32", [None, 2]),
    ("projected", "float32", [None, 2]),
    ("logs", "float32", [None, 2]),
    ("sums", "float32", [None, 2]),
    ("picked", "float32", [1, 2]),
    ("scattered", "float32", [None, 2]),
    ("product", "float32", []),
    ("reversed", "float32", [None, None]),
    ("wrapped", "float32", [None, None]),
    ("reshaped", "float32", [None, None]),
    ("nearest", "float32", [1, 1, None, None]),
    ("blended", "float32", [1, 1, None, None]),
    ("states", "float32", [None, 1, 3, 1]),
]


class QuantizedLinear(nn.Module):
    """A Linear with 8-bit weights, which rounds its whole input to 256 levels."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(inputs, outputs, dtype=torch.int8))
        self.register_buffer("zero_point", torch.zeros(outputs, dtype=torch.int8))
        self.register_buffer("scale", torch.ones(outputs))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        low, high = x.amin().clamp(max=0), x.amax().clamp(min=0)
        step = torch.where(high == low, 1.0, (high - low) / 255)
        zero = torch.round(-low / step).clamp(0, 255)
        levels = (torch.round(x / step) + zero).clamp(0, 255) - zero
        # In float64 the sums are exact, as they are in the original's int32.
        sums = levels.double() @ (self.weight.double() - self.zero_point.double())
        y = sums.to(x.dtype) * (step * self.scale)
        return y if self.bias is None else y + self.bias


class TransposedLinear(nn.Module):
    """nn.Linear with the weight stored as the original has it: (inputs, outputs)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs) * 0.02)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight.t(), self.bias)


def first_if_single(x: Tensor, dim: int, new_size: int) -> Tensor:
    """Prepare `x` for a resize that, if it leaves one item along `dim`, takes the first."""
    return x.narrow(dim, 0, 1).expand_as(x) if new_size == 1 else x


def from_start(index: Tensor, size: int) -> Tensor:
    """Indices counted from the start, where negative ones counted from the end."""
    return torch.where(index < 0, index + size, index)


def log_softmax(x: Tensor, dim: int) -> Tensor:
    """As torch's, which however rounds log-probabilities near zero to zero."""
    x = x - x.amax(dim, keepdim=True)
    top = (x == 0).to(x.dtype)
    rest = (x.exp() - top).sum(dim, keepdim=True) + (top.sum(dim, keepdim=True) - 1)
    return x - rest.log1p()


def pad_axes(x: Tensor, pads: list, dims: list | None, mode: str, value=0) -> Tensor:
    """Pad with every start listed before every end. Negative amounts crop first."""
    for i, dim in enumerate(range(x.ndim) if dims is None else dims):
        before, after = pads[i], pads[i + len(pads) // 2]
        size = x.shape[dim] + min(before, 0) + min(after, 0)
        cut, before, after = max(-before, 0), max(before, 0), max(after, 0)
        if mode == "constant":
            x = nn.functional.pad(x.movedim(dim, -1), (before, after), value=value)
            x = x.movedim(-1, dim).narrow(dim, cut, before + size + after)
        else:
            index = torch.arange(-before, size + after, device=x.device)
            if mode == "circular":
                index = index % size
            elif mode == "reflect" and size > 1:
                index = size - 1 - (index % (2 * size - 2) - size + 1).abs()
            x = x.index_select(dim, cut + index.clamp(0, size - 1))
    return x


def reduce_axes(reduce, x: Tensor, dims: list, keepdim: bool = False) -> Tensor:
    """Reduce each of these axes in turn, and none if the list is empty."""
    for dim in sorted({dim % x.ndim for dim in dims}, reverse=True):
        x = reduce(x, dim, keepdim=keepdim).to(x.dtype)
    return x


def reshape_keeping(x: Tensor, sizes: list) -> Tensor:
    """Reshape, where a size of 0 keeps the size that the axis has."""
    return x.reshape([x.shape[i] if n == 0 else n for i, n in enumerate(sizes)])


def resize_nearest(x: Tensor, size: tuple[int, ...]) -> Tensor:
    """As `F.interpolate(x, size)`, but a point on the edge of a pixel rounds as in ONNX Runtime."""
    for dim, count in enumerate(size, start=2):
        scale = torch.tensor(count, dtype=torch.float32) / x.shape[dim]
        index = (torch.arange(count, dtype=torch.float32) / scale).long()
        x = x.index_select(dim, index.clamp(max=x.shape[dim] - 1).to(x.device))
    return x


def run_packed(layer: nn.RNNBase, x: Tensor, lengths: Tensor, state=None):
    """Run a recurrent layer on padded sequences. One of no length gives zeros."""
    if ((lengths < 0) | (lengths > len(x))).any():
        raise ValueError("sequence_lens must be from 0 to the number of steps")
    counts = lengths.clamp(min=1).cpu()
    packed = nn.utils.rnn.pack_padded_sequence(x, counts, enforce_sorted=False)
    packed, state = layer(packed, state)
    y, _ = nn.utils.rnn.pad_packed_sequence(packed, total_length=len(x))
    empty = (lengths == 0)[:, None]
    if isinstance(state, tuple):
        state = tuple(part.masked_fill(empty, 0) for part in state)
    else:
        state = state.masked_fill(empty, 0)
    return y.masked_fill(empty, 0), state


def scatter_slices(x: Tensor, index: Tensor, updates: Tensor, reduce: str) -> Tensor:
    """Combine updates with the slices of x that the last axis of index names."""
    depth = index.shape[-1]
    rows = x.flatten(0, depth - 1)
    places = torch.arange(rows.shape[0], device=x.device).reshape(x.shape[:depth])
    updates = updates.reshape(index[..., 0].numel(), *rows.shape[1:])
    places = places[index.unbind(-1)].reshape([-1] + [1] * (rows.ndim - 1))
    rows = rows.scatter_reduce(0, places.expand_as(updates), updates, reduce)
    return rows.reshape(x.shape)


def shift_in(x: Tensor, dim: int, value: int) -> Tensor:
    """Move the items one place along an axis, with this value in the first place."""
    first = torch.full_like(x.narrow(dim, 0, min(x.shape[dim], 1)), value)
    return torch.cat([first, x], dim).narrow(dim, 0, x.shape[dim])


def slice_axes(x: Tensor, starts: list, ends: list, dims=None, steps=None) -> Tensor:
    """Slice several axes, with steps of either sign."""
    for i, start in enumerate(starts):
        dim = i if dims is None else dims[i]
        step = 1 if steps is None else steps[i]
        x, end = x.movedim(dim, 0), ends[i]
        if step < 0:
            start = max(start, -x.shape[0])
            x, start, end, step = x.flip(0), -1 - start, -1 - end, -step
        x = x[start : end : min(step, x.shape[0] + 1)].movedim(0, dim)
    return x


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.small = QuantizedLinear(2, 2, bias=False)
        self.dense = TransposedLinear(2, 2)
        self.register_buffer("places", torch.tensor([[0], [0]]))
        self.news = nn.Parameter(torch.randn(2, 2) * 0.02)
        self.register_buffer("first", torch.tensor([0]))
        self.register_buffer("ones", torch.tensor([1, 1]))
        self.lstm = nn.LSTM(2, 1, bias=False)

    def forward(
        self,
        x: Tensor,
        image: Tensor,
        steps: Tensor,
        lengths: Tensor,
        index: Tensor,
        size: Tensor,
    ) -> tuple[Tensor, ...]:
        quantised = self.small(x)
        projected = self.dense(x)
        logs = log_softmax(x, -1)
        sums = shift_in(x, 0, 0).cumsum(0)
        picked = x.gather(0, from_start(index, x.shape[0]))
        scattered = scatter_slices(x, self.places, self.news, "amax")
        product = reduce_axes(torch.prod, x, [0, 1])
        y = slice_axes(x, size[self.first].tolist(), [-100], dims=[0], steps=[-1])
        wrapped = pad_axes(x, [1, 3, 2, 0], None, "circular")
        x = reshape_keeping(x, (size - size).tolist())
        joined = torch.cat([self.ones, size])
        nearest = resize_nearest(image, (joined.tolist()[2], joined.tolist()[3]))
        size = joined.tolist()[2]
        size_1 = joined.tolist()[3]
        y_1 = first_if_single(first_if_single(image, 2, size), 3, size_1)
        blended = F.interpolate(
            y_1, size=(size, size_1), mode="bilinear", align_corners=False
        )
        states = run_packed(self.lstm, steps, lengths)[0].unsqueeze(1)
        return (
            quantised,
            projected,
            logs,
            sums,
            picked,
            scattered,
            product,
            y,
            wrapped,
            x,
            nearest,
            blended,
            states,
        )


def load() -> Model:
    """The model with its trained weights, in eval mode."""
    with torch.device("meta"):
        model = Model()
    weights = load_file(Path(__file__).with_name("model.safetensors"))
    # Mapped weights would change with their file.
    weights = {key: weight.clone() for key, weight in weights.items()}
    model.load_state_dict(weights, assign=True)
    return model.eval()
