"""Expressions mean what they do in TorchScript, whether their numbers are fixed or are inputs."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import graphwright as gw
from tests.frontends.torch.script.scripted import noise

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")

NUMBERS = """
    a + b; a - f; a * f; a / b; a // b; a % b; f // b; f % b; a % f; -a; a ** 2; f ** 2; 2 ** b
    abs(a); abs(f); int(f); float(a); int(t); float(t); bool(a); bool(f); round(f); round(f + 1.0)
    math.floor(f); math.ceil(f); math.floor(a / 2); math.sqrt(abs(f)); math.log(abs(a)); math.exp(f)
    min(a, b); max(a, f); min([a, 3, b]); max([a, 1, n]); sum([a, b, n]); divmod(a, b)[0]; a << 2
    a >> 1; a & 6; a | 1; t and a > 0; t or a > 0; not t; t != (a > 0); t ^ (a > 0); a == b; f <= a
    a in [7, n]; [a, b] == [7, 2]; list(x.shape) != [2, 3, 4]; all([t, a > 0]); any([t, a > 0])
    [4, 5, 6][b]; [0.1, f, 2.0][b]; len([i for i in range(1, 8, 3)]); len(x); n // 2 * 2
    int(n * 0.7); math.ceil(n / 2); x.numel(); x.dim(); x.size()[-1]; int(x.sum())
    float(x[0, 0, 0]); x.max().item(); x.dtype == torch.float; x.is_floating_point()
    len("a,b".split(",")); {"k": a}.get("j", b); sorted([3, 1, 2])[0]; [1, 2, 3].index(2)
"""

TENSORS = """
    x[:, b]; x[:, 1:b]; x[..., ::2]; x[None, -1]; x[:, [0, 2]]; x * a + f; a - x; f / x; x ** 2
    x // f; x % f; x.long() / 2; x.to(torch.int32); x.to(x.double()); x.type_as(x.long()); ~(x > 0)
    (x > 0) & (x < 1); x.view(n, -1); x.reshape(-1, 4); x.flatten(1); x.transpose(1, 2).contiguous()
    x.sum(1); x.sum([0, 2], True); x.sum(dtype=torch.float64); x.mean(); x.prod(1); x.max(1)[1]
    x.var(); x.var(False); x.var(1); x.std([1, 2], False, True); x.var(1, correction=2)
    x.var(dim=1, keepdim=True); x.norm(2, 1); torch.norm(x); torch.norm(x, dim=[1, 2])
    x.softmax(1, torch.float64); x.log_softmax(-1); x.cumsum(1); x.sort(1, True)[0]; x.topk(2)[1]
    x.split(2, 2)[1]; x.split([1, 2], 1)[1]; x.chunk(2, 2)[0]; x.unbind(1)[2]
    torch.stack(x.unbind(0), 1); torch.where(x > 0)[1]; torch.where(x > 0, x, 0.5); x.clamp(min=f)
    x.masked_fill(x > 0, f); x.clone().unsqueeze_(0); x.clone().add_(x, alpha=2); x.clone().fill_(f)
    x.clone().zero_(); torch.arange(n); torch.arange(0, f, 0.5 if f > 0 else -0.5)
    torch.full([n], a); torch.full([2], f); torch.zeros(n, 2); x.new_ones([n])
    torch.ones_like(x, dtype=torch.long); torch.eye(3); torch.tensor([a, n]); torch.tensor(f)
    torch.tensor([[t]]); torch.linspace(0, 1, 3); x.repeat(1, 2, 1); x.repeat_interleave(2, 1)
    x.expand(2, -1, -1, -1); x.roll(1, 2); x.flip([1]); x.narrow(2, 1, 2); x.unflatten(2, (2, 2))
    x.mT; x[0].T; x.data; x.detach().cpu(); x.triu(1); torch.einsum("abc,adc->abd", x, x); x @ x.mT
    torch.linalg.norm(x, dim=1); torch.meshgrid([x[0, 0], x[0, 1]], indexing="ij")[1]
    F.pad(x, [1, 2], "reflect"); F.pad(x, [1, 0], value=f); F.gelu(x, approximate="tanh"); F.elu(x)
    F.normalize(x); F.glu(x); F.leaky_relu(x, 0.2); F.softplus(x); F.dropout(x, 0.5, False)
    F.interpolate(x, scale_factor=1.5)
    F.interpolate(x, size=[7], mode="linear", align_corners=True)
    F.interpolate(x[None], scale_factor=[2.0, 1.5], mode="bicubic")
    F.interpolate(x, size=2, mode="area"); F.max_pool1d(x, 2); F.avg_pool2d(x, 2, 1, 1)
    F.max_pool2d(x[None], 2, return_indices=True)[1]; F.adaptive_avg_pool1d(x, 2)
    F.conv1d(x, torch.ones(2, 3, 3), padding="same"); F.layer_norm(x, [4]); F.group_norm(x, 3)
    F.instance_norm(x); F.one_hot(x.argmax(1), 3); F.cosine_similarity(x, x + 1)
    F.scaled_dot_product_attention(x, x, x, is_causal=True); F.unfold(x[:, None], 2)
    F.adaptive_max_pool2d(x, [1, 2]); F.local_response_norm(x, 2); F.embedding(x.argmax(1), x[0])
    torch.stft(x.flatten(1), 4, 2, window=torch.hann_window(4), return_complex=True).abs()
    torch.fft.irfft(torch.fft.rfft(x) * 2); torch.view_as_real(torch.fft.fft(x))
    torch.unique(x > 0)[0]
    (x.to(torch.complex64) * 2j).imag; torch.fft.fft(x).size(2); torch.fft.fft2(x)[:, 1].real
    torch.atleast_3d(x[0, 0]); torch.atleast_2d([x.sum(), x])[0]; torch.hsplit(x, [1])[1]
    torch.block_diag(x[0], x[0, 0]); torch.cartesian_prod(x[0, 0], x[0, 1]); torch.kron(x, x[0])
    torch.diagflat(x[0], 1); torch.dist(x, x * x, 1); x.msort(); F.mse_loss(x, -x, reduction="sum")
    F.cross_entropy(x, x.argmin(1), reduction="none"); F.nll_loss(x, x.argmin(1), ignore_index=1)
    F.max_unpool2d(x[:, :1, :2], F.max_pool2d_with_indices(x[:, :2], [2, 2])[1], [2, 2])
    torch._weight_norm(x, x[:1, :, :1], -2); torch.norm_except_dim(x, 2, -3)
