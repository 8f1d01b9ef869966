"""New tensors against real torch, and the distributions of random ones."""

import numpy as np
import pytest

import graphwright.runtime.torch as ours
from tests.runtime.tensors.call_tables import INPUTS, check, rows
from tests.runtime.tensors.strided_runs import MODES, on_ours

CALLS = """
torch.Tensor([1, 2]); torch.Tensor(2, 3).zero_(); torch.FloatTensor(x.shape).fill_(1); i.new([1])
torch.LongTensor([[1], [2]]); x.type(torch.DoubleTensor); torch.Tensor(); m.new(k.shape[0]).zero_()
torch.tensor([1, 2]); torch.tensor([[1, 2.5]]); torch.tensor(True); torch.tensor([])
torch.tensor(3)
torch.tensor([[1], [2, 3]]); torch.tensor([1.7], dtype=torch.long); torch.tensor(range(3))
torch.tensor([0.1], dtype=torch.float64); torch.tensor(x.shape); torch.tensor([[x.shape[0], 2]])
torch.tensor(x.shape[0], dtype=torch.float32); torch.tensor([x.shape[0] / 3, 1]); torch.tensor(x)
torch.tensor([s, 2]); torch.tensor([k[0].item(), 1]); torch.as_tensor(i, dtype=torch.float32)
(torch.as_tensor(m).zero_(), m); (torch.tensor(m).zero_(), m); torch.tensor([1.0, 2]).add_(s)
m.new_tensor([1, 2]); torch.scalar_tensor(2); torch.zeros(2, 3); torch.zeros(x.shape)
torch.ones(())
torch.ones(x.shape[0], 2, dtype=torch.bool); torch.zeros(size=(2,), device='cpu'); torch.zeros(-1)
torch.zeros(k[0], 2); torch.full((2,), 3); torch.full([2], True); 1 / torch.full((2,), -0.0)
torch.full((2,), x.shape[0]); torch.full((2,), s); torch.full((2,), 2.7, dtype=torch.int32)
torch.zeros_like(m.t()); torch.ones_like(i, dtype=torch.float64); torch.full_like(i, 2.5)
torch.ones_like(m.t(), memory_format=torch.contiguous_format); torch.empty_like(b).fill_(True)
i.new_zeros(2, 3); m.new_ones(m.shape); m.new_full((2,), 7); torch.zeros(4, 5).add_(m)
torch.arange(5); torch.arange(x.shape[0]); torch.arange(1, 2, 0.1); torch.arange(5, 0, -2)
torch.arange(0, x.shape[0], 2, dtype=torch.float32); torch.arange(3, 1); torch.arange(k[0])
torch.arange(end=3.0); torch.arange(0); torch.arange(0, 1, 1 / x.shape[0]); torch.arange(0, 1, 0)
torch.arange(4.5, dtype=torch.long); torch.arange(-2.5, 3, dtype=torch.int32)
torch.arange(0, 5, 1.5, dtype=torch.long); torch.arange(0, 5, 1.5, dtype=torch.int16)
torch.arange(x.shape[0] / 3, dtype=torch.long); torch.arange(x.shape[0] / 3, dtype=torch.int32)
torch.tensor([x.shape[0] // 0.1, -x.shape[0] // 0.8, x.shape[0] % 0.1, x.shape[0] % -0.1])
torch.linspace(-1, 1, 7); torch.linspace(0, 1, x.shape[0]); torch.linspace(2, 3, 1)
torch.linspace(0, 10, 4, dtype=torch.long); torch.logspace(0, 2, 3); torch.eye(3)
torch.eye(x.shape[0], 2, dtype=torch.bool); torch.hann_window(8); torch.hamming_window(5, False)
torch.hann_window(1); torch.randperm(x.shape[0]).sort().values; torch.randint(3, 4, x.shape)
torch.bernoulli(b.float()); torch.multinomial(torch.eye(4)[k], 2, True)
torch.randn_like(m.t()).isnan()
torch.multinomial(p, 5).sort().values; torch.normal(m, 0.0); torch.randint_like(i, 1)
"""
DRAWS = [
    (lambda t, n: t.rand(n), 0.5, 12**-0.5),
    (lambda t, n: t.randn(size=(n,), dtype=t.float64), 0, 1),
    (lambda t, n: t.normal(2, 3, (n,)), 2, 3),
    (lambda t, n: t.randint(-1, 2, (n,)), 0, (2 / 3) ** 0.5),
    (lambda t, n: t.empty(n).uniform_(-3, 3), 0, 3**0.5),
    (lambda t, n: t.empty(n).normal_(1, 0.5), 1, 0.5),
    (lambda t, n: t.empty(n).bernoulli_(0.2), 0.2, 0.4),
    (lambda t, n: t.multinomial(t.tensor([4.0, 1]), n, True), 0.2, 0.4),
    (lambda t, n: t.multinomial(t.tensor([4.0, 1]).expand(n, 2), 1), 0.2, 0.4),
]


@pytest.mark.parametrize("expression", rows(CALLS))
def test_call(expression):
    check(expression)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("draw", "mean", "deviation"), DRAWS)
def test_distribution(mode, draw, mean, deviation):
    ours.manual_seed(0)
    (sample,) = on_ours(mode, lambda t, x: [draw(t, x.shape[0] * 10_000)], INPUTS["x"])
    np.testing.assert_allclose([sample.mean(), sample.std()], [mean, deviation], 0, deviation / 20)


def test_a_seed_repeats_the_draws():
    ours.manual_seed(5)
    first, second = ours.randn(3), ours.randn(3)
    assert ours.equal(ours.randn(3, generator=ours.Generator().manual_seed(5)), first)
    assert not ours.allclose(first, second)


def test_nothing_is_drawn_on_the_meta_device():
    with ours.device("meta"):
        assert not ours.randn(3).uniform_(1, 2).any()
