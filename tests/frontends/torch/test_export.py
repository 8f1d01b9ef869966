"""Real torch modules, traced through torch.export and compared with torch at other sizes."""

from unittest import mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils import _pytree as pytree

from graphwright.errors import GraphwrightError, InputError, UnsupportedError
from graphwright.frontends.torch.export import capture, from_exported, trace
from graphwright.ir import Role, Scope, check
from graphwright.runtime.model import CompiledModel

ROWS = {"x": {0: "rows"}}


class Function(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(x, *self.children())


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def exported(module, x):
    """The graph by way of torch.export, which serves where the dispatcher fails."""
    with mock.patch.object(capture, "_dispatched", side_effect=UnsupportedError("not this one")):
        return trace(module, (x,), dynamic=ROWS)


def run(graph, *tensors):
    inputs = {value.name: x.numpy() for value, x in zip(graph.inputs, tensors, strict=True)}
    return list(CompiledModel(graph, "numpy").run(inputs).values())


def assert_agrees(graph, module, *args):
    check(graph)
    actual = run(graph, *pytree.tree_leaves(args))
    with torch.no_grad():
        expected = [y for y in pytree.tree_leaves(module.eval()(*args)) if y is not None]
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-4, atol=1e-5, strict=True)


def writes_through_views(x):
    y = x.clone()
    y[:, 1:3] += 2
    y.t()[0].masked_fill_(x[:, 3] > 0, -5)
    y.view(-1)[::3].mul_(3)
    return y


def writes_that_depend_on_strides(x):
    y = x.t() + 1  # torch keeps the transposed strides.
    y.reshape(-1).add_(10)
    y.contiguous().add_(100)
    y.t().reshape(-1).mul_(2)
    return y


def repeated_indices(x):
    index = (x > 0).long()
    counts = torch.zeros(2).index_put((index,), x, accumulate=True)
    return torch.zeros_like(x).scatter_add(1, index, x), counts


def sizes_and_modes(x):
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        y = x[: (x.shape[0] + 1) // 2] / x.shape[0] ** 0.5
    return y, x[x > 0], x.var(0, unbiased=False), 1 - x.sum(), F.normalize(x), x.max(1)[1]


def control_flow(x):
    y = torch.cond(x.sum() > 0, lambda a: a.sin(), lambda a: a.cos() * 2, (x,))
    return torch.while_loop(
        lambda i, a: a.abs().sum() < 50, lambda i, a: (i + 1, a * 2), (torch.tensor(0), y)
    )


def sizes_of_clamped_slices(x):
    return [part.sum(0) * part.shape[0] for part in (x[:3], x[-4:], x[:-1][:2])]


def bits_of_sizes(x):
    return x * (x.shape[0] & 1) + (x.shape[0] | 2)


def accumulates_along_the_second_axis(x):
    return torch.ops.aten.index_put(x, [None, torch.tensor([0, 0])], torch.ones(2), True)


def needs_decomposition(x):
    return torch.heaviside(x, x.new_ones(())), x.diff(dim=1)


@pytest.mark.parametrize(
    "function",
    [
        writes_through_views,
        writes_that_depend_on_strides,
        repeated_indices,
        sizes_and_modes,
        control_flow,
        sizes_of_clamped_slices,
        bits_of_sizes,
        accumulates_along_the_second_axis,
        needs_decomposition,
    ],
)
def test_a_function_is_right_at_other_sizes(function):
    module = Function(function)
    graph = trace(module, (noise(3, 4),), dynamic=ROWS)
    for x in (noise(5, 4), -noise(5, 4), noise(2, 4)):
        assert_agrees(graph, module, x)


def attention():
    def attend(x, layer):
        mask = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        return layer(x, x, x, attn_mask=mask)[0] + layer(x, x, x, need_weights=False)[0]

    return Function(attend, layer=nn.MultiheadAttention(8, 2, batch_first=True))


def test_attention_traced_at_size_one_keeps_its_length_free():
    module = attention()
    graph = trace(module, (noise(1, 1, 8),), dynamic={"x": {0: "batch", 1: "length"}})
    assert str(graph.inputs[0].type) == "float32[batch, length, 8]"
    for shape in ((3, 5, 8), (1, 1, 8)):
        assert_agrees(graph, module, noise(*shape))


def convolutions():
    layers = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1, padding_mode="circular"),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(4, 4, 2, stride=2),
        nn.GroupNorm(2, 4),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.AdaptiveAvgPool2d(3),
        nn.Flatten(),
        nn.LayerNorm(36),
        nn.Dropout(),
        nn.Linear(36, 3),
        nn.LogSoftmax(1),
    )
    layers[1].running_mean.normal_()
    return layers


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("build", "shape"), [(convolutions, (2, 8, 8)), (attention, (5, 8))])
def test_exported_programs_convert_whole_or_in_core_ops(build, shape):
    module = build().eval()
    shapes = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(module, (noise(2, *shape),), dynamic_shapes=shapes)
    for each in (program, program.run_decompositions()):
        assert_agrees(from_exported(each), module, noise(3, *shape))


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)])
        self.blocks[1].weight = self.blocks[0].weight
        self.drop = nn.Dropout()
        self.register_buffer("shift", noise(4))

    def forward(self, pair, extra, *, scale=1.0, bias=None):
        y = self.blocks[0](self.blocks[1](self.blocks[0](pair[0])))
        y = self.drop(y) * scale + self.shift + bias
        return {"scores": y, "nothing": None, "parts": (pair[1] + 1, extra["mask"] * 2)}


