"""The kernels' faster ways for special cases give the same results."""

import numpy as np

from tests.support.models import parse
from tests.support.routes import assert_route_matches, run_route


def test_the_transform_of_a_real_signal():
    model = parse(
        """
        net (double[2, n, 3, 1] x, int64 length) => (double[2, bins, 3, 2] y) {
            y = DFT <axis = 1, onesided = 1> (x, length)
        }
        """,
        opset=17,
    )
    x = np.random.default_rng(0).standard_normal((2, 11, 3, 1))
    lengths = [2, 4, 6, 7, 10, 12, 16, 100]
    calls = [{"x": x, "length": np.array(length)} for length in lengths]
    for length, (y,) in zip(lengths, run_route(model, "native", *calls)):
        expected = np.fft.rfft(x[..., 0], length, axis=1)
        np.testing.assert_allclose(y[..., 0] + 1j * y[..., 1], expected, atol=1e-12)


def test_a_transposed_convolution_to_one_channel_is_activated():
    model = parse(
        """
        net (float[2, 5, 3, 4] x, float[5, 1, 3, 2] w) => (float[2, 1, 7, 8] y) {
            raised = ConvTranspose <strides = [2, 2]> (x, w)
            y = Sigmoid (raised)
        }
        """
    )
    random = np.random.default_rng(0)
    shapes = {"x": (2, 5, 3, 4), "w": (5, 1, 3, 2)}
    inputs = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    assert_route_matches(model, "native", inputs)
