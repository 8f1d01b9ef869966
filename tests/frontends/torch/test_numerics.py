"""Transforms, matrices and special functions, from real torch to every target at free sizes."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch import fft, linalg, nn, special

import graphwright as gw
from graphwright.errors import GraphwrightError, UnsupportedError
from graphwright.ir.evaluate import evaluate
from graphwright.runtime.frameworks.torch import load_emitted


class Spectral(nn.Module):
    spelled = ("torch.fft.rfft(", "torch.fft.irfft(", "torch.stft(")

    def __init__(self):
        super().__init__()
        self.modes = nn.Parameter(torch.randn(3, 4, dtype=torch.cfloat))
        self.register_buffer("window", torch.hann_window(12))

    def forward(self, x):
        x = x.flatten(1)
        spectrum = fft.rfft(x)
        mixed = torch.zeros_like(spectrum)
        mixed[:, :4] = torch.einsum("bi,io->bo", spectrum[:, :3], self.modes)
        frames = torch.stft(x, 12, 3, window=self.window, return_complex=True)
        return (
            fft.irfft(mixed + spectrum.conj() * 1j, x.shape[1]),
            fft.irfft(spectrum, 9),
            torch.istft(frames * frames.abs().sigmoid(), 12, 3, window=self.window),
        )


class Matrices(nn.Module):
    spelled = ("torch.linalg.inv(", "torch.linalg.cholesky(", "torch.linalg.matrix_exp(")

    def forward(self, x):
        a = x @ x.mT / x.shape[2] + torch.eye(x.shape[1])
        results = linalg.inv(a), linalg.cholesky(a), linalg.solve(a, x), linalg.slogdet(-a)[1]
        return *results, linalg.matrix_exp(a), linalg.svd(x).S, linalg.qr(x.mT).R


class Special(nn.Module):
    spelled = ("torch.lgamma(", "torch.erfinv(", "torch.special.i1e(")

    def forward(self, x):
        results = x.lgamma(), x.erfinv(), special.i1e(x * 20), special.log_ndtr(x * 20)
        return *results, torch.igamma(x.abs(), x.exp()), special.hermite_polynomial_h(x, 3)


def draw(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("kind", [Spectral, Matrices, Special])
def test_every_target_agrees_with_torch_at_other_sizes(kind, tmp_path):
    torch.manual_seed(0)
    module = kind().eval()
    dynamic = {"x": {0: "batch", 1: "rows"}}
    graph = gw.trace(module, (torch.from_numpy(draw(2, 3, 20)),), dynamic=dynamic)
    gw.emit(graph, tmp_path / "model.onnx")
    gw.emit(graph, tmp_path / "source", to="pytorch")
    source = tmp_path / "source" / "model.py"
    assert [call for call in kind.spelled if call not in source.read_text()] == []

    x = draw(1, 5, 20)
    with torch.no_grad():
        expected, emitted = (each(torch.from_numpy(x)) for each in (module, load_emitted(source)))
    for results in (
        emitted,
        onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x}),
        gw.compile(graph, engine="native")(x),
        gw.compile(gw.load(tmp_path / "source"), engine="numpy")(x),
    ):
        for got, want in zip(results, expected, strict=True):
            np.testing.assert_allclose(np.asarray(got), want.numpy(), 1e-4, 1e-5, strict=True)


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_a_long_transform_keeps_its_digits_in_onnx_runtime(tmp_path):
    module, x = Call(lambda x: fft.rfft(x).real), draw(1, 16000)
    gw.emit(gw.trace(module, (torch.from_numpy(x),)), tmp_path / "model.onnx")
    (got,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x})
    np.testing.assert_allclose(got, np.fft.rfft(x).real, atol=1e-3)


def test_a_singular_matrix_stops_the_run(tmp_path):
    graph, singular = gw.trace(Call(linalg.inv), (torch.eye(3),)), np.ones((3, 3), np.float32)
    with pytest.raises(GraphwrightError, match="singular"):
        gw.compile(graph, engine="native")(singular)
    gw.emit(graph, tmp_path / "model.onnx")
    with pytest.raises(Exception, match="singular"):
        onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": singular})


def test_inputs_and_outputs_may_be_complex_except_in_onnx(tmp_path):
    x = draw(3, 8).view(np.complex64)
    graph = gw.trace(Call(fft.fft), (torch.from_numpy(x),))
    gw.emit(graph, tmp_path / "source", to="pytorch")
    for each in (graph, gw.load(tmp_path / "source")):
        np.testing.assert_allclose(gw.compile(each)(x), np.fft.fft(x), 1e-5, strict=True)
    with pytest.raises(UnsupportedError, match="view_as_real"):
        gw.emit(graph, tmp_path / "model.onnx")


def test_singular_vectors_are_refused():
    with pytest.raises(UnsupportedError, match="other signs"):
        gw.trace(Call(lambda x: linalg.svd(x).U), (torch.eye(3),))


def test_elu_with_an_input_scale_of_either_sign():
    class Scaled(torch.nn.Module):
        def forward(self, x):
            return tuple(torch.ops.aten.elu(x, 1.5, 2.0, scale) for scale in (-1.0, 0.0, 0.5))

    x = torch.tensor([-2.0, -0.5, 0.0, 0.5, 2.0])
    found = evaluate(gw.trace(Scaled().eval(), [x]), [x.numpy()])
    np.testing.assert_allclose(found, torch.stack(Scaled()(x)), 1e-6)
