"""Operators that search, count, pool and scan: by both tracers, on each target, at free sizes."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._higher_order_ops import associative_scan, scan
from torch._higher_order_ops import map as map_rows

import graphwright as gw
from graphwright.errors import GraphwrightError
from graphwright.runtime import torch as ours
from tests.runtime.tensors.call_tables import rows
from tests.support.routes import NUMPY_SOURCE, ROUND_TRIP, ROUTES, prepare

EVERY_ROUTE = (*ROUTES, NUMPY_SOURCE, ROUND_TRIP)

# x has ties, n has NaNs and infinities too, and i holds the integers below 4. Each has 6 columns.
FAMILIES = {
    "running": """
        n.cummax(0); n.cummin(1); i.cummax(0); (x > 0).cummin(0); x[:0].cummax(0); x[0, 0].cummin(0)
    """,
    "searching": """
        torch.searchsorted(x[:, 0].sort().values, n)
        torch.bucketize(n, x[0].sort().values, right=True)
        torch.searchsorted(x.t().sort().values, n.t(), side="right", out_int32=True)
        torch.searchsorted(x, n, sorter=x.argsort()); torch.searchsorted(x[:0, 0], x)
        torch.searchsorted(i[:, 0].sort().values, 1.5); n.frexp(); (n * 1e-40).frexp()
        n.nextafter(x.flip(1)) - n
    """,
    "counting": """
        n.histc(5, -1, 2); x.histc(4); (x * 0).histc(3); x[:0].histc(2); i.float().histc(4, 0, 3)
        i.flatten().bincount(); i[:, 0].bincount(x[:, 0], 7); i[:0, 0].bincount(minlength=2)
    """,
    "histograms": """
        x.histogram(4); x[:0].histogram(2); x.histogram(torch.tensor([-1, 0, 0.5, 2]))
        x.histogram(3, range=(-1.0, 2.0), weight=x.abs() + 1, density=True)
        torch.histogramdd(x[:, :2], [2, 3])[0]; i[:, 0].bincount(minlength=i.shape[0] * 2)
    """,
    "distinct": """
        n.unique(return_counts=True); x[:0].unique()
        i.unique(return_inverse=True, return_counts=True)
        (i[:, :2] // 2).unique(dim=0, return_inverse=True, return_counts=True)
        i.unique_consecutive(return_inverse=True, return_counts=True); x[:0].unique_consecutive()
        (i[:, :2] // 3).unique_consecutive(return_counts=True, dim=0)
        i.nonzero_static(size=9, fill_value=-2); x[0].masked_select(x > 0)
    """,
    "ranks": """
        x.mode(1); i.mode(0, True).values; n.nanmedian(); n.nanmedian(0).values
        x.nanmedian(1, True); i.nanmedian(0); x[0, 0].kthvalue(1)
        x.quantile(0.3); n.clamp(-9, 9).nanquantile(0.6, 0)
        n.clamp(-9, 9).quantile(torch.tensor([0, 0.5, 0.8]), 1, True)
        x.quantile(0.5, 0, interpolation="nearest"); x.quantile(0.5, 1, interpolation="midpoint")
    """,
    "bags": """
        F.embedding_bag(i, table); F.embedding_bag(i, table, mode="max", padding_idx=-1)
        F.embedding_bag(i, table, mode="sum", per_sample_weights=x, padding_idx=0)
        F.embedding_bag(i[:, :3], n[0, :4, None].expand(4, 2), mode="max")
        F.embedding_bag(i.flatten(), table, torch.tensor([0, 0, 2, 6]), mode="max")
        F.embedding_bag(i[0], table, torch.tensor([0, 4, 4, 6]), include_last_offset=True)
    """,
    "scattering": """
        x.t().index_reduce(0, i[0], x.t() + 1, "amax", include_self=False); F.pdist(x, 1)
        x.index_reduce(1, i[0], x, "mean"); x.put(i[0] - 2, x[0], accumulate=True)
        F.bilinear(x[:, :2], x[:, 2:5], table[:, :2, None] * table[:, None], table[:, 0])
    """,
    "images": """
        F.adaptive_max_pool2d(n[None], (3, 4), return_indices=True)
        F.adaptive_max_pool1d(n, 1, return_indices=True)
        F.interpolate(x[None, None], (3, 4), mode="bilinear", antialias=True, align_corners=True)
        F.interpolate(x[None, None], (1, 7), mode="bicubic", antialias=True, align_corners=True)
        F.interpolate(x[None, None], None, 2.0, "bicubic", antialias=True, align_corners=True)
    """,
}


def sample(count):
    generator = torch.Generator().manual_seed(count)
    x = torch.randint(-4, 6, (count, 6), generator=generator) / 2
    odd = torch.tensor([math.nan, math.nan, math.inf, -math.inf])
    n = torch.where(torch.rand(count, 6, generator=generator) < 0.3, odd[(x * 2).long() % 4], x)
    return x, n, torch.randint(4, (count, 6), generator=generator)


def flattened(results):
    return tuple(y for x in results for y in (x if isinstance(x, tuple | list) else [x]))


def family(library, name):
    class Family(library.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = library.nn.Parameter(library.arange(12.0).reshape(4, 3).sin())

        def forward(self, x, n, i):
            names = {"torch": library, "F": library.nn.functional, "table": self.table}
            names |= {"x": x, "n": n, "i": i}
            return flattened(eval(row, names) for row in rows(FAMILIES[name]))

    return Family().eval()


def traced(module, inputs, names):
    return gw.trace(module, inputs, dynamic={name: {0: "rows"} for name in names})


def assert_right(graph, module, input_sets, routes, folder):
    with torch.no_grad():
        expected = [flattened([module(*inputs)]) for inputs in input_sets]
    for route in routes:
        (folder / route).mkdir(parents=True)
        run = prepare(graph, route, folder / route)
        for inputs, wanted in zip(input_sets, expected):
            got = run({port.name: x.numpy() for port, x in zip(graph.inputs, inputs)})
            for index, (a, b) in enumerate(zip(got, wanted, strict=True)):
                note = f"{route}, output {index}, {list(inputs[0].shape)}"
                np.testing.assert_allclose(a, b.numpy(), 1e-4, 1e-5, err_msg=note, strict=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_agrees_with_torch(name, tmp_path):
    real, input_sets = family(torch, name), [sample(count) for count in (5, 1, 9)]
    is_fixed = name == "histograms"  # torch exports these at one size only.
    graph = traced(real, input_sets[0], "" if is_fixed else "xni")
    assert_right(graph, real, input_sets[: 1 if is_fixed else None], ["numpy"], tmp_path / "export")
    graph = traced(family(ours, name), [ours.from_numpy(x.numpy()) for x in sample(4)], "xni")
    assert_right(graph, real, input_sets, EVERY_ROUTE, tmp_path)


class Experts(nn.Module):
    """Routing as transformers has it. No token goes to the last expert."""

    def __init__(self):
        super().__init__()
        self.router = nn.Linear(8, 3)
        self.up = nn.Parameter(torch.randn(4, 12, 8))
        self.down = nn.Parameter(torch.randn(4, 12, 8))

    def forward(self, x):
        shares, experts = self.router(x).softmax(-1).topk(2)
        experts, order = experts.flatten().sort()
        ends = experts.float().histc(4, 0, 3).cumsum(0, dtype=torch.int32)
        hidden = F.grouped_mm(x[order // 2], self.up.transpose(1, 2), offs=ends).tanh()
        y = F.grouped_mm(hidden, self.down, offs=ends)[order.argsort()]
        return (y.reshape(-1, 2, 8) * shares[..., None]).sum(1)


class SlicedExperts(Experts):
    """Routing by hand, with sizes that Python reads from the data."""

    def forward(self, x):
        experts, order = self.router(x).argmax(-1).sort()
        groups = x[order].tensor_split(experts.bincount(minlength=4).cumsum(0)[:3])
        y = torch.cat([F.linear(group, matrix) for group, matrix in zip(groups, self.up)])
        return y[order.argsort()]


class Scans(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(8, 8)

    def forward(self, x):
        def step(state, item):
            state = self.mix(state + item).tanh()
            return state, state.sum()

        def combine(a, b):
            return a[0] * b[0], a[1] * b[0] + b[1]

        pair = x.sigmoid(), x
        return (
            *scan(step, x.new_zeros(8), x, reverse=True),
            map_rows(lambda row, last: self.mix(row) * last, x, x.sum(0)),
            *associative_scan(combine, pair, 0, combine_mode="generic"),
            *associative_scan(combine, (x.t().sigmoid(), x.t()), 0, True, "generic"),
        )


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.bag, self.pairs = nn.EmbeddingBag(5, 3, mode="sum"), nn.Bilinear(8, 3, 2)
        self.lstm = nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True, proj_size=3)

    def forward(self, x):
        y, (h, c) = self.lstm(x[None])
        return self.pairs(x, self.bag((x.sigmoid() * 4).long())), y, h, c


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("kind", "calls"),
    [
        (Experts, ["torch.histc(", "grouped_linear("]),
        (SlicedExperts, ["torch.bincount("]),
        (Scans, ["for step in range("]),
        (Layers, ["self.bag = nn.EmbeddingBag(", "self.pairs = nn.Bilinear("]),
    ],
)
def test_a_model_agrees_with_torch(kind, calls, tmp_path):
    torch.manual_seed(0)
    model, input_sets = kind().eval(), [[torch.randn(count, 8)] for count in (7, 1, 2)]
    assert_right(traced(model, [torch.randn(5, 8)], "x"), model, input_sets, EVERY_ROUTE, tmp_path)
    source = (tmp_path / "pytorch" / "model.py").read_text()
    assert [call for call in calls if call not in source] == []


@pytest.mark.parametrize("has_end", [False, True])
def test_offsets_are_drawn_so_that_bags_verify(has_end, tmp_path):
    (tmp_path / "bags.py").write_text(
        "from torch import nn\n"
        "class Bags(nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        f"        self.bag = nn.EmbeddingBag(9, 3, include_last_offset={has_end})\n"
        "    def forward(self, ids, offsets):\n"
        "        return self.bag(ids, offsets)\n"
    )
    shapes = {"ids": "count:int64", "offsets": "bags:int64"}
    report = gw.convert(f"{tmp_path}/bags.py:Bags", tmp_path / "bags.onnx", shapes=shapes)
    assert report.status == "verified"


@pytest.mark.parametrize(
    "call", rows("(i[0] - 9).bincount(); n.histc(); x.histc(3, 2, 1); x.quantile(x[0] + 9)")
)
def test_what_torch_refuses_is_refused(call):
    names = dict(zip("xni", sample(5)))
    with pytest.raises(RuntimeError):
        eval(call, dict(names))
    with pytest.raises(GraphwrightError):
        eval(call, {name: ours.from_numpy(x.numpy()) for name, x in names.items()})
