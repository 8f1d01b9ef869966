"""Real modules whose Python depends on sizes or data: one graph is right at every size."""

import copy
import dataclasses
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import graphwright as gw
from graphwright.errors import UnsupportedError
from graphwright.frontends.torch import export
from graphwright.frontends.torch.export import capture
from graphwright.ir import check
from graphwright.runtime.containers import leaves
from tests.support.routes import ROUTES, prepare

AXES = {"x": {0: "rows", 1: "columns"}}
SHAPES = [(3, 4), (1, 1), (2, 7), (6, 6), (9, 2), (1, 5)]


class Net(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


@pytest.fixture(autouse=True)
def without_export(monkeypatch):
    def refuse(*_, **__):
        raise UnsupportedError(capture._NEEDS_DATA)

    monkeypatch.setattr(capture, "_exported", refuse)
    torch.manual_seed(0)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def assert_right(run, module, x):
    with torch.no_grad():
        expected = leaves(module(x.clone()))
    for ours, theirs in zip(leaves(run(x.numpy())), expected, strict=True):
        np.testing.assert_allclose(ours, np.asarray(theirs), 1e-4, 1e-5, strict=True)


def traced_right(function):
    module = Net(function)
    graph = export.trace(module, noise(3, 4), dynamic=AXES)
    check(graph)
    model = gw.compile(graph, "numpy")
    for shape in SHAPES:
        assert_right(model, module, noise(*shape))
        assert_right(model, module, -noise(*shape))
    return graph


def count(graph, kind):
    return sum(node.kind == kind for node in graph.walk())


def padded(x):
    if x.shape[1] % 4:
        x = F.pad(x, (0, 4 - x.shape[1] % 4))
    return x, x.shape[1]


def size_that_a_branch_returns(x):
    y, width = padded(x)
    return y.reshape(-1, width // 4, 4).sum(1) * width


def mask_or_none(x):
    return torch.ones_like(x).tril() if x.shape[0] > 1 else None


def result_of_another_kind(x):
    mask = mask_or_none(x)
    return x.exp() if mask is None else (x * mask).exp()


def scale_in_place(x):
    if x.shape[0] > x.shape[1]:
        x[0] *= 2


def write_on_one_side(x):
    y = x + 1
    row = y[0]
    scale_in_place(y)
    return y, row + 1


class Cache:
    def __init__(self, first):
        self.held, self.calls = first, []

    def extend(self, x):
        self.held = torch.cat([self.held, x])
        self.calls.append(x)
        self.held = self.held.flip(0) if x.shape[0] == 2 else self.held * 2


def assignments_on_both_sides(x):
    cache = Cache(x.sin())
    cache.extend(x)
    cache.extend(x + 1)
    return cache.held, len(cache.calls)


def take(items, x):
    return next(items) * (2 if x.shape[0] > 2 else 3)


def iterator_as_argument(x):
    items = iter([x, x.cos(), x.sin()])
    return take(items, x) + next(items)


def builtins_of_sizes(x):
    rows, columns = len(x), float(x.shape[1])
    y = x[: max(1, int(rows * 0.7)), : min(math.ceil(columns / 2), 3)]
    y = y * np.sqrt(rows) + divmod(rows, 2)[1] + (1 << rows) + (rows >> 1)
    return y / math.sqrt(columns) + int(rows / 2) + math.log(rows) + round(columns / 3)


def shrinking(x):
    while x.shape[1] > 2:
        x = x[:, ::64] + 1
    return x


def few_values(x):
    return x * [2, 3, 5][x.shape[0] % 3]


def on_data(x):
    if x.sum() > 0 and x.shape[0] > 1:
        return x[1:].exp()
    return -x


def far_threshold(x):
    return x + 1 if x.numel() == 36 or x.shape[0] // 100 > 3000 else x


def sizes_as_a_tensor(x):
    return x.sum() + torch.tensor([x.shape[0], 2 * x.shape[1]]).float()


def caught_error(x):
    try:
        return x.sum(0) if x.shape[0] > 2 else x.no_such_method()
    except AttributeError:
        return x.mean(0)


def bare_except(x):
    try:
        return padded(copy.deepcopy(x))[0] + 1
    except:  # noqa: E722
        return x


def recurrence(x):
    h = c = torch.zeros(x.shape[0])
    rows = []
    for t in range(x.shape[1]):
        c = c * 0.5 + x[:, t]
        h = torch.tanh(h - c) + t
        rows.append(h * 2)
    return torch.stack(rows, dim=1), h, rows[-1], t


def sum_from_zero(x):
    total = 0
    for row in x:
        total = total * 0.5 + row
    return total


def backwards_into_a_buffer(x):
    out, last = torch.zeros_like(x), None
    for t in reversed(range(x.shape[1])):
        last = x[:, t] if last is None else last * 0.5 + x[:, t]
        out[:, t] = last
    return out


def nested_loops(x):
    rows = [x[:1, :1]]
    for i in range(0, x.shape[0], 2):
        total = torch.zeros(1, 1)
        for j in range(x.shape[1]):
            total = total * 0.5 + x[i, j]
        rows.append(rows[-1] + total)
    return torch.cat(rows, 1)


def one_chunk(x):
    size = x.shape[1]
    return torch.cat([x[:, start : start + size] * 2 for start in range(0, size, size)], 1)


def overlapping_windows(x):
    y = torch.cat([x, x, x]).t()
    return y.as_strided((y.shape[0], 2, 2), (y.stride(0), y.stride(1), y.stride(1)))


def turned(z):
    return z * 1j if z.shape[0] > 2 else z.conj()


def spectrum(x):
    return turned(torch.fft.fft(x))[:, :3].exp().real


@pytest.mark.parametrize(
    "function",
    [
        spectrum,
        size_that_a_branch_returns,
        result_of_another_kind,
        write_on_one_side,
        assignments_on_both_sides,
        iterator_as_argument,
        builtins_of_sizes,
        shrinking,
        few_values,
        on_data,
        far_threshold,
        sizes_as_a_tensor,
        caught_error,
        bare_except,
        recurrence,
        sum_from_zero,
        backwards_into_a_buffer,
        nested_loops,
        one_chunk,
        overlapping_windows,
    ],
)
def test_a_function_is_right_at_every_size(function):
    traced_right(function)


def test_a_threshold_far_from_the_example_is_found():
    model = gw.compile(traced_right(far_threshold), "numpy")
    assert_right(model, Net(far_threshold), noise(300_100, 1))


def attend(x, mask):
    return F.scaled_dot_product_attention(x, x, x, mask, is_causal=x.shape[1] > 1 and mask is None)


def test_equal_sides_leave_no_trace():
    graph = traced_right(lambda x: attend(x[None], x @ x.T))
    assert count(graph, "If") == count(graph, "Check") == 0


def u_net(x, *layers):
    skips = []
    for down in layers[:3]:
        skips.append(x)
        x = down(x)
    for up in layers[3:]:
        x, skip = up(x), skips.pop()
        if x.shape[-2:] != skip.shape[-2:]:
            x = F.interpolate(x, skip.shape[-2:])
        x = x + skip
    return x


@pytest.mark.parametrize("route", ["pytorch", "onnx"])
def test_an_if_holds_only_what_differs(route, tmp_path):
    kinds = [nn.Conv2d] * 3 + [nn.ConvTranspose2d] * 3
    module = Net(u_net, *(kind(2, 2, 2, 2) for kind in kinds))
    graph = gw.trace(module, noise(1, 2, 16, 16), dynamic={"x": {2: "height", 3: "width"}})
    assert (count(graph, "If"), count(graph, "ConvTranspose")) == (3, 3)
    run = prepare(graph, route, tmp_path)
    for size in ((16, 24), (9, 16), (23, 31)):
        assert_right(lambda x: run({"x": x}), module, noise(1, 2, *size))


def test_verification_finds_the_sizes_for_each_side(tmp_path):
    def function(x):
        y = size_that_a_branch_returns(x)
        return y.exp() if x.shape[0] % 7 == 6 or y.shape[1] % 9 == 5 else y

    verdict = gw.convert(Net(function), tmp_path / "m.gw", shapes={"x": "rows,columns"})
    assert verdict.status == "verified"


@pytest.mark.parametrize("route", ROUTES)
def test_a_loop_runs_on_every_route(route, tmp_path):
    graph = export.trace(module := Net(recurrence), noise(3, 4), dynamic=AXES)
    run = prepare(graph, route, tmp_path)
    for shape in SHAPES[:3]:
        assert_right(lambda x: run({"x": x}), module, noise(*shape))


def counted(x):
    total, turns = x[0], 0
    for row in x:
        total, turns = total + row, turns + 1
    return total / turns


def measured(x):
    rows = []
    for t in range(x.shape[0]):
        rows.append(x[t] * 2)
    return torch.stack(rows).sum(0) / len(rows)


def delayed(x):
    old = older = torch.zeros(x.shape[1])
    for row in x:
        old, older = row + older, old
    return old


def first_row(x):
    rows = []
    for row in x:
        rows.append(row * 2)
    return rows[1] + rows[0]


def reversed_rows(x):
    rows = []
    for row in x:
        rows.append(row * 2)
    return torch.stack(rows[::-1])


def third_last_row(x):
    rows = [x[0] + 1, x[0] + 2]
    for row in x:
        rows.append(row * 2)
    return rows[-3]


def left_early(x):
    total = x[0]
    for row, weight in zip(x, (1, 2)):
        total = total + row * weight
    return total


@pytest.mark.parametrize(
    "function",
    [
        counted,
        measured,
        delayed,
        first_row,
        reversed_rows,
        third_last_row,
        left_early,
        lambda x: sum(x[t] for t in range(len(x))),
        lambda x: x + torch.ones(3, 1),
        lambda x: x.view(3, -1, 1) + np.zeros(x.shape[0]).size,
    ],
)
def test_the_line_that_fixes_a_size_is_named(function):
    message = r"(?s)rows \(axis 0 of x\) cannot be symbolic.* at 3\n.*test_paths\.py:\d+: \w"
    with pytest.raises(UnsupportedError, match=message):
        gw.trace(Net(function), noise(3, 4), dynamic=AXES)


def limited(x):
    if x.shape[0] > 5:
        raise ValueError("too many rows")
    return x + 1


def test_a_side_that_raises_is_a_check(tmp_path):
    options = {"shapes": {"x": "rows,4"}, "data": {"x": noise(3, 4).numpy()}}
    verdict = gw.convert(Net(limited), tmp_path / "m.gw", **options)
    assert verdict.status == "verified"
    assert "traced with PyTorch's dispatcher" in verdict.details
    with pytest.raises(gw.GraphwrightError, match="needs rows <= 5: too many rows"):
        gw.compile(tmp_path / "m.gw", "numpy")(noise(6, 4).numpy())


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.shape[0] < 5 else torch.from_numpy(x.numpy()),
        lambda x: x if x.shape[0] < 5 else (x, x),
        lambda x: x * np.ones(x.shape[0] // 5 + 1).size,
    ],
)
def test_sizes_that_are_lost_are_told(function, tmp_path):
    module, x = Net(function), noise(3, 4)
    with pytest.warns(UserWarning, match=r"test_paths\.py:\d+ needs rows"):
        model = gw.compile(gw.trace(module, x, dynamic=AXES), "numpy")
    assert_right(model, module, noise(4, 2))
    with pytest.raises(gw.GraphwrightError, match="needs rows"):
        model(noise(5, 4).numpy())
    verdict = gw.convert(module, tmp_path / "m.gw", shapes={"x": "rows,4"})
    assert verdict.status == "partly verified"


def same_or_copy(x):
    return x if x.shape[0] > 2 else x * 1.5


def twice_or_cloned(x):
    y = x * 2
    return y, y if x.shape[0] > 2 else y.clone()


@pytest.mark.parametrize("pair", [lambda x: (x, same_or_copy(x)), twice_or_cloned])
def test_a_write_that_reaches_a_tensor_on_one_side_only_is_refused(pair):
    def function(x):
        kept, written = pair(x + 1)
        written.add_(1)
        return kept * 2

    with pytest.raises(UnsupportedError, match="in-place write"):
        gw.trace(Net(function), noise(3, 4), dynamic=AXES)


def test_tracing_leaves_the_code_as_it_was():
    code, names = padded.__code__, set(globals())
    traced_right(lambda x: builtins_of_sizes(size_that_a_branch_returns(x)))
    assert (padded.__code__, vars(padded), set(globals())) == (code, {}, names)


def test_a_cut_keeps_both_sides():
    def function(x, first, second):
        return second(first(padded(x)[0].sum(1, keepdim=True)))

    module = Net(function, nn.Linear(1, 2), nn.Linear(2, 2))
    graph = gw.load(module, shapes={"x": "rows,columns"}, outputs=["parts.0"])
    module.parts[1] = nn.Identity()
    for shape in SHAPES:
        assert_right(gw.compile(graph, "numpy"), module, noise(*shape))


@dataclasses.dataclass
class Result:
    doubled: torch.Tensor
    parts: tuple


@pytest.mark.parametrize("dynamic", [None, AXES])
def test_a_dataclass_gives_an_output_for_each_field(dynamic, monkeypatch):
    monkeypatch.undo()
    module = Net(lambda x: Result(x * 2, (x + 1, None)))
    graph = gw.trace(module, noise(3, 4), dynamic=dynamic)
    assert graph.output_names == ["doubled", "parts_0"]
    assert_right(gw.compile(graph, "numpy"), module, noise(3, 4))


@pytest.mark.parametrize(
    "axes", [[{0: "n"}, {"key": {0: "n"}}], {0: "n"}, ({-2: "n"}, {0: "n"})], ids=str
)
def test_dynamic_is_nested_like_its_value(axes):
    module = Net(lambda x: x[0] + x[1]["key"])
    graph = gw.trace(module, ([noise(3, 4), {"key": noise(3, 4)}],), dynamic={"x": axes})
    assert [str(value.type) for value in graph.inputs] == ["float32[n, 4]"] * 2


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_a_transformer_takes_a_causal_mask_of_any_length():
    def function(x, net):
        return net(x, x, tgt_mask=nn.Transformer.generate_square_subsequent_mask(x.shape[0]))

    module = Net(function, nn.Transformer(8, 2, 1, 1, 16)).eval()
    model = gw.compile(gw.trace(module, noise(3, 2, 8), dynamic=AXES), "numpy")
    for shape in SHAPES[:3]:
        assert_right(model, module, noise(*shape, 8))