def test_names_weights_and_scopes_are_kept():
    module, x = Tied(), noise(2, 4)
    module.blocks[1].eval()
    graph = trace(module, ((x, x), {"mask": x}), {"scale": 2.0, "bias": x})
    assert [value.name for value in graph.inputs] == ["pair_0", "pair_1", "extra_mask", "bias"]
    assert graph.output_names == ["scores", "parts_0", "parts_1"]
    assert (module.training, module.drop.training, module.blocks[1].training) == (True, True, False)

    weights = {value.name: value for value in graph.constants if value.role is not Role.LITERAL}
    assert set(weights) == {"blocks.0.weight", "blocks.0.bias", "blocks.1.bias", "shift"}
    assert (weights["shift"].role, weights["blocks.0.bias"].role) == (Role.BUFFER, Role.PARAMETER)
    assert np.shares_memory(weights["shift"].data, module.shift.numpy())
    blocks = Scope("blocks", "ModuleList")
    assert [node.origin.scope for node in graph.nodes if node.kind == "Linear"] == [
        (blocks, Scope(name, "Linear", call)) for name, call in (("0", 0), ("1", 0), ("0", 1))
    ]
    expected = module.eval()((x, x + 1), {"mask": x + 2}, scale=2.0, bias=x + 3)["scores"]
    np.testing.assert_allclose(run(graph, x, x + 1, x + 2, x + 3)[0], expected.detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("test", "other"), [(lambda n: n > 4, 6), (lambda n: n % 2 == 0, 4), (lambda n: n == 1, 1)]
)
def test_a_branch_on_a_size_is_checked_where_export_serves(test, other):
    module = Function(lambda x: x + 1 if test(x.shape[0]) else x - 1)
    graph = exported(module, noise(3, 4))
    assert_agrees(graph, module, noise(3, 4))
    with pytest.raises(GraphwrightError, match=r"branch that was traced at test_export\.py"):
        run(graph, noise(other, 4))


def test_a_slice_with_a_symbolic_bound_is_checked():
    module = Function(lambda x: x * torch.ones(4)[: x.shape[0]].shape[0])
    graph = exported(module, noise(3, 4))
    assert_agrees(graph, module, noise(4, 4))
    with pytest.raises(GraphwrightError, match="needs rows <= 4"):
        run(graph, noise(5, 4))


def test_a_size_that_python_froze_is_checked():
    module = Function(lambda x: x * int(x.shape[0] / 2))
    graph = exported(module, noise(4, 4))
    assert_agrees(graph, module, noise(5, 4))
    with pytest.raises(GraphwrightError, match=r"needs .*rows"):
        run(graph, noise(6, 4))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.reshape(12), r"rows \(axis 0 of x\) cannot be symbolic.* at 3"),
        (lambda x: x.numpy() if x.sum() > 0 else -x, r"(?s)value from the data.*test_export\.py"),
        (
            lambda x: (torch.linalg.eigvals(x.T @ x), torch.linalg.ldl_factor(x.T @ x)),
            r"(?s)eig.*ldl_factor",
        ),
        (lambda x: F.dropout(x), "dropout is active"),
        (lambda x: setattr(x, "data", x * 2) or x, r"assignment to \.data"),
        (lambda x: (x, object()), "returns a"),
    ],
)
def test_what_cannot_be_converted_is_refused(function, message, capfd):
    with pytest.raises(UnsupportedError, match=message):
        trace(Function(function), (noise(3, 4),), dynamic=ROWS)
    assert capfd.readouterr().err == ""


def test_a_model_that_changes_its_state_is_refused_and_left_alone():
    norm = nn.BatchNorm1d(4)
    module = Function(lambda x, part: x + part.running_mean.add_(1), norm=norm)
    with pytest.raises(UnsupportedError, match="state"):
        trace(module, (noise(3, 4),))
    assert not norm.running_mean.any()


@pytest.mark.parametrize("dynamic", [{"y": {0: "n"}}, {"x": {2: "n"}}, {"x": {0: "n", 1: "n"}}])
def test_dynamic_must_fit_the_inputs(dynamic):
    with pytest.raises(InputError):
        trace(Function(torch.relu), (noise(3, 4),), dynamic=dynamic)


def test_a_torch_without_the_function_for_slice_bounds_is_refused(monkeypatch):
    monkeypatch.delattr("torch._subclasses.fake_impls._compute_slice_index")
    with pytest.raises(UnsupportedError, match="has no _compute_slice_index"):
        exported(Function(lambda x: x[:3]), noise(4, 2))
