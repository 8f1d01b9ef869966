"""Reductions, products, joins and Fourier transforms, against real torch."""

import pytest

from tests.runtime.tensors.call_tables import check, rows

REDUCTIONS = """
x.sum(); x.sum(1); x.sum((0, -1), keepdim=True); x.sum([]); x.sum(axis=1, keepdims=True); b.sum(0)
i.int().sum(); i.sum(1, dtype=torch.int8); s.sum(0); x.sum(3); x.sum((1, 1)); x[:0].sum(0); x.mean()
x.mean((1, 2)); i.mean(); i.mean(dtype=torch.float32); x.prod(1); b.prod(); x.half().mean(0)
x.transpose(0, 2).sum(1); e[:10].nansum(); e[-1:].nanmean(); i.count_nonzero(1); x.amax((0, 2))
x.amin(); b.amax(1); x[:0].amax(0); x.aminmax(dim=1); x.max(); x.max(1); i.min(dim=0, keepdim=True)
torch.max(x, y); x.min(other=v); e.max(0); e.min(0); b.max(1); s.max(0); x.max(-1).indices
x.argmax(); x.argmin(1, True); i.argmax(0); x.argmax(keepdim=True); e.argmin(); b.any(); b.all(1)
i.any(0, keepdim=True); b[:0].all(); i.byte().any(1); b.all((0, 1)); x.var(); x.var(1); x.std(False)
x.var((0, 2), unbiased=False, keepdim=True); x.std(0, correction=2); x[:1].var(0); i.var()
torch.var_mean(x, 1); torch.std_mean(x, dim=0, keepdim=True); x.norm(); x.norm(1, 1); x.norm(3, -1)
x.norm(float('inf'), (0, 1)); m.norm(0); x.norm(dim=1, keepdim=True); i.norm(); x.logsumexp((0, 1))
i.logsumexp(1); x.cumsum(0); b.cumsum(1); x.cumprod(-1); s.cumsum(0); x.logcumsumexp(0)
m.cumsum_(1)
x.softmax(1); x.log_softmax(0); i.softmax(0); i.softmax(0, dtype=torch.float32); m.t().softmax(0)
x.half().softmax(-1); x.topk(2); x.topk(2, 0, largest=False); x.topk(9); x.topk(x.shape[0] - 1, 0)
x.topk(k[0].item()); x.sort(); i.sort(dim=0, descending=True, stable=True); m.t().sort(); s.sort()
e[1:].sort(); e[1:].sort(descending=True); e.topk(3); b.sort(stable=True); x.argsort(1); x.median()
x.median(0); e.median(); x.kthvalue(2, 1); i.unique(); b.unique(); i.abs().byte().sort(stable=True)
torch.unique(i, return_inverse=True, return_counts=True); b[:, :2].unique(dim=0, return_counts=True)
torch.bucketize(m, v.sort().values); torch.searchsorted(i.sort().values, i, right=True)
"""
PRODUCTS = """
v.dot(v); m.dot(m); m.mm(p.t()); m.mm(v); m.mv(v); x.bmm(y.mT); x.bmm(y[:1].mT); x @ v; v @ m.t()
x @ m.t(); m @ m; i @ i.t(); m @ i.t(); s @ s; torch.addmm(k.float(), m, p.t(), beta=2, alpha=0.5)
torch.addmm(s / 0, m, p.t(), beta=0); torch.baddbmm(s, x, y.mT, alpha=2); torch.addmv(s, m, v)
torch.addmm(x[..., :1], m[:3], p.t()); torch.outer(v, k); torch.inner(x, m); m.trace()
torch.einsum('abc,ac->ab', x, m); torch.einsum('...c,c', [x, v]); torch.einsum('ab,bc', m, m)
torch.tensordot(x, y, ([0, 2], [0, 2])); torch.tensordot(x, m.t(), 1); torch.cdist(m, p)
torch.cross(x, y, dim=1); torch.linalg.cross(m[:, :3], p[:, :3]); torch.linalg.det(x[..., :3])
torch.linalg.norm(x); torch.linalg.norm(m, 1); torch.linalg.norm(m, float('inf'), keepdim=True)
torch.linalg.norm(x, 1, dim=1); torch.linalg.vector_norm(x, ord=2, dim=(1, 2), keepdim=True)
torch.linalg.matrix_norm(x); torch.linalg.vecdot(x, y); torch.linalg.multi_dot([m, p.t(), m])
"""
SHAPING = """
torch.cat([x, y]); torch.cat((m, i), dim=-1); torch.cat([m]); torch.cat([m, torch.tensor([])], 1)
torch.cat([s, s]); torch.cat([]); torch.cat([x, m]); torch.concatenate([m, p], axis=1)
torch.cat([x[None].permute(0, 3, 1, 2)] * 2, 1); torch.cat([m.t(), m.t()]); torch.stack([s, s])
torch.stack([x, y], -1); torch.stack([m, m[1:]]); torch.hstack([m, p]); torch.vstack([v, m])
torch.dstack([m, p]); torch.column_stack([k, m]); m.repeat(2, 1); v.repeat(x.shape[0], 2)
m.repeat(2)
m.repeat((1, 0)); s.repeat(3); m.tile((2,)); torch.tile(v, (2, 2)); v.repeat(k[0]); m.repeat(-1, 1)
m.repeat_interleave(2); m.repeat_interleave(3, dim=0); m.repeat_interleave(k, 0); x.flip(0)
torch.repeat_interleave(k); v.repeat_interleave(x.shape[0]); m.repeat_interleave(k[0], 1)
x.flip(0, 2); torch.flip(x, dims=[-1]); m.t().flip(0); m.fliplr(); m.rot90(); m.rot90(3); m.rot90(2)
x.roll(1, 0); x.roll((-7, 2), (2, 1)); m.roll(3); x.roll(x.shape[0] // 2, 2); x.roll(0, 1); x.tril()
m.triu(1); b.tril(-1); m.tril(m.shape[0] - 3); m.triu_(); v.tril(); v.diag(); v.diag(-2); m.diag(1)
m.diag_embed(1); torch.meshgrid(v, m[:, 0], indexing='ij')
torch.meshgrid([k, k[1:], k], indexing='xy')
x.diff(); x.diff(2, 0); b.diff(); m.diff(dim=0, prepend=p)
"""
SPECTRA = """
torch.fft.fft(m); torch.fft.rfft(m, n=8, dim=0); torch.fft.ifft(torch.complex(m, p), norm='ortho')
torch.fft.rfft(m, norm='forward'); torch.fft.fft2(x); torch.fft.rfft2(x, norm='ortho')
torch.complex(m, v) * torch.polar(p, m); torch.complex(m, p).conj()[..., 1:] * 2 + 1
torch.stft(x.flatten(1), 8, window=torch.hann_window(8), return_complex=True)
torch.stft(x.flatten(), 8, 3, 5, v, False, normalized=True, onesided=False, return_complex=True)
"""
FROM_SPECTRA = """
torch.fft.irfft(torch.complex(m, p)); torch.fft.irfft2(torch.fft.rfft2(x), s=x.shape[1:])
torch.fft.irfft(torch.fft.rfft(m, dim=0), 7, 0, 'ortho'); torch.abs(torch.fft.rfft(m))
torch.complex(m, p).angle(); torch.view_as_complex(m[:, :4].reshape(-1, 2, 2).contiguous()).imag + 0
"""


@pytest.mark.parametrize("expression", rows(REDUCTIONS + PRODUCTS + SHAPING))
def test_call(expression):
    check(expression)


@pytest.mark.parametrize("expression", rows(SPECTRA))
def test_complex_result(expression):
    check(f"torch.view_as_real({expression}).contiguous()")


@pytest.mark.parametrize("expression", rows(FROM_SPECTRA))
def test_real_result_of_complex_numbers(expression):
    check(f"({expression}).contiguous()")
