"""Complex tensors and Fourier transforms against torch's."""

import pytest

from graphwright.errors import GraphwrightError, UnsupportedError
from tests.runtime.tensors.call_tables import INPUTS, check, rows
from tests.runtime.tensors.strided_runs import on_ours

COMPLEX = """
Z / (Z + 1j); 2 / Z; Z / p; Z * 1e30 / (Z.flip(0) * 1e30); p - Z; 1j * i
Z.exp(); Z.log(); Z.sqrt(); Z ** 2; Z ** 0.5; 2 ** Z; (Z * 0) ** 0
Z.sgn(); Z.sin(); Z.tanh(); Z.sigmoid()
Z @ Z.mH; Z + p.double(); torch.einsum('ij,kj,j->ik', Z, Z, Z[0]); torch.cat([Z, m], 1).mean(0)
torch.where(b, Z, 1j)
Z.permute(1, 0).flatten()[::2]; Z[k, 1:]; Z.chunk(2, 1)[1]; m.to(torch.cdouble); Z.clone().mul_(Z)
torch.nn.functional.pad(Z, (1, 2), value=3.0); torch.nn.functional.linear(Z, Z, Z[:, 0])
torch.zeros(2, dtype=torch.cfloat) + 1; torch.tensor([1j, 2]); torch.full((2,), 1 + 2j); m.add_(Z)
torch.fft.fftn(x); torch.fft.rfftn(x, (2, 7)); torch.fft.ihfft(m, 8, 0, 'ortho'); torch.fft.rfft(Z)
torch.fft.ihfft2(x); torch.fft.ifftn(i, dim=0); torch.fft.fftn(x, dim=(0, 0)); torch.fft.fftshift(Z)
torch.stft(Z, 4, 1); torch.istft(Z, 4, 1, return_complex=True)
"""
REAL = """
m.view_as(Z); b.expand_as(Z); m.reshape_as(Z); Z.to(float); Z.type(torch.FloatTensor)
Z.type("torch.DoubleTensor"); Z.to(bool); torch.zeros_like(Z, dtype=float)
Z.abs(); e.angle(); Z.norm(); Z == m; Z.to(torch.float64); Z.bool(); torch.fft.hfft(Z, 11)
torch.fft.irfft(m); torch.fft.hfft2(Z, norm='forward'); torch.fft.irfftn(Z, (3, -1))
torch.fft.ifftshift(x, 1); torch.fft.fftfreq(5, 0.1); torch.fft.rfftfreq(6, dtype=torch.float64)
torch.istft(Z, 6, 2, window=torch.hann_window(6)); torch.istft(Z, 7, 3, 5, v, length=14)
torch.istft(Z, 6, 6, window=torch.hann_window(6)); torch.istft(Z, 4, 2, None, None, False, True)
torch.bartlett_window(5); torch.blackman_window(6, False); torch.kaiser_window(7, False, 3.0)
torch.kaiser_window(1); torch.bartlett_window(0); torch.linalg.norm(Z, 1)
torch.linalg.norm(Z, dim=1); torch.stft(m, 10, return_complex=False)
"""


def spelled(expression):
    return expression.replace("Z", "torch.complex(m, p)")


@pytest.mark.parametrize("expression", rows(COMPLEX))
def test_complex_result(expression):
    call = f"torch.view_as_real(({spelled(expression)}).resolve_conj()).contiguous()"
    check(call, modes=["eager", "traced"])


@pytest.mark.parametrize("expression", rows(REAL))
def test_real_result(expression):
    check(f"({spelled(expression)}).contiguous()", modes=["eager", "traced"])


@pytest.mark.parametrize("mode", ["eager", "traced"])
def test_a_write_through_a_view_reaches_the_complex_tensor(mode):
    def function(torch, m):
        z = torch.zeros_like(m, dtype=torch.cfloat)
        z[:, :2] = m[:, :2] * 1j
        z.t()[1] *= 2j
        z.real[0] = 5
        return [z.real, z.imag]

    m = INPUTS["m"]
    real, imag = on_ours(mode, function, m)
    assert (real[0] == 5).all() and (real[1:, 1] == -2 * m[1:, 1]).all()
    assert (imag[:, 0] == m[:, 0]).all() and not imag[:, 1:].any()


def test_a_trace_refuses_a_write_that_a_conjugate_would_show():
    def function(torch, m):
        z = m * 1j
        conjugate = z.conj()
        z *= 2
        return [conjugate.imag]

    with pytest.raises(UnsupportedError, match="write to a clone"):
        on_ours("traced", function, INPUTS["m"])


WITHOUT_A_RULE = """
z.cumprod(0); torch.linalg.inv(z); torch.linalg.norm(z, 2); m.clamp(1j); z.view(torch.float32)
m[:, :4].view(torch.cfloat); z.scatter(1, m[:, :4].long() * 0, z, reduce="multiply")
"""


@pytest.mark.parametrize("expression", rows(WITHOUT_A_RULE))
def test_a_function_without_a_rule_refuses_complex_numbers(expression):
    def function(torch, m):
        return [eval(expression, {"torch": torch, "m": m, "z": m[:, :4] * 1j})]

    with pytest.raises(GraphwrightError):
        on_ours("eager", function, INPUTS["m"])