"""

CALLS = [
    {"x": noise(2, 3, 4), "a": 7, "b": 2, "f": 1.5, "t": True},
    {"x": noise(3, 3, 4), "a": -5, "b": -2, "f": -2.5, "t": False},
]


def expressions(table):
    return [each.strip() for line in table.strip().splitlines() for each in line.split(";")]


@pytest.mark.parametrize("expression", expressions(NUMBERS) + expressions(TENSORS))
def test_expression(expression, tmp_path):
    source = f"""
def forward(x: Tensor, a: int, b: int, f: float, t: bool):
    n = x.size(0)
    return {expression}
"""
    unit, names = (
        torch._C.CompilationUnit(),
        {"F": F, "math": math, "torch": torch, "Tensor": torch.Tensor},
    )
    unit.define(source, names.get)
    function = unit.find_function("forward")
    function.save(str(path := tmp_path / "model.pt"))
    free = gw.compile(gw.load(path, shapes={"x": "n,3,4"}), engine="numpy")
    for call in CALLS:
        x, *numbers = call.values()
        expected = function(torch.tensor(x), *numbers)
        fix = {name: value for name, value in call.items() if name != "x"}
        fixed = gw.compile(gw.load(path, data={"x": x}, fix=fix), engine="numpy")
        for actual in (free(*map(np.asarray, call.values())), fixed(x)):
            if isinstance(expected, torch.Tensor):
                np.testing.assert_allclose(actual, expected.numpy(), 1e-4, 1e-5, strict=True)
            else:
                np.testing.assert_allclose(actual, expected, 1e-6)
                assert actual.dtype.kind == np.array(expected).dtype.kind
